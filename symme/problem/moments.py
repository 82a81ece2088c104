"""Power moments, and exact conversion between the forms that users hold them in."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import FrozenInstanceError
from fractions import Fraction
from typing import Any, Literal, Self, SupportsFloat, TypeAlias, overload

import numpy as np
from gmpy2 import mpq, sqrt
from numpy.typing import ArrayLike, NDArray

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
from symme.problem.arguments import (
    as_entries,
    as_fraction,
    as_plain_floats,
    is_sequence,
    read_count,
    read_floats,
    read_number,
)
from symme.problem.limits import MAX_ORDER
from symme.problem.samples import Data

Value: TypeAlias = SupportsFloat | str
"""A number as users give it. A float is known to within its rounding, and any other is exact."""
Values: TypeAlias = Sequence[Value] | NDArray[Any]
Number = tuple[Exact, Exact]
"""A value, and the most that rounding may have moved it."""


class Moments:
    """The moments E[x**r] for r = 0 … order. Build one with a `from_` method.

    Conversions are exact, so a mean of 1e9 with a standard deviation of 1 loses nothing. The
    rounding of each float that went in is carried along.

    Attributes
    ----------
    order : int
        The highest power.
    mass : float
        The total that the moments were divided by.

    Examples
    --------
    >>> import symme
    >>> moments = symme.Moments.from_central(10, [4])
    >>> moments.raw().tolist()
    [1.0, 10.0, 104.0]
    >>> print(f"{symme.solve(moments).std():.3f}")
    2.000
    """

    exact_mass: Exact = ONE
    sampled: bool = False
    floats: Floats | None = None
    """The raw moments, if they were given as plain floats, which the solver takes as they are."""
    _given: Values

    def __init__(self, table: Objects, exact_mass: Exact = ONE, sampled: bool = False) -> None:
        if getattr(table, "ndim", 0) != 2:
            raise InputError(
                "Say which form the moments have: Moments.from_raw, from_central,"
                " from_standardized, from_cumulants or from_samples."
            )
        self.__dict__.update(table=table, exact_mass=exact_mass, sampled=sampled)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"Moments cannot be changed, so {name} cannot be set.")

    @functools.cached_property
    def table(self) -> Objects:
        """Column 0 holds the raw moments; each other column, what one input's rounding may add."""
        return normalised(_read_all(self._given, "The moment of order {}", 0))

    @classmethod
    def from_raw(cls, moments: Values) -> Self:
        """From raw moments.

        Parameters
        ----------
        moments : sequence of numbers
            The integrals of 1, x, x**2, … over a density of any mass.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_raw([2, 1, 0.6])
        Moments(raw=[1, 0.5, 0.3], mass=2)
        """
        floats = as_plain_floats(moments)
        if floats is not None and _are_normalised(floats.tolist()):
            plain = cls.__new__(cls)
            plain.__dict__.update(floats=floats, _given=tuple(moments))
            return plain
        _require_powers_in_order(moments)
        numbers = _read_all(moments, "The moment of order {}", 0)
        mass = numbers[0][0] if numbers else ZERO
        if mass <= 0:
            raise InputError("The first entry is the total mass, or count, and must be positive.")
        return cls(normalised(numbers), mass)

    @classmethod
    def from_power_sums(cls, sums: Values) -> Self:
        """From power sums, as databases and sketches store them.

        Parameters
        ----------
        sums : sequence of numbers
            The count, Σx, Σx**2, …

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_power_sums([4, 10, 30])
        Moments(raw=[1, 2.5, 7.5], mass=4)
        """
        return cls.from_raw(sums)

    @classmethod
    def from_central(cls, mean: Value, central: Values, mass: Value = 1) -> Self:
        """From the mean and the central moments.

        Parameters
        ----------
        mean : number
            E[x].
        central : sequence of numbers
            The central moments of orders 2, 3, …, the variance first.
        mass : number
            The total mass, which results report. The density is normalised whatever it is.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_central(1, [2, 0])
        Moments(raw=[1, 1, 3, 7], mass=1)
        """
        numbers = [read_number(mean, "The mean"), *_read_all(central, "Central moment {}", 2)]
        return cls._converted(lambda v: shifted([ONE, ZERO, *v[1:]], v[0]), numbers, mass)

    @classmethod
    def from_cumulants(cls, cumulants: Values, mass: Value = 1) -> Self:
        """From cumulants.

        Parameters
        ----------
        cumulants : sequence of numbers
            Those of orders 1, 2, …, the mean first.
        mass : number
            The total mass, which results report. The density is normalised whatever it is.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_cumulants([0, 1, 0, 0])
        Moments(raw=[1, 0, 1, 0, 3], mass=1)
        """

        def raw(values: list[Exact]) -> list[Exact]:
            moments = [ONE]
            for n in range(len(values)):
                moments.append(
                    sum(math.comb(n, i) * values[i] * moments[n - i] for i in range(n + 1))
                )
            return moments

        return cls._converted(raw, _read_all(cumulants, "Cumulant {}", 1), mass)

    @classmethod
    def from_standardized(
        cls,
        mean: Value,
        std: Value,
        skewness: Value | None = None,
        *,
        excess_kurtosis: Value | None = None,
        pearson_kurtosis: Value | None = None,
        higher: Values = (),
        mass: Value = 1,
        kurtosis: None = None,
    ) -> Self:
        """From the mean, the standard deviation and the moments of (x - mean) / std.

        Parameters
        ----------
        mean, std : number
            The mean and the standard deviation.
        skewness : number, optional
            The standardized moment of order 3.
        excess_kurtosis, pearson_kurtosis : number, optional
            At most one of them. For a normal, the first is 0 and the second is 3.
        higher : sequence of numbers
            The standardized moments of orders 5, 6, …
        mass : number
            The total mass, which results report. The density is normalised whatever it is.
        kurtosis : None
            Always refused, since the word has two meanings.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_standardized(0, 2, 0, excess_kurtosis=0)
        Moments(raw=[1, 0, 4, 0, 48], mass=1)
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
            numbers.append(_read_kurtosis(excess_kurtosis, pearson_kurtosis))
        beyond = _read_all(higher, "Standardized moment {}", 5)
        if beyond and len(numbers) < 4:
            raise InputError("Moments of order 5 and up need a skewness and a kurtosis too.")
        numbers += beyond

        def raw(values: list[Exact]) -> list[Exact]:
            standard = [ONE, ZERO, ONE, *values[2:]]
            return shifted([m * values[1] ** r for r, m in enumerate(standard)], values[0])

        return cls._converted(raw, numbers, mass)

    @classmethod
    def from_samples(cls, samples: Data, order: int, weights: Data | None = None) -> "Moments":
        """A sample's moments, summed as Chebyshev polynomials on its own range.

        Parameters
        ----------
        samples : array_like
            One column of finite numbers, which may be a memory map or a Dask column.
        order : int
            The highest power.
        weights : array_like, optional
            A weight for each sample.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_samples([1, 2, 3, 4], order=2)
        Moments(raw=[1, 2.5, 7.5], mass=4)
        """
        from symme.problem.tally import tally_of

        tally = tally_of(samples, read_order(order), weights)
        tally.require_density()
        return moments_of_sums(tally.sums, *tally.range)

    @classmethod
    def from_histogram(cls, counts: Values, edges: Values, order: int) -> Self:
        """The moments of a histogram, each bin filled evenly.

        Parameters
        ----------
        counts, edges : sequence of numbers
            As `numpy.histogram` gives them, with one more edge than counts.
        order : int
            The highest power.

        Returns
        -------
        Moments

        Examples
        --------
        >>> import symme
        >>> symme.Moments.from_histogram([3, 1], [0, 1, 2], order=1)
        Moments(raw=[1, 0.75], mass=4)
        """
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
    def _converted(
        cls, raw: Callable[[list[Exact]], list[Exact]], numbers: list[Number], mass: Value
    ) -> Self:
        """The moments that `raw` makes of these numbers, with the effect of each one's rounding."""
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
        """The highest power."""
        return len(self.table) - 1

    @property
    def mass(self) -> float:
        """The total that the moments were divided by: a mass, a count or a sum of weights."""
        return to_float(self.exact_mass)

    @overload
    def raw(self, exact: Literal[False] = False) -> Floats: ...
    @overload
    def raw(self, exact: Literal[True]) -> list[Fraction]: ...
    @overload
    def raw(self, exact: bool) -> Floats | list[Fraction]: ...
    def raw(self, exact: bool = False) -> Floats | list[Fraction]:
        """E[x**r] for r = 0 … order: floats, or Fractions if `exact`."""
        return _result(self.table[:, 0], exact)

    @overload
    def central(self, exact: Literal[False] = False) -> Floats: ...
    @overload
    def central(self, exact: Literal[True]) -> list[Fraction]: ...
    @overload
    def central(self, exact: bool) -> Floats | list[Fraction]: ...
    def central(self, exact: bool = False) -> Floats | list[Fraction]:
        """E[(x - mean)**r] for r = 0 … order: floats, or Fractions if `exact`."""
        return _result(self._central(), exact)

    @overload
    def cumulants(self, exact: Literal[False] = False) -> Floats: ...
    @overload
    def cumulants(self, exact: Literal[True]) -> list[Fraction]: ...
    @overload
    def cumulants(self, exact: bool) -> Floats | list[Fraction]: ...
    def cumulants(self, exact: bool = False) -> Floats | list[Fraction]:
        """The cumulants of orders 1 … order: floats, or Fractions if `exact`."""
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
        return to_floats(np.array(central, dtype=object) / scales)

    def cdf_bounds(self, x: ArrayLike, support: Values | None = None) -> tuple[Any, Any]:
        """The sharp bounds on P(X ≤ x) over every distribution that has these moments.

        They are those of Chebyshev, Markov and Stieltjes. Their gap is what the moments leave open.

        Parameters
        ----------
        x : float or array_like
        support : pair of numbers, optional
            The interval (lower, upper); the real line by default.

        Returns
        -------
        lower, upper
            Floats, or arrays of the shape of x. Their errors are absolute, at about 1e-14.

        Raises
        ------
        InfeasibleError, PrecisionError
            If no density on the support has the moments, or their floats leave the bounds open.

        Examples
        --------
        >>> import symme
        >>> lower, upper = symme.Moments.from_raw([1, 0, 1]).cdf_bounds(2)
        >>> round(lower, 9), round(upper, 9)
        (0.8, 1.0)
        """
        from symme.problem.cdf_bounds import cdf_bounds
        from symme.problem.domains import read_interval

        points, mean = read_floats(x), self.table[1, 0] if self.order else ZERO
        central = np.array(shifted(self.table, -mean), dtype=object)
        bounds = cdf_bounds(mean, central, read_interval(support), points.ravel())
        lower, upper = bounds.reshape(2, *points.shape)
        return (lower, upper) if points.ndim else (float(lower), float(upper))

    def _central(self) -> list[Exact]:
        return shifted(self.table[:, 0], -self.table[1, 0] if self.order else ZERO)

    def __repr__(self) -> str:
        raw = ", ".join(show(moment, 6) for moment in self.table[:, 0])
        return f"Moments(raw=[{raw}], mass={show(self.exact_mass, 6)})"


