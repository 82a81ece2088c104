"""Problems to put to a solver, with what is known of their answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from symme._core.numbers import Floats

if TYPE_CHECKING:
    from hypothesis.vendor.pretty import RepresentationPrinter

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Case:
    """The arguments of `symme.solve`. The values in `constraints` are Fractions."""

    constraints: Any
    """A list of moments, or a dict from formulas to their means."""
    support: tuple[float, float] | None = None
    points: tuple[float, ...] | None = None
    prior: str | None = None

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
        options = "".join(f", {name}={value!r}" for name, value in self._options().items())
        return f"{type(self).__name__}({self.rounded()}, support={self.support}{options})"

    def _repr_pretty_(self, printer: "RepresentationPrinter", cycle: bool) -> None:
        # Hypothesis would otherwise print every field, with Fractions of a hundred digits.
        printer.text(repr(self))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Known(Case):
    """A problem made from its answer.

    Attributes
    ----------
    family
        One of `FAMILIES`.
    multipliers
        The exact λ1..λk.
    x, pdf
        Points spread through the mass, and the true density (or probability) at each.
    """

    family: str
    multipliers: tuple[Fraction, ...]
    x: Floats
    pdf: Floats

    def values(self, answer: Any) -> Floats:
        """An answer's density at `x`. It is a function, or has a `pdf` (for points, a `pmf`)."""
        function = getattr(answer, "pmf" if self.points else "pdf", answer)
        return np.asarray(function(self.x.copy()), dtype=float)

    def error(self, answer: Any) -> float:
        """The largest relative error of an answer's density at `x`; inf if it gives NaN."""
        with np.errstate(over="ignore"):
            worst = float(abs(self.values(answer) / self.pdf - 1).max())
        return math.inf if math.isnan(worst) else worst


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
