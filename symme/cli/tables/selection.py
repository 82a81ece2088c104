"""The columns that are asked of a table, and the answer."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symme.cli.tables.layout import find_column, listed
from symme.errors import InputError

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Groups:
    name: str
    labels: list[str]
    codes: NDArray[np.integer]
    """The index of each row's label; -1 if it has none."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Columns as read, with NaN for an empty cell: those asked for, then any weights."""

    names: list[str]
    columns: list[Floats]
    groups: Groups | None = None
    ignored: Sequence[int] = ()

    @functools.cached_property
    def complete(self) -> NDArray[np.bool_]:
        """Whether each row has every cell."""
        present = [np.isfinite(column) for column in self.columns]
        if self.groups is not None:
            present.append(self.groups.codes >= 0)
        return functools.reduce(np.logical_and, present)


@dataclass(frozen=True)
class Request:
    columns: Sequence[str]
    weights: str | None
    by: str | None
    several: bool

    @property
    def names(self) -> list[str]:
        return [name for name in (*self.columns, self.weights, self.by) if name is not None]

    def locate(
        self, names: Sequence[str], numeric: Sequence[int], name: str
    ) -> tuple[list[int], int | None]:
        """The indices of the columns of numbers, with the weights last; and that of the groups."""
        weights, by = (
            None if each is None else find_column(names, each, name)
            for each in (self.weights, self.by)
        )
        chosen = list(dict.fromkeys(find_column(names, each, name) for each in self.columns))
        if not chosen:
            # Among named columns, one without a name is an index that pandas or R wrote.
            left = [i for i in range(len(names)) if names[i] or (i in numeric and not any(names))]
            left = [i for i in left if i not in (weights, by)]
            chosen = [i for i in left if i in numeric] if self.several else left
            chosen = chosen or left
            if not chosen or (len(chosen) > 1 and not self.several):
                raise InputError(
                    f"{name} has the columns {listed(names, range(len(names)))}. Choose with"
                    " --column."
                )
        return chosen + ([] if weights is None else [weights]), by
