"""Sums of Chebyshev polynomials over samples, on the samples' own range.

Raw power sums lose data at 299,850 ± 80. These stay well conditioned, and move to any wider range
without loss. A tally is one array of pairs: Σ w·T_j for j = 0 … k, each to 32 digits; then the
least and greatest sample; then the number of samples, and of those whose weight is not 1.
"""

import math
from typing import Any

import numba
import numpy as np

from symme._core.jit import compiled, in_place, pair_add, pair_multiply, strictly_in_place
from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.domains import LARGEST_END
from symme.problem.samples import (
    CHUNK,
    read_column,
    read_samples,
    read_weights,
    require_spread,
    take_chunk,
)

RANGE, COUNT = -2, -1
NO_WEIGHTS = np.empty(0)
_BLOCK = 1024
"""Longer blocks would be a little faster, but their plain sums would round more."""


def empty_tally(order: int) -> Floats:
    tally = np.zeros((order + 3, 2))
    tally[RANGE] = math.inf, -math.inf
    return tally


def tally_of(samples: Any, order: int, weights: Any = None) -> Floats:
    """The tally of one column, which may be empty, a memory map or a Dask collection."""
    if hasattr(samples, "__dask_graph__") and hasattr(samples, "to_delayed"):
        return _dask_tally(samples, order, weights)
    values = read_column(samples)
    weights = read_weights(weights, len(values), some=False)
    tally = empty_tally(order)
    for start in range(0, len(values), CHUNK):
        shares = NO_WEIGHTS if weights is None else take_chunk(weights, start)
        if not absorb(tally, take_chunk(values, start), shares):
            read_samples(values)  # names the value that is not finite
    return tally


def range_of(tally: Floats) -> tuple[float, float]:
    """The least and greatest sample with weight; (inf, -inf) while there is none."""
    return float(tally[RANGE, 0]), float(tally[RANGE, 1])


def require_density(tally: Floats) -> None:
    """Refuse a sample that no density could describe."""
    if not tally[0, 0]:
        raise InputError("The weights are all zero." if tally[COUNT, 0] else "The sample is empty.")
    require_spread(*tally[RANGE])


def merged(*tallies: Floats) -> Floats:
    total = tallies[0].copy()
    for tally in tallies[1:]:
        add_tally(total, tally)
    return total


def _dask_tally(samples: Any, order: int, weights: Any) -> Floats:
    import dask.array

    if getattr(samples, "ndim", 1) > 1 and samples.shape[1:] != (1,):
        raise InputError(f"The samples must be one column, not {samples.shape[1:]} to a row.")
    blocks = _blocks(samples)
    shares: list[Any] = [None] * len(blocks)
    if weights is not None:
        if hasattr(samples, "chunks") and np.shape(weights) == samples.shape:
            weights = dask.array.asarray(weights).rechunk(samples.chunks)
        if not hasattr(weights, "to_delayed") or len(shares := _blocks(weights)) != len(blocks):
            raise InputError(
                "The weights of Dask samples must be an array of their shape, or a Dask column in"
                " the same blocks."
            )
    parts = [
        dask.delayed(_block_tally)(number, block, order, share)
        for number, (block, share) in enumerate(zip(blocks, shares, strict=True))
    ]
    while len(parts) > 1:
        parts = [dask.delayed(merged)(*parts[i : i + 16]) for i in range(0, len(parts), 16)]
    return parts[0].compute()


def _blocks(collection: Any) -> list[Any]:
    blocks = collection.to_delayed()
    return blocks if isinstance(blocks, list) else list(blocks.flat)


def _block_tally(number: int, block: Any, order: int, weights: Any) -> Floats:
    try:
        return tally_of(block, order, weights)
    except InputError as error:
        raise InputError(f"In block {number} (counting from 0): {error}") from None


@compiled
def absorb(tally: Floats, values: Floats, weights: Floats) -> bool:
    """Add samples, with a weight each or none. False, part way through, at one not finite."""
    # Only a second pass of `add_block` needs room for the values.
    work = np.empty((4, min(len(values), _BLOCK) * (len(tally) > 10) + len(tally) + 8))
    # A literal 0 would compile the callee a second time.
    start = _add_blocks(tally, values, weights, work, 0 * len(values))
    while start < len(values):
        lowest, highest = tally[RANGE, 0], tally[RANGE, 1]
        for i in range(start, min(start + _BLOCK, len(values))):
            if not abs(values[i]) <= LARGEST_END:
                return False
            if not len(weights) or weights[i] > 0:
                lowest, highest = min(lowest, values[i]), max(highest, values[i])
        widen(tally, lowest, highest)
        start = _add_blocks(tally, values, weights, work, start)
    return True


@strictly_in_place
def _add_blocks(tally: Floats, values: Floats, weights: Floats, work: Floats, first: int) -> int:
    """Add blocks from `first` on. Returns the start of one that the range must grow to hold."""
    for start in range(first, len(values), _BLOCK):
        part, shares = values[start : start + _BLOCK], weights[start : start + _BLOCK]
        if not add_block(tally, part, shares, work):
            return start
        tally[COUNT, 0] += len(part)
        for share in shares:
            tally[COUNT, 1] += share != 1
    return len(values)


@compiled
def absorb_one(tally: Floats, value: float, weight: float, lower: float, upper: float) -> bool:
    """Add a sample if it lies within the bounds and its weight is valid."""
    if not (lower <= value <= upper and abs(value) <= LARGEST_END and 0 <= weight <= LARGEST_END):
        return False
    both = np.empty(2)
    both[0], both[1] = value, weight
    return absorb(tally, both[:1], both[1:])


