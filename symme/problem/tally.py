"""Sums of Chebyshev polynomials over samples, on the samples' own range.

Raw power sums lose data at 299,850 ± 80. These stay well conditioned, and move to any wider range
without loss. The kernels work on one array of pairs: Σ w·T_j for j = 0 … k, each to 32 digits; then
the least and greatest sample; then the number of samples, and of those whose weight is not 1.
Only this file knows that layout.
"""

import functools
import math
from typing import Self

import numba
import numpy as np

from symme._core.jit import compiled, in_place, pair_add, pair_multiply, strictly_in_place
from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.blocks import summarise
from symme.problem.domains import LARGEST_END
from symme.problem.samples import (
    Data,
    Reals,
    Weighting,
    chunks,
    not_finite,
    require_spread,
)

NO_RANGE = math.inf, -math.inf
"""The range of no samples, which any sample widens."""

_RANGE, _COUNT = -2, -1
_EXTRA_ROWS = 2
_NO_WEIGHTS = np.empty(0)
_BLOCK = 1024
"""Longer blocks would be a little faster, but their plain sums would round more."""
_PASS = 8
"""The sums that one pass over a block makes, each in a register of its own."""
_NARROWEST = 1e-300
"""A narrower range counts as one point, since the reciprocal of its width could overflow."""


class Tally:
    """A sample's sums Σ w·T_j(u) for j = 0 … order, where u runs from -1 to 1 over `range`."""

    __slots__ = ("packed",)

    def __init__(self, packed: Floats) -> None:
        self.packed = packed

    @classmethod
    def empty(cls, order: int, span: tuple[float, float] = NO_RANGE) -> Self:
        """No samples yet. The range starts as `span`, and grows to hold those that come."""
        packed = np.zeros((order + 1 + _EXTRA_ROWS, 2))
        packed[_RANGE] = span
        return cls(packed)

    @classmethod
    def of_sums(
        cls, sums: Floats, span: tuple[float, float], count: float = 0.0, weighted: float = 0.0
    ) -> Self:
        """From sums on the range `span`: floats, or `pairs` of them."""
        tally = cls.empty(len(sums) - 1, span)
        (tally.sums if sums.ndim == 1 else tally.pairs)[:] = sums
        tally.packed[_COUNT] = count, weighted
        return tally

    @property
    def order(self) -> int:
        return len(self.packed) - 1 - _EXTRA_ROWS

    @property
    def sums(self) -> Floats:
        """A view of the sums, rounded to floats."""
        return self.packed[:-_EXTRA_ROWS, 0]

    @property
    def pairs(self) -> Floats:
        """A view of the sums, each beside its rounding error."""
        return self.packed[:-_EXTRA_ROWS]

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return self.packed.item(0, 0)

    @property
    def count(self) -> float:
        """The number of samples."""
        return self.packed.item(_COUNT, 0)

    @property
    def weighted(self) -> float:
        """The number of samples whose weight is not 1."""
        return self.packed.item(_COUNT, 1)

    @property
    def range(self) -> tuple[float, float]:
        """The least and greatest sample with weight; (inf, -inf) while there is none."""
        return self.packed.item(_RANGE, 0), self.packed.item(_RANGE, 1)

    def copy(self) -> Self:
        return type(self)(self.packed.copy())

    def sums_on(self, lowest: float, highest: float, order: int | None = None) -> Floats:
        """The sums, or those up to `order`, for a range that holds the tally's own."""
        kept = self.pairs if order is None else self.packed[: order + 1]
        packed = np.concatenate((kept, self.packed[-_EXTRA_ROWS:]))
        _widen(packed, lowest, highest)
        return packed[:-_EXTRA_ROWS, 0].copy()

    def add(self, values: Floats, weights: Floats | None = None) -> bool:
        """Add contiguous floats. It stops part way, with False, at a value that is not finite."""
        return absorb(self.packed, values, _NO_WEIGHTS if weights is None else weights)

    def add_within(self, values: Floats, lower: float, upper: float) -> bool:
        """Add unweighted contiguous floats if they all lie within the bounds, or else none."""
        return absorb_all(self.packed, values, lower, upper)

    def merge(self, other: "Tally") -> None:
        """Add the samples of a tally of the same order."""
        _merge(self.packed, other.packed)

    def require_density(self) -> None:
        """Refuse a sample that no density could describe."""
        if not self.weight:
            raise InputError("The weights are all zero." if self.count else "The sample is empty.")
        require_spread(*self.range)


def tally_of(
    samples: Data, order: int, weights: Data | None = None, counts: Data | None = None
) -> Tally:
    """The tally of one column, which may be empty, a memory map or a Dask collection."""
    return summarise(functools.partial(tally_rows, order), samples, weights, counts)


def tally_rows(order: int, values: Reals, weighting: Weighting) -> Tally:
    tally = Tally.empty(order)
    for start, chunk, chunk_weights in chunks(values, weighting.weights):
        if not tally.add(chunk, chunk_weights):
            raise not_finite("Sample", chunk, start)
    count_repeats(tally, weighting)
    return tally


