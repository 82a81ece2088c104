"""Power moments, and exact conversion between the forms that users hold them in."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gmpy2 import mpq, sqrt

from symme._core.chebyshev import powers_in_chebyshev
from symme._core.linalg import identity
from symme._core.numbers import (
    EPSILON,
    ONE,
    ZERO,
    Exact,
    Floats,
    Objects,
    exact_array,
    show,
    to_float,
    to_floats,
)
from symme.errors import InputError
from symme.problem.arguments import as_entries, as_fraction, is_sequence, read_count, read_number
from symme.problem.limits import MAX_ORDER

Number = tuple[Exact, Exact]


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The moments E[x**r] for r = 0 … order. Build one with a `from_` method.

    Conversions are exact, so a mean of 1e9 with a standard deviation of 1 loses nothing. The
    rounding of each float that went in is carried along.
    """

    table: Objects
    """Column 0 holds the raw moments; each other column, what one input's rounding may add."""
    exact_mass: Exact = ONE
    sampled: bool = False

    def __post_init__(self) -> None:
        if getattr(self.table, "ndim", 0) != 2:
            raise InputError(
                "Say which form the moments have: Moments.from_raw, from_central,"
                " from_standardized, from_cumulants or from_samples."
            )

    @classmethod
    def from_raw(cls, moments: Sequence[Any]) -> Self:
        """From the integrals of 1, x, x**2, … over a density of any mass."""
        _require_powers_in_order(moments)
        numbers = _read_all(moments, "The moment of order {}", 0)
        mass = numbers[0][0] if numbers else ZERO
        if mass <= 0:
            raise InputError("The first entry is the total mass, or count, and must be positive.")
        return cls(normalised(numbers), mass)

    @classmethod
    def from_power_sums(cls, sums: Sequence[Any]) -> Self:
        """From the count, Σx, Σx**2, …, as databases and sketches store them."""
        return cls.from_raw(sums)

    @classmethod
    def from_central(cls, mean: Any, central: Sequence[Any], mass: Any = 1) -> Self:
        """From the mean and the central moments of orders 2, 3, …, the variance first."""
        numbers = [read_number(mean, "The mean"), *_read_all(central, "Central moment {}", 2)]
        return cls._through(lambda v: shifted([ONE, ZERO, *v[1:]], v[0]), numbers, mass)

    @classmethod
    def from_cumulants(cls, cumulants: Sequence[Any], mass: Any = 1) -> Self:
        """From the cumulants of orders 1, 2, …"""

        def raw(values: list[Exact]) -> list[Exact]:
            moments = [ONE]
            for n in range(len(values)):
                moments.append(
                    sum(math.comb(n, i) * values[i] * moments[n - i] for i in range(n + 1))
                )
            return moments

        return cls._through(raw, _read_all(cumulants, "Cumulant {}", 1), mass)

    @classmethod
    def from_standardized(
        cls,
        mean: Any,
        std: Any,
        skewness: Any = None,
        *,
        excess_kurtosis: Any = None,
        pearson_kurtosis: Any = None,
        higher: Sequence[Any] = (),
        mass: Any = 1,
        kurtosis: None = None,
    ) -> Self:
        """From the mean, the standard deviation and the moments of (x - mean) / std.

        `higher` holds the standardized moments of orders 5, 6, …
        """
        if kurtosis is not None or (excess_kurtosis is not None and pearson_kurtosis is not None):
            raise InputError(
                "Kurtosis has two conventions. Give one of excess_kurtosis= (0 for a normal, as in"
                " SciPy, pandas and Excel) and pearson_kurtosis= (3 for a normal)."
            )
        numbers = [read_number(mean, "The mean"), read_number(std, "The standard deviation")]
        if numbers[1][0] <= 0:
            raise InputError(f"The standard deviation must be positive, not {std}.")
        if skewness is not None:
            numbers.append(read_number(skewness, "The skewness"))
        if excess_kurtosis is not None or pearson_kurtosis is not None:
            if skewness is None:
                raise InputError("A kurtosis needs a skewness too; give 0 for a symmetric shape.")
            excess = pearson_kurtosis is None
            value, radius = read_number(
                excess_kurtosis if excess else pearson_kurtosis, "The kurtosis"
            )
            # An excess kurtosis was computed as Pearson's, less 3, and has that rounding.
            numbers.append(
                (value + 3, radius and radius + mpq(EPSILON)) if excess else (value, radius)
            )
        beyond = _read_all(higher, "Standardized moment {}", 5)
        if beyond and len(numbers) < 4:
            raise InputError("Moments of order 5 and up need a skewness and a kurtosis too.")
        numbers += beyond

        def raw(values: list[Exact]) -> list[Exact]:
            standard = [ONE, ZERO, ONE, *values[2:]]
            return shifted([m * values[1] ** r for r, m in enumerate(standard)], values[0])

        return cls._through(raw, numbers, mass)

    @classmethod
    def from_samples(cls, samples: Any, order: int, weights: Any = None) -> Self:
        """The sample's moments, summed as Chebyshev polynomials on its own range."""
        from symme.problem.tally import require_density, tally_of

        tally = tally_of(samples, read_order(order), weights)
        require_density(tally)
        return cls.from_tally(tally)

    @classmethod
    def from_tally(cls, tally: Floats, doubt: Floats | None = None) -> Self:
        """From sums of Chebyshev polynomials (see `problem.sums`), and any errors in them."""
        sums, (lower, upper), order = tally[:-2, 0], tally[-2], len(tally) - 3
        means = exact_array(sums) / mpq(sums[0])
        # Each T_j is off by a few roundings at a sample, and the errors mostly cancel.
        errors = EPSILON + (np.zeros(order) if doubt is None else doubt[1:] / sums[0])
        roundings = identity(order + 1)[:, 1:] * exact_array(errors)
        middle, half = (mpq(upper) + mpq(lower)) / 2, (mpq(upper) - mpq(lower)) / 2
        scaled = powers_in_chebyshev(order) @ np.column_stack([means, roundings])
        raw = shifted([row * half**r for r, row in enumerate(scaled)], middle)
        return cls(np.array(raw, dtype=object), mpq(sums[0]), sampled=True)

    @classmethod
    def from_histogram(cls, counts: Sequence[Any], edges: Sequence[Any], order: int) -> Self:
        """The moments of a histogram, as `numpy.histogram` gives it, each bin filled evenly."""
        order = read_order(order)
        if not (is_sequence(counts) and is_sequence(edges)):
            raise InputError("A histogram is a sequence of counts and a sequence of edges.")
        if len(edges) != len(counts) + 1:
            raise InputError(f"{len(counts)} bins need {len(counts) + 1} edges, not {len(edges)}.")
        sizes = exact_array([read_number(count, "A bin's count")[0] for count in counts])
        cuts = exact_array([read_number(edge, "A bin's edge")[0] for edge in edges])
        if not (np.diff(cuts) > 0).all():
            raise InputError("The edges of the bins must increase.")
        if not sizes.any() or sizes.min() < 0:
            raise InputError("The counts must not be negative, nor all zero.")
        heights = sizes / np.diff(cuts)
        return cls.from_raw([heights @ np.diff(cuts**r) / r for r in range(1, order + 2)])

    @classmethod
    def _through(
        cls, raw: Callable[[list[Exact]], list[Exact]], numbers: list[Number], mass: Any
    ) -> Self:
        read_count(len(numbers), "The order", 0, MAX_ORDER)
        total = read_number(mass, "The mass")[0]
        if total <= 0:
            raise InputError(f"The mass must be positive, not {mass}.")
        values = [value for value, _ in numbers]
        columns = [np.array(raw(values), dtype=object)]
        for index, (value, radius) in enumerate(numbers):
            if radius:
                moved = [*values[:index], value + radius, *values[index + 1 :]]
                columns.append(np.array(raw(moved), dtype=object) - columns[0])
        return cls(np.column_stack(columns), total)

    @property
    def order(self) -> int:
        return len(self.table) - 1

    @property
    def mass(self) -> float:
        """The total that the moments were divided by: a mass, a count or a sum of weights."""
        return to_float(self.exact_mass)

    def raw(self, exact: bool = False) -> Any:
        """E[x**r] for r = 0 … order: floats, or Fractions if `exact`."""
        return _result(self.table[:, 0], exact)

    def central(self, exact: bool = False) -> Any:
        """E[(x - mean)**r] for r = 0 … order."""
        return _result(self._central(), exact)

    def cumulants(self, exact: bool = False) -> Any:
        """The cumulants of orders 1 … order."""
        raw = self.table[:, 0]
        found: list[Exact] = []
        for n in range(self.order):
            known = sum(math.comb(n, i) * found[i] * raw[n - i] for i in range(n))
            found.append(raw[n + 1] - known)
        return _result(found, exact)

    def standardized(self) -> Floats:
        """E[((x - mean) / std)**r] for r = 0 … order; entry 4 is Pearson's kurtosis."""
        central = self._central()
        if self.order < 2 or central[2] <= 0:
            raise InputError("Standardized moments need a positive variance.")
        std = mpq(sqrt(central[2]))
        scales = [central[2] ** (r // 2) * std ** (r % 2) for r in range(len(central))]
        return _result([m / scale for m, scale in zip(central, scales, strict=True)], False)

    def _central(self) -> list[Exact]:
        return shifted(self.table[:, 0], -self.table[1, 0] if self.order else ZERO)

    def __repr__(self) -> str:
        raw = ", ".join(show(moment, 6) for moment in self.table[:, 0])
        return f"Moments(raw=[{raw}], mass={show(self.exact_mass, 6)})"


def read_order(order: Any) -> int:
    return read_count(order, "The order", 0, MAX_ORDER)


def normalised(numbers: list[Number]) -> Objects:
    """The table of values and roundings of integrals divided by the first, which is the mass."""
    mass, mass_radius = numbers[0]
    rounded = [index for index, (_, radius) in enumerate(numbers) if radius and index]
    table = np.full((len(numbers), 1 + len(rounded)), ZERO, dtype=object)
    table[:, 0] = [value / mass for value, _ in numbers]
    for column, index in enumerate(rounded, 1):
        table[index, column] = numbers[index][1] / mass
    if mass_radius and mass != 1:
        table = np.column_stack([table, [ZERO, *(table[1:, 0] * mass_radius / mass)]])
    return table


def shifted(moments: Any, shift: Exact) -> list[Any]:
    """The moments of x + shift, from those of x."""
    rows, result = list(moments), []
    while rows:
        result.append(rows[0])
        rows = [higher + shift * lower for lower, higher in itertools.pairwise(rows)]
    return result


def _require_powers_in_order(moments: Any) -> None:
    """A pandas Series is read by position, which must not contradict an index of formulas."""
    for order, label in enumerate(moments.index if hasattr(moments, "iloc") else ()):
        text = str(label).replace(" ", "").replace("^", "**")
        if re.search(r"\bx\b", text) and {"x": "x**1"}.get(text, text) != f"x**{order}":
            raise InputError(
                f"Entry {order} of a sequence is the moment of order {order}, but this one is"
                f" labelled {label!r:.60}. Pass series.to_dict() to use the labels as formulas."
            )


def _read_all(values: Any, what: str, first: int) -> list[Number]:
    values = as_entries(values)
    if not is_sequence(values):
        raise InputError(f"Moments must be given as a sequence of numbers, not {values!r:.60}.")
    read_count(max(first + len(values) - 1, 0), "The order", 0, MAX_ORDER)
    return [read_number(value, what.format(order)) for order, value in enumerate(values, first)]


def _result(values: Any, exact: bool) -> Any:
    if exact:
        return list(map(as_fraction, values))
    return to_floats(np.array(values, dtype=object))
