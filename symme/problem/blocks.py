"""Summarising a column piece by piece: in memory, or block by block on Dask."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from symme.errors import InputError
from symme.problem.samples import Data, Reals, Weighting, is_dask, read_column, read_weighting

_FAN_IN = 16
"""How many summaries one Dask task merges."""


class Mergeable(Protocol):
    def copy(self) -> Self: ...
    def merge(self, other: Self) -> None: ...


Summary = TypeVar("Summary", bound=Mergeable)


def summarise(
    summary_of: Callable[[Reals, Weighting], Summary],
    samples: Data,
    weights: Data | None = None,
    counts: Data | None = None,
) -> Summary:
    """The summary of one column, which may be empty, a memory map or a Dask collection."""
    if not is_dask(samples):
        values = read_column(samples)
        return summary_of(values, read_weighting(weights, counts, len(values), allow_all_zero=True))
    import dask

    column: Any = samples
    if column.ndim == 0 or column.shape[1:] not in ((), (1,)):
        raise InputError(f"The samples must be one column, not {column.shape[1:]} to a row.")
    parts = [
        dask.delayed(_block_summary)(summary_of, number, *block)
        for number, block in enumerate(_aligned_blocks(column, weights, counts))
    ]
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.delayed(_merged)(*parts[i : i + _FAN_IN]) for i in starts]
    return parts[0].compute()


def as_dask_array(collection: Any) -> Any:
    """A Dask array of known chunks, with the rows of a Dask array, column or frame."""
    # `lengths=True` gives wrong lengths for chosen columns of a Parquet file: dask/dask#12411.
    array = collection.to_dask_array() if hasattr(collection, "to_dask_array") else collection
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _aligned_blocks(samples: Any, weights: Any, counts: Any) -> list[tuple[Any, Any, Any]]:
    """Delayed blocks of the samples, each beside the weights and counts of the same rows."""
    import dask.array

    if weights is None and counts is None:
        return [(block, None, None) for block in np.ravel(samples.to_delayed())]
    # Dask may partition two columns of one frame differently, so rows are matched by position.
    values = as_dask_array(samples)
    blocks = [values.to_delayed().ravel()]
    for noun, given in ("weights", weights), ("counts", counts):
        if given is None:
            blocks.append([None] * len(blocks[0]))
            continue
        array = as_dask_array(given) if is_dask(given) else dask.array.asarray(given)
        if array.shape not in ((len(values),), (len(values), 1)):
            raise InputError(
                f"There are {len(values)} samples, but the {noun} have shape {array.shape}."
            )
        blocks.append(array.rechunk({0: values.chunks[0]}).to_delayed().ravel())
    return list(zip(*blocks, strict=True))


def _block_summary(
    summary_of: Callable[[Reals, Weighting], Summary], number: int, *block: Any
) -> Summary:
    try:
        return summarise(summary_of, *block)
    except InputError as error:
        raise InputError(f"In block {number} (counting from 0): ", error) from None


def _merged(first: Summary, *others: Summary) -> Summary:
    total = first.copy()
    for other in others:
        total.merge(other)
    return total
