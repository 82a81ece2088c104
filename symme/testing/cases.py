"""Problems to put to a solver, with what is known of their answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from symme._core.numbers import Floats

if TYPE_CHECKING:
    from hypothesis.vendor.pretty import RepresentationPrinter

Answer = TypeVar("Answer")

LEVELS = np.linspace(0.001, 0.999, 15)
"""The quantiles at which a density is checked."""
TAIL_LEVELS = np.array([1e-9, 1e-7, 1e-5, 1 - 1e-5, 1 - 1e-7, 1 - 1e-9])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Case:
    """The arguments of `symme.solve`. The values in `constraints` are Fractions."""

    constraints: Any
    """A list of moments, or a dict from formulas to their means."""
    support: Any = None
    """A pair of ends, a dict of them by variable, or None on points."""
    points: tuple[float, ...] | None = None
    prior: Any = None
    """A formula, a frozen SciPy distribution, or None."""

    def rounded(self) -> list[float] | dict[str, float]:
        """The constraints with their values as floats."""
        if isinstance(self.constraints, dict):
            return {name: float(value) for name, value in self.constraints.items()}
        return [float(value) for value in self.constraints]

    def solve(self, solver: Callable[..., Answer], floats: bool = False) -> Answer:
        """Call `solver(constraints, support)`, adding `points=` and `prior=` if there are any."""
        constraints = self.rounded() if floats else self.constraints.copy()
        return solver(constraints, self.support, **self._options())

    def _options(self) -> dict[str, object]:
        return {name: value for name in ("points", "prior") if (value := getattr(self, name))}

    def __repr__(self) -> str:
        options = "".join(f", {name}={_as_code(value)}" for name, value in self._options().items())
        return f"{type(self).__name__}({self.rounded()}, support={self.support}{options})"

    def _repr_pretty_(self, printer: "RepresentationPrinter", cycle: bool) -> None:
        # Hypothesis would otherwise print every field, with Fractions of a hundred digits.
        printer.text(repr(self))


def _as_code(value: Any) -> str:
    if not hasattr(value, "dist"):
        return repr(value)
    arguments = [*map(repr, value.args), *(f"{key}={each!r}" for key, each in value.kwds.items())]
    return f"scipy.stats.{value.dist.name}({', '.join(arguments)})"


def _no_points() -> Floats:
    return np.empty(0)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Known(Case):
    """A problem made from its answer.

    Attributes
    ----------
    family
        One of `FAMILIES` or `HARD_FAMILIES`.
    multipliers
        The exact λ1..λk. Those that hold a density on a face are infinite.
    x, pdf
        Points spread through the mass, and the true density (or probability) at each.
    tail_x, tail_pdf
        The same in the far tails, out to the quantiles 1e-9 from each end.
    outside
        Points at which the density is zero.
    rule
        Nodes, their weights, and the mass that the true density has by that rule.
    """

    family: str
    multipliers: tuple[Fraction | float, ...]
    x: Floats
    pdf: Floats
    tail_x: Floats = field(default_factory=_no_points)
    tail_pdf: Floats = field(default_factory=_no_points)
    outside: Floats = field(default_factory=_no_points)
    rule: tuple[Floats, Floats, float] | None = None

    def values(self, answer: Any, x: Floats | None = None) -> Floats:
        """An answer's density at `x`. It is a function, or has a `pdf` (for points, a `pmf`)."""
        function = getattr(answer, "pmf" if self.points else "pdf", answer)
        return np.asarray(function((self.x if x is None else x).copy()), dtype=float)

    def error(self, answer: Any) -> float:
        """The largest relative error of an answer's density at `x`; inf if it gives NaN."""
        return relative_error(self.values(answer), self.pdf)


def relative_error(found: Floats, true: Floats) -> float:
    with np.errstate(over="ignore"):
        worst = float(abs(found / true - 1).max())
    return math.inf if math.isnan(worst) else worst


def beyond(case: Case, x: Floats) -> Floats:
    """Points near and far outside each finite end of the support, given some that lie inside."""
    if case.points:
        return _no_points()
    ranges = case.support.values() if isinstance(case.support, dict) else [case.support]
    inside, found = x.reshape(len(x), -1), []
    for axis, ends in enumerate(ranges):
        for end in filter(math.isfinite, ends):
            farthest = inside[abs(inside[:, axis] - end).argmax()]
            for share in (1e-3, 1):
                found.append(farthest.copy())
                found[-1][axis] = end + share * (end - farthest[axis])
    return np.reshape(found, (-1, *x.shape[1:]))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Impossible(Case):
    """Moments that no density has.

    Attributes
    ----------
    order
        The lowest order whose moment is impossible.
    allowed
        The open range of that moment, given the lower ones.
    """

    order: int
    allowed: tuple[Fraction, Fraction]


def moved_moments(moments: Sequence[Fraction], shift: Fraction, scale: Fraction) -> list[Fraction]:
    """The moments of shift + scale·x, from those of x."""
    row, moved = list(moments), []
    while row:
        moved.append(row[0])
        row = [shift * row[r] + scale * row[r + 1] for r in range(len(row) - 1)]
    return moved