def count_repeats(tally: Tally, weighting: Weighting) -> None:
    """Make the tally of these rows count each of them as often as it occurred."""
    if (counts := weighting.counts) is not None:
        weighted = (
            0.0
            if weighting.weights is counts
            else counts.sum(where=weighting.weights != counts, dtype=float)
        )
        tally.packed[_COUNT] = counts.sum(dtype=float), weighted


# The kernels, whose `tally` is a `Tally.packed`. Streams call the public ones directly, since a
# method around one would add a tenth to the time of a scalar update.


@compiled
def absorb(tally: Floats, values: Floats, weights: Floats) -> bool:
    """Add samples block by block, and widen the range for each block that needs it."""
    # Only a second pass over a block needs the recurrence's state at each value.
    room = min(len(values), _BLOCK) if len(tally) - _EXTRA_ROWS > _PASS else 0
    work = np.empty((4, room + len(tally) + _PASS))
    start = _add_blocks(tally, values, weights, work, 0)
    while start < len(values):
        lowest, highest = tally[_RANGE, 0], tally[_RANGE, 1]
        for i in range(start, min(start + _BLOCK, len(values))):
            if not abs(values[i]) <= LARGEST_END:
                return False
            if not len(weights) or weights[i] > 0:
                lowest, highest = min(lowest, values[i]), max(highest, values[i])
        _widen(tally, lowest, highest)
        start = _add_blocks(tally, values, weights, work, start)
    return True


@strictly_in_place
def _add_blocks(tally: Floats, values: Floats, weights: Floats, work: Floats, first: int) -> int:
    """Add blocks from `first` on. Returns the start of one that the range must grow to hold."""
    for start in range(first, len(values), _BLOCK):
        part, shares = values[start : start + _BLOCK], weights[start : start + _BLOCK]
        if not _add_block(tally, part, shares, work):
            return start
        tally[_COUNT, 0] += len(part)
        for share in shares:
            tally[_COUNT, 1] += share != 1
    return len(values)


@compiled
def absorb_one(tally: Floats, value: float, weight: float, lower: float, upper: float) -> bool:
    """Add a sample if it lies within the bounds and its weight is valid."""
    if not (lower <= value <= upper and abs(value) <= LARGEST_END and 0 <= weight <= LARGEST_END):
        return False
    sample = np.empty(2)
    sample[0], sample[1] = value, weight
    return absorb(tally, sample[:1], sample[1:])


@compiled
def absorb_all(tally: Floats, values: Floats, lower: float, upper: float) -> bool:
    """Add unweighted samples if they all lie within the bounds, and otherwise none."""
    trial = tally.copy()
    finite = absorb(trial, values, values[:0])
    if not finite or trial[_RANGE, 0] < lower or trial[_RANGE, 1] > upper:
        return False
    for j in range(len(tally)):
        tally[j, 0], tally[j, 1] = trial[j, 0], trial[j, 1]
    return True


@compiled
def absorb_step(tally: Floats, window: Floats, steps: int, value: float, factor: float) -> None:
    """Scale the sums by `factor` and add a value, which the range must already hold.

    `window`, unless it is empty, is a ring of the last values, of which there have been `steps`.
    The value that leaves it takes out exactly what it put in, so the sums do not drift.
    """
    work, sample = np.empty((4, len(tally) + _PASS)), np.empty(2)
    values, weights = sample[:1], sample[1:]
    for j in range(len(tally) - _EXTRA_ROWS):
        tally[j, 0], tally[j, 1] = pair_multiply((tally[j, 0], tally[j, 1]), (factor, 0.0))
    if len(window):
        slot = steps % len(window)
        if steps >= len(window):
            values[0], weights[0] = window[slot], -1.0
            _add_block(tally, values, weights, work)
        window[slot] = value
    values[0], weights[0] = value, 1.0
    _add_block(tally, values, weights, work)


@in_place
def _add_block(tally: Floats, values: Floats, weights: Floats, work: Floats) -> bool:
    """Add values, eight orders to a pass. False, with nothing added, if the range must grow."""
    size, sums = len(tally) - _EXTRA_ROWS, work[3]
    # With its flags constant, each usual case compiles to a loop that is twice as fast.
    if len(weights):
        inside = _first_pass(tally, values, weights, work, False, size > _PASS)
    elif size > _PASS:
        inside = _first_pass(tally, values, weights, work, True, True)
    else:
        inside = _first_pass(tally, values, weights, work, True, False)
    if not inside:
        return False
    for j in range(_PASS, size, _PASS):
        _next_pass(work[0, : len(values)], work[1], work[2], sums[j:])
    # T_1 is u·T_0, and T_{j+1} = 2u·T_j - T_{j-1}.
    sums[1] /= 2
    for j in range(3, size, 2):
        sums[j] -= sums[j - 2]
    _accumulate(tally, sums)
    return True


