"""Every error that symme raises on purpose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Option:
    """An argument that a message tells the user to give, with any values for it.

    Python shows it as `support=(0, 1)`. The command spells the same data as `--support 0 1`.
    """

    name: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        listed = ", ".join(self.values)
        return f"{self.name}=({listed})" if len(self.values) > 1 else f"{self.name}={listed}"


@dataclass(frozen=True)
class Wording:
    """Advice that names Python's calls, and what the command says in its place."""

    python: str
    command: str

    def __str__(self) -> str:
        return self.python


Part: TypeAlias = str | Option | Wording


class SymmeError(Exception):
    """Base class of symme's errors.

    Attributes
    ----------
    parts
        The message in pieces: plain text, and advice as an `Option` or a `Wording`. An error that
        is given as a piece adds its own pieces.
    """

    def __init__(self, *parts: "Part | SymmeError") -> None:
        self.parts: tuple[Part, ...] = ()
        for part in parts:
            self.parts += part.parts if isinstance(part, SymmeError) else (part,)
        super().__init__("".join(map(str, self.parts)))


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
    moves
        For the rows of a table, and for a value that follows from others, how far each value that
        conflicts would have to move.
    """

    def __init__(
        self,
        *parts: Part | SymmeError,
        order: int | None = None,
        allowed: tuple[float, float] | None = None,
        points: Sequence[float] | None = None,
        masses: Sequence[float] | None = None,
        combination: dict[str, float] | None = None,
        moves: dict[str, float] | None = None,
    ) -> None:
        super().__init__(*parts)
        self.order = order
        self.allowed = allowed
        self.points = points
        self.masses = masses
        self.combination = combination
        self.moves = moves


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
