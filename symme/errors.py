"""Every error that symme raises on purpose."""

from collections.abc import Sequence


class SymmeError(Exception):
    """Base class of symme's errors."""


class InputError(SymmeError, ValueError):
    """The input is malformed, or past a stated limit."""


class MissingPackageError(InputError, ModuleNotFoundError):
    """The request needs an optional package that is not installed."""


class InfeasibleError(SymmeError):
    """No density has the stated values.

    Attributes
    ----------
    order
        For power moments, the lowest order that fails.
    allowed
        The range that this moment may take, given the lower ones.
    points, masses
        On the boundary of the possible values, the point masses that alone fit.
    combination
        For other constraints, weights c with Σ c·(g(x) - a) ≥ 0 on the whole support. Its mean
        would have to be zero, which proves the values impossible.
    """

    def __init__(
        self,
        message: str,
        *,
        order: int | None = None,
        allowed: tuple[float, float] | None = None,
        points: Sequence[float] | None = None,
        masses: Sequence[float] | None = None,
        combination: dict[str, float] | None = None,
    ) -> None:
        super().__init__(message)
        self.order = order
        self.allowed = allowed
        self.points = points
        self.masses = masses
        self.combination = combination


class NoMaximumError(SymmeError):
    """Densities with the stated values exist, but none of them has the greatest entropy."""


class PrecisionError(SymmeError):
    """Rounding in the input leaves the density undetermined.

    Attributes
    ----------
    usable_order
        How many of the leading constraints the input does determine.
    """

    usable_order: int | None = None


class BoundaryRoundingError(InfeasibleError, PrecisionError):
    """Floats lie within rounding of the boundary: either they are impossible or digits are lost."""


class ConvergenceError(SymmeError):
    """The solver could neither confirm an answer nor prove that there is none."""


class RefutedError(SymmeError):
    """The problem has a solution, but the answer is not that solution to the digits asked."""
