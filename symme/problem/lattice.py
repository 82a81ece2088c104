"""Every combination of the values of several discrete variables."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.numbers import Exact, Floats, Integers
from symme.errors import InputError
from symme.problem.domains import Points, read_named_points
from symme.problem.limits import MAX_STATES
from symme.problem.rows import Column, Rows
from symme.storage.fields import TEXT, Field, listed, need, record


@dataclass(frozen=True, eq=False)
class Lattice(Rows, kind="lattice"):
    """The states come in the order of `itertools.product`, of the values as they were listed."""

    names: tuple[str, ...]
    sides: tuple[Points, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return self.names

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(side.values) for side in self.sides)

    @functools.cached_property
    def columns(self) -> Sequence[Column]:
        columns = []
        for axis, values in enumerate(self.listed):
            # Spins and other small whole numbers take a byte each.
            is_small = (values % 1 == 0).all() and abs(values).max() <= np.iinfo(np.int8).max
            own = values.astype(np.int8) if is_small else values
            repeated = own.repeat(math.prod(self.shape[axis + 1 :]))
            columns.append(np.tile(repeated, math.prod(self.shape[:axis])))
        return columns

    @functools.cached_property
    def listed(self) -> list[Floats]:
        return [side.as_listed() for side in self.sides]

    def state(self, row: int) -> list[Exact]:
        pairs = zip(self.sides, self.columns, strict=True)
        return [side.at(float(column[row])) for side, column in pairs]

    def positions_of(self, states: Floats) -> Integers:
        """The position of each state (a row); -1 for one that is not among these."""
        positions, held = np.zeros(len(states), np.int64), np.ones(len(states), dtype=bool)
        for side, x in zip(self.sides, states.T, strict=True):
            index = side.values.searchsorted(x).clip(max=len(side.values) - 1)
            positions = positions * len(side.values) + side.order[index]
            held &= side.values[index] == x
        return np.where(held, positions, -1)

    def __hash__(self) -> int:
        return hash((self.names, self.sides))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Lattice) or (self.names, self.sides) != (other.names, other.sides):
            return False
        return all(map(np.array_equal, self.listed, other.listed))

    def __str__(self) -> str:
        names = self.names if len(self.names) <= 4 else (*self.names[:2], "…", self.names[-1])
        return f"{math.prod(self.shape):,} states of {', '.join(names)}"

    @classmethod
    def _record(cls) -> Field:
        def build(names: tuple[str, ...], sides: tuple[Points, ...]) -> Lattice:
            need(len(set(names)) == len(names) == len(sides), "each side needs a name of its own")
            return read_lattice(dict(zip(names, sides, strict=True)))

        return record(build, names=listed(TEXT), sides=listed(Points._record()))


def read_lattice(points: Mapping[Any, Any]) -> Lattice:
    if not points:
        raise InputError("The mapping of points names no variable.")
    sides = read_named_points(points)
    finite = tuple(side for side in sides.values() if isinstance(side, Points))
    assert len(finite) == len(sides)
    if (count := math.prod(len(side.values) for side in finite)) > MAX_STATES:
        raise InputError(
            f"These {len(sides)} variables have about 2**{math.log2(count):.3g} states together,"
            f" and every one is summed; the limit is 2**{math.log2(MAX_STATES):.0f}."
        )
    return Lattice(tuple(sides), finite)