def moments_of_sums(
    sums: Floats, lower: Exact, upper: Exact, errors: Floats | None = None
) -> Moments:
    """The moments from sums Σ w·T_j on [lower, upper], with any errors beyond their rounding."""
    order = len(sums) - 1
    means = exact_array(sums) / mpq(sums[0])
    # Each T_j is off by a few roundings at a sample, and the errors mostly cancel.
    radii = EPSILON + (np.zeros(order) if errors is None else errors[1:] / sums[0])
    roundings = identity(order + 1)[:, 1:] * exact_array(radii)
    middle, half = (mpq(upper) + mpq(lower)) / 2, (mpq(upper) - mpq(lower)) / 2
    scaled = powers_in_chebyshev(order) @ np.column_stack([means, roundings])
    raw = shifted([row * half**r for r, row in enumerate(scaled)], middle)
    return Moments(np.array(raw, dtype=object), mpq(sums[0]), sampled=True)


def read_order(order: object) -> int:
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


def shifted(moments: Iterable[Exact], shift: Exact) -> list[Exact]:
    """The moments of x + shift, from those of x."""
    rows, result = list(moments), []
    while rows:
        result.append(rows[0])
        rows = [higher + shift * lower for lower, higher in itertools.pairwise(rows)]
    return result


def _are_normalised(moments: list[float]) -> bool:
    return moments[:1] == [1] and len(moments) <= MAX_ORDER + 1 and math.isfinite(sum(moments))