@numba.njit(inline="always")
def _first_pass(
    tally: Floats, values: Floats, weights: Floats, work: Floats, plain: bool, more: bool
) -> bool:
    """Put the sums of w·T_j and 2u·w·T_j, for j = 0, 2, 4 and 6, in `work[3]`.

    The even orders follow T_{j+2} = 2·T_2·T_j - T_{j-2}, whose chain of dependent steps is half as
    long as the usual one. If there are `more` passes, the other rows of `work` carry 2u and the
    next two terms to them. Returns False if a value is outside the range.
    """
    lowest, highest = tally[_RANGE, 0], tally[_RANGE, 1]
    twice, older, newer, sums = work[0], work[1], work[2], work[3]
    scale = 4 / (highest - lowest) if highest - lowest > _NARROWEST else 0.0
    inside = 0
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    for i in range(len(values)):
        t0 = 1.0 if plain else weights[i]
        # A value without weight may lie far outside the range.
        least, most = (lowest, highest) if t0 else (-LARGEST_END, LARGEST_END)
        inside += (values[i] >= least) & (values[i] <= most)
        v = (values[i] - lowest) * scale - 2 if t0 else 0.0
        step = v * v - 2
        t2 = t0 * step / 2
        t4 = step * t2 - t0
        t6 = step * t4 - t2
        s0, s2, s4, s6 = s0 + t0, s2 + t2, s4 + t4, s6 + t6
        s1, s3, s5, s7 = s1 + v * t0, s3 + v * t2, s5 + v * t4, s7 + v * t6
        if more:
            t8 = step * t6 - t4
            twice[i], older[i], newer[i] = v, t8, step * t8 - t6
    for n, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        sums[n] = total
    return inside == len(values)


@in_place
def _next_pass(twice: Floats, older: Floats, newer: Floats, sums: Floats) -> None:
    """Carry the recurrence of `_first_pass` on, for eight more sums."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    for i in range(len(twice)):
        v, t0, t2 = twice[i], older[i], newer[i]
        step = v * v - 2
        t4 = step * t2 - t0
        t6 = step * t4 - t2
        t8 = step * t6 - t4
        s0, s2, s4, s6 = s0 + t0, s2 + t2, s4 + t4, s6 + t6
        s1, s3, s5, s7 = s1 + v * t0, s3 + v * t2, s5 + v * t4, s7 + v * t6
        older[i], newer[i] = t8, step * t8 - t6
    for n, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        sums[n] = total


@strictly_in_place
def _accumulate(tally: Floats, sums: Floats) -> None:
    for j in range(len(tally) - _EXTRA_ROWS):
        tally[j, 0], tally[j, 1] = pair_add((tally[j, 0], tally[j, 1]), (sums[j], 0.0))


@compiled
def _widen(tally: Floats, lowest: float, highest: float) -> None:
    """Express the sums on a range that holds the present one."""
    count, width = len(tally) - _EXTRA_ROWS, highest - lowest
    grows = lowest < tally[_RANGE, 0] or highest > tally[_RANGE, 1]
    if grows and width > _NARROWEST and tally[_RANGE, 0] <= tally[_RANGE, 1]:
        # The new variable is slope·u + offset. Both are formed from the growth at each end, so that
        # many small steps add up to no more error than one large one.
        below, above = (tally[_RANGE, 0] - lowest) / width, (highest - tally[_RANGE, 1]) / width
        slope = pair_add(pair_add((1.0, 0.0), (-below, 0.0)), (-above, 0.0))
        offset = pair_add((below, 0.0), (-above, 0.0))
        # Entry i of row j is Σ w·T_j(new)·T_i(u); only two rows are needed at a time.
        rows = np.zeros((2, count, 2))
        for i in range(count):
            rows[0, i, 0], rows[0, i, 1] = tally[i, 0], tally[i, 1]
        for j in range(count - 1):
            this, other = rows[j % 2], rows[1 - j % 2]
            # T_1 is u·T_0, without the recurrence's factor of 2.
            share = 1.0 if j else 0.5
            for i in range(count - 1 - j):
                n = abs(i - 1)
                beside = pair_add((this[i + 1, 0], this[i + 1, 1]), (this[n, 0], this[n, 1]))
                level = pair_multiply(offset, (2 * this[i, 0], 2 * this[i, 1]))
                high, low = pair_add(pair_multiply(slope, beside), level)
                older = (-other[i, 0], -other[i, 1])
                other[i, 0], other[i, 1] = pair_add((share * high, share * low), older)
            tally[j + 1, 0], tally[j + 1, 1] = other[0, 0], other[0, 1]
    tally[_RANGE, 0], tally[_RANGE, 1] = lowest, highest


@compiled
def _merge(tally: Floats, other: Floats) -> None:
    lowest = min(tally[_RANGE, 0], other[_RANGE, 0])
    highest = max(tally[_RANGE, 1], other[_RANGE, 1])
    added = other.copy()
    _widen(tally, lowest, highest)
    _widen(added, lowest, highest)
    for j in range(len(tally) - _EXTRA_ROWS):
        tally[j, 0], tally[j, 1] = pair_add((tally[j, 0], tally[j, 1]), (added[j, 0], added[j, 1]))
    tally[_COUNT, 0] += added[_COUNT, 0]
    tally[_COUNT, 1] += added[_COUNT, 1]
