"""Solving where the greatest entropy may not be attained, on any domain with open ends.

The dual is convex, and finite only where the density decays at every open end. Its least value is
either inside that region, which gives the solution, or on a face of it, where the fastest-growing
constraint has a multiplier of zero. The face is a smaller problem. Its solution either meets that
constraint too, or overshoots it (the least value is inside), or falls short (there is no maximum).
"""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from symme.errors import ConvergenceError, NoMaximumError
from symme.solvers.solution import Solution

Found = TypeVar("Found", bound=Solution)
FoundOn = TypeVar("FoundOn", bound=Solution)


class Face(Protocol[FoundOn]):
    """A smaller problem, in which some multipliers are zero."""

    @property
    def forced(self) -> bool:
        """Whether the dual is finite only here, so that a refusal on it is the problem's own."""

    def solve(self) -> FoundOn | None:
        """The smaller problem's solution, if it readily has one."""

    def extend(self, solution: FoundOn) -> FoundOn | None:
        """That solution if it is the whole problem's; None if the dual is less elsewhere.

        Raises a `NoMaximumError` if it falls short by what a vanishing mass can make up.
        """


class FaceSearch(Protocol[Found]):
    def solve_while_confined(self) -> Found | None:
        """The solution inside the region, or None as soon as the mass runs off to an open end."""

    def faces(self, inside: Found | None) -> Iterable[Face[Found]]:
        """The faces worth trying, given what `solve_while_confined` found."""

    def solve(self) -> Found:
        """The solution inside the region, however far out its mass lies."""


def solve_inside_or_on_a_face(search: FaceSearch[Found]) -> Found:
    """The solution, whose problem leaves out any constraints with multipliers that must be zero."""
    inside = search.solve_while_confined()
    for face in search.faces(inside):
        try:
            smaller = face.solve()
        except (NoMaximumError, ConvergenceError):
            if face.forced:
                raise
            continue
        if smaller is not None and (solution := face.extend(smaller)) is not None:
            return solution
    return inside or search.solve()