def _require_powers_in_order(moments: Any) -> None:
    """A pandas Series is read by position, which must not contradict an index of formulas."""
    for order, label in enumerate(moments.index if hasattr(moments, "iloc") else ()):
        text = str(label).replace(" ", "").replace("^", "**")
        if re.search(r"\bx\b", text) and {"x": "x**1"}.get(text, text) != f"x**{order}":
            raise InputError(
                f"Entry {order} of a sequence is the moment of order {order}, but this one is"
                f" labelled {label!r:.60}. Pass series.to_dict() to use the labels as formulas."
            )


def _read_kurtosis(excess: Value | None, pearson: Value | None) -> Number:
    """Pearson's kurtosis, from whichever of the two was given."""
    if pearson is not None:
        return read_number(pearson, "The kurtosis")
    value, radius = read_number(excess, "The kurtosis")
    # A float was computed as Pearson's kurtosis less 3, and has the rounding of that.
    return value + 3, radius + mpq(EPSILON) if radius else radius


def _read_all(values: Any, what: str, first: int) -> list[Number]:
    """Read moments whose orders start at `first`. `what` names one in errors, given its order."""
    values = as_entries(values)
    if not is_sequence(values):
        raise InputError(f"Moments must be given as a sequence of numbers, not {values!r:.60}.")
    read_count(max(first + len(values) - 1, 0), "The order", 0, MAX_ORDER)
    return [read_number(value, what.format(order)) for order, value in enumerate(values, first)]


def _result(values: Objects | list[Exact], exact: bool) -> Floats | list[Fraction]:
    if exact:
        return list(map(as_fraction, values))
    return to_floats(np.array(values, dtype=object))
