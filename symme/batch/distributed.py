"""A batch whose blocks of rows are solved, and kept, by Dask."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme.batch.base import Batch, result_shape
from symme.batch.solving import (
    coarsest_float,
    is_one_support,
    read_algorithm,
    read_ends,
    solve_many,
)
from symme.errors import InputError
from symme.problem.arguments import read_confidence


@dataclass(frozen=True, eq=False, repr=False)
class LazyBatch:
    """What `solve_many` gives for a Dask array. Each method returns a Dask array over the rows.

    Every `compute` of such an array solves the rows afresh, unless `persist` was called first.
    """

    parts: tuple[Any, ...]
    lengths: tuple[int, ...]

    def persist(self) -> "LazyBatch":
        """Solve now, and keep the results in the workers' memory."""
        import dask

        return LazyBatch(dask.persist(*self.parts), self.lengths)

    def compute(self) -> Batch:
        """Solve, and gather the results into one `Batch`."""
        import dask

        return Batch.joined(dask.compute(*self.parts))

    def __len__(self) -> int:
        return sum(self.lengths)

    def __repr__(self) -> str:
        return f"<LazyBatch of {len(self):,} rows in {len(self.parts)} blocks>"

    def __getitem__(self, index: int) -> Any:
        row, starts = range(len(self))[index], np.cumsum([0, *self.lengths])
        block = int(np.searchsorted(starts, row, side="right")) - 1
        return self.parts[block][row - int(starts[block])].compute()

    @property
    def ok(self) -> Any:
        return self._gather([part.ok for part in self.parts], (), bool)

    @property
    def status(self) -> Any:
        return self._gather([part.status for part in self.parts], (), object)

    @property
    def negative(self) -> Any:
        return self._gather([part.negative for part in self.parts], (), bool)

    def pdf(self, x: Any) -> Any:
        return self._at("pdf", x)

    def cdf(self, x: Any) -> Any:
        return self._at("cdf", x)

    def sf(self, x: Any) -> Any:
        return self._at("sf", x)

    def ppf(self, q: Any) -> Any:
        return self._at("ppf", q)

    def isf(self, q: Any) -> Any:
        return self._at("isf", q)

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: Any) -> tuple[Any, Any]:
        tail = (1 - read_confidence(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def entropy(self) -> Any:
        return self._call("entropy")

    def mean(self) -> Any:
        return self._call("mean")

    def var(self) -> Any:
        return self._call("var")

    def std(self) -> Any:
        return self._call("std")

    def moment(self, order: int) -> Any:
        return self._call("moment", order)

    def expect(self, func: Callable[[Any], Any]) -> Any:
        return self._call("expect", func)

    def _call(self, name: str, *arguments: Any) -> Any:
        import dask

        call = dask.delayed(operator.methodcaller(name, *arguments))
        return self._gather([call(part) for part in self.parts], (), float)

    def _at(self, name: str, values: Any) -> Any:
        shape = np.shape(values)
        result_shape(shape, len(self))
        pieces = [values] * len(self.parts)
        if shape and shape[-1] == len(self):
            pieces = _split(np.moveaxis(values, -1, 0), self.lengths)
            pieces = [np.moveaxis(piece, 0, -1) for piece in pieces]
        found = [getattr(part, name)(piece) for part, piece in zip(self.parts, pieces, strict=True)]
        return self._gather(found, shape[:-1], float)

    def _gather(self, found: list[Any], shape: tuple[int, ...], kind: type) -> Any:
        import dask.array

        pairs = zip(found, self.lengths, strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(f, (*shape, n), kind) for f, n in pairs], -1
        )


def solve_blocks(rows: Any, support: Any, start: Any, algorithm: int | None) -> LazyBatch:
    import dask

    algorithm = read_algorithm(algorithm, start)
    if hasattr(rows, "to_dask_array"):
        rows = rows.astype(coarsest_float(rows) or "float64").to_dask_array(lengths=True)
    if rows.ndim != 2:
        raise InputError(f"The rows must have shape (n, k + 1), not {rows.shape}.")
    rows = (rows.compute_chunk_sizes() if np.isnan(rows.shape).any() else rows).rechunk({1: -1})
    lengths = rows.chunks[0]
    supports = _supports(support, lengths)
    if start is not None and getattr(start, "lengths", None) != lengths:
        raise InputError(
            "start must be a result of solve_many for a Dask array in the same blocks."
        )
    starts = [None] * len(lengths) if start is None else start.parts
    # Dask already runs a block on each core.
    parts = tuple(
        dask.delayed(solve_many)(block, ends, start=first, algorithm=algorithm, threads=1)
        for block, ends, first in zip(rows.to_delayed()[:, 0], supports, starts, strict=True)
    )
    return LazyBatch(parts, lengths)


def _supports(support: Any, lengths: tuple[int, ...]) -> list[Any]:
    """The support, or the supports, of each block."""
    if hasattr(support, "to_dask_array"):
        support = support.to_dask_array(lengths=True)
    if hasattr(support, "__dask_graph__"):
        support = support.compute_chunk_sizes() if np.isnan(support.shape).any() else support
        if support.shape != (sum(lengths), 2):
            raise InputError(f"There are {sum(lengths)} rows, but supports of {support.shape}.")
    elif is_one_support(support):
        return [tuple(read_ends(support, 1)[0].tolist())] * len(lengths)
    else:
        support = read_ends(support, sum(lengths))
    return _split(support, lengths)


def _split(array: Any, lengths: tuple[int, ...]) -> list[Any]:
    stops = np.cumsum(lengths).tolist()
    return [array[stop - length : stop] for stop, length in zip(stops, lengths, strict=True)]