@compiled
def absorb_all(tally: Floats, values: Floats, lower: float, upper: float) -> bool:
    """Add unweighted samples if they all lie within the bounds, and otherwise none."""
    trial = tally.copy()
    if not absorb(trial, values, values[:0]) or trial[RANGE, 0] < lower or trial[RANGE, 1] > upper:
        return False
    for j in range(len(tally)):
        tally[j, 0], tally[j, 1] = trial[j, 0], trial[j, 1]
    return True


@in_place
def add_block(tally: Floats, values: Floats, weights: Floats, work: Floats) -> bool:
    """Add values, eight orders to a pass. False, with nothing added, if the range must grow."""
    size, plain = len(tally) - 2, not len(weights)
    if plain and size <= 7:
        # With its flags constant, the usual case compiles to a loop that is twice as fast.
        if not _eight_sums(tally, values, weights, work, 0, 7, True):
            return False
    else:
        for j in range(0, size, 8):
            if not _eight_sums(tally, values, weights, work, j, size - j, plain):
                return False
    _accumulate(tally, work[3])
    return True


@numba.njit(inline="always")
def _eight_sums(
    tally: Floats, values: Floats, weights: Floats, work: Floats, j: int, left: int, plain: bool
) -> bool:
    """Run T_{j+1} = 2u·T_j - T_{j-1} from order j, into `work[3]`. False if a value strays.

    `left` is the number of sums still wanted, or more.
    """
    lowest, highest = tally[RANGE, 0], tally[RANGE, 1]
    twice, older, newer, sums = work[0], work[1], work[2], work[3]
    scale, inside = 4 / (highest - lowest) if highest - lowest > 1e-300 else 0.0, 0
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    for i in range(len(values)):
        if j:
            v, t0, t1 = twice[i], older[i], newer[i]
        else:
            t0 = 1.0 if plain else weights[i]
            # A value without weight may lie far outside the range.
            least, most = (lowest, highest) if t0 else (-LARGEST_END, LARGEST_END)
            inside += (values[i] >= least) & (values[i] <= most)
            v = (values[i] - lowest) * scale - 2 if t0 else 0.0
            t1 = t0 * v / 2
        t2 = v * t1 - t0
        t3 = v * t2 - t1
        t4 = v * t3 - t2
        t5 = v * t4 - t3
        t6 = v * t5 - t4
        t7 = v * t6 - t5
        s0, s1, s2, s3 = s0 + t0, s1 + t1, s2 + t2, s3 + t3
        s4, s5, s6, s7 = s4 + t4, s5 + t5, s6 + t6, s7 + t7
        if left > 8:
            twice[i], older[i], newer[i] = v, v * t7 - t6, v * (v * t7 - t6) - t7
    for n, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        sums[j + n] = total if n < left else 0.0
    return j > 0 or inside == len(values)


@strictly_in_place
def _accumulate(tally: Floats, sums: Floats) -> None:
    for j in range(len(tally) - 2):
        tally[j, 0], tally[j, 1] = pair_add((tally[j, 0], tally[j, 1]), (sums[j], 0.0))


@compiled
def widen(tally: Floats, lowest: float, highest: float) -> None:
    """Express the sums on a range that holds the present one."""
    count, width = len(tally) - 2, highest - lowest
    grows = lowest < tally[RANGE, 0] or highest > tally[RANGE, 1]
    if grows and width > 1e-300 and tally[RANGE, 0] <= tally[RANGE, 1]:
        # The new variable is slope·u + offset. Both are formed from the growth at each end, so that
        # many small steps add up to no more error than one large one.
        below, above = (tally[RANGE, 0] - lowest) / width, (highest - tally[RANGE, 1]) / width
        slope = pair_add(pair_add((1.0, 0.0), (-below, 0.0)), (-above, 0.0))
        offset = pair_add((below, 0.0), (-above, 0.0))
        # Entry i of row j is Σ w·T_j(new)·T_i(u); only two rows are needed at a time.
        rows = np.zeros((2, count, 2))
        for i in range(count):
            rows[0, i, 0], rows[0, i, 1] = tally[i, 0], tally[i, 1]
        for j in range(count - 1):
            this, other, share = rows[j % 2], rows[1 - j % 2], 1.0 if j else 0.5
            for i in range(count - 1 - j):
                n = abs(i - 1)
                beside = pair_add((this[i + 1, 0], this[i + 1, 1]), (this[n, 0], this[n, 1]))
                level = pair_multiply(offset, (2 * this[i, 0], 2 * this[i, 1]))
                high, low = pair_add(pair_multiply(slope, beside), level)
                older = (-other[i, 0], -other[i, 1])
                other[i, 0], other[i, 1] = pair_add((share * high, share * low), older)
            tally[j + 1, 0], tally[j + 1, 1] = other[0, 0], other[0, 1]
    tally[RANGE, 0], tally[RANGE, 1] = lowest, highest


@compiled
def add_tally(tally: Floats, other: Floats) -> None:
    lowest = min(tally[RANGE, 0], other[RANGE, 0])
    highest = max(tally[RANGE, 1], other[RANGE, 1])
    added = other.copy()
    widen(tally, lowest, highest)
    widen(added, lowest, highest)
    for j in range(len(tally) - 2):
        tally[j, 0], tally[j, 1] = pair_add((tally[j, 0], tally[j, 1]), (added[j, 0], added[j, 1]))
    tally[COUNT, 0] += added[COUNT, 0]
    tally[COUNT, 1] += added[COUNT, 1]
