"""The state of a sketch without an order: a tally of x, and one of log|x| for each sign.

Beside them are the weights at zero and at each sign's extremes, where streams have their ties.
Every part is a sum or an extreme, so merging in any order gives the same state, to rounding.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from symme._core.jit import compiled, in_place, log
from symme._core.numbers import Floats
from symme.problem.samples import Reals, Weighting, chunks, not_finite
from symme.problem.tally import Tally, absorb, count_repeats

LINEAR_ORDER, LOG_ORDER = 15, 31
"""A tally makes eight sums in each pass over its samples, so these cost two passes and four."""
SIGNS = 1, -1
"""The sign of each side."""
LEAST_MAGNITUDE = 1e-300
"""A smaller sample counts as zero, since the compiled logarithm needs a normal float."""

# The rows of `Scales.packed`. Each side has a tally, and then its least and greatest magnitude,
# each beside the weight there.
_LINEAR_ROWS, _LOG_ROWS = (len(Tally.empty(order).packed) for order in (LINEAR_ORDER, LOG_ORDER))
_SIDE_ROWS = _LOG_ROWS + 2
_FLAGS, _WEIGHTS = -2, -1
_FRACTIONAL, _AMBIGUOUS = 0, 1
_ZERO, _NORM = 0, 1
_SUM_ROWS = np.r_[
    : LINEAR_ORDER + 1,
    _LINEAR_ROWS + np.arange(LOG_ORDER + 1),
    _LINEAR_ROWS + _SIDE_ROWS + np.arange(LOG_ORDER + 1),
]
_BLOCK = 4096
"""Samples taken at a time, so that they and their logarithms stay in the cache."""


@dataclass(frozen=True)
class _Cell:
    """An attribute of `Scales` that lives in its array, where the kernels reach it."""

    row: int
    column: int

    def __get__(self, scales: "Scales", owner: type) -> float:
        return scales.packed.item(self.row, self.column)

    def __set__(self, scales: "Scales", value: float) -> None:
        scales.packed[self.row, self.column] = value


class Side:
    """A view of the samples of one sign."""

    def __init__(self, sign: int, packed: Floats) -> None:
        self.sign, self.tally = sign, Tally(packed[:_LOG_ROWS])
        self.ends = packed[_LOG_ROWS:]
        """Rows for the least and the greatest magnitude: its value, and the weight there."""


class Scales:
    """A sample's sums on several scales. It has the methods of a `Tally` that sketches use."""

    __slots__ = ("linear", "packed")

    zero = _Cell(_WEIGHTS, _ZERO)
    """The weight at zero."""
    norm = _Cell(_WEIGHTS, _NORM)
    """√Σw², which cannot underflow as Σw² could."""
    fractional = _Cell(_FLAGS, _FRACTIONAL)
    """1 if some sample is not a whole number."""
    ambiguous = _Cell(_FLAGS, _AMBIGUOUS)
    """1 if some of the weights could have been counts."""

    def __init__(self, packed: Floats) -> None:
        self.packed, self.linear = packed, Tally(packed[:_LINEAR_ROWS])

    @classmethod
    def empty(cls) -> Self:
        return cls(_EMPTY.copy())

    @classmethod
    def of(cls, values: Reals, weighting: Weighting) -> Self:
        scales = cls.empty()
        for start, chunk, weights in chunks(values, weighting.weights):
            if not _absorb(scales.packed, chunk, chunk[:0] if weights is None else weights):
                raise not_finite("Sample", chunk, start)
            if weighting.mass:
                squares = weighting.squares(slice(start, start + len(chunk))).sum()
                scales.norm = math.hypot(scales.norm, weighting.mass * math.sqrt(squares))
        scales.ambiguous = weighting.could_be_counts(values)
        count_repeats(scales.linear, weighting)
        scales._round()
        return scales

    @property
    def sides(self) -> list[Side]:
        """The positive samples, and the negative ones."""
        return [
            Side(sign, self.packed[_LINEAR_ROWS + index * _SIDE_ROWS :][:_SIDE_ROWS])
            for index, sign in enumerate(SIGNS)
        ]

    @property
    def range(self) -> tuple[float, float]:
        return self.linear.range

    def to_bytes(self) -> bytes:
        """A bit for each number that differs from an empty sketch's, and then those numbers."""
        changed = self.packed != _EMPTY
        return np.packbits(changed).tobytes() + self.packed[changed].astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        scales, head = cls.empty(), math.ceil(_EMPTY.size / 8)
        changed = np.unpackbits(np.frombuffer(data[:head], np.uint8), count=_EMPTY.size)
        scales.packed.flat[np.flatnonzero(changed)] = np.frombuffer(data[head:], "<f8")
        return scales

    def copy(self) -> Self:
        return type(self)(self.packed.copy())

    def add_within(self, values: Floats, lower: float, upper: float) -> bool:
        """Add unweighted contiguous floats if they all lie within the bounds, or else none."""
        trial = self.copy()
        if not _absorb(trial.packed, values, values[:0]):
            return False
        lowest, highest = trial.range
        if lowest < lower or highest > upper:
            return False
        trial.norm = math.hypot(trial.norm, math.sqrt(len(values)))
        self.packed[:] = trial.packed
        self._round()
        return True

    def merge(self, other: "Scales") -> None:
        other = other.copy()
        self.linear.merge(other.linear)
        for own, added in zip(self.sides, other.sides, strict=True):
            if added.tally.weight:
                own.tally.merge(added.tally)
                for end, (magnitude, weight) in enumerate(added.ends):
                    _mark(own.ends[end], magnitude, weight, 1.0 if end else -1.0)
        self.zero += other.zero
        self.norm = math.hypot(self.norm, other.norm)
        self.packed[_FLAGS] = np.maximum(self.packed[_FLAGS], other.packed[_FLAGS])
        self._round()

    def _round(self) -> None:
        """Keep each sum in one float, so that a sketch is small and yet is stored whole."""
        self.packed[_SUM_ROWS, 1] = 0


_NO_SIDE = np.vstack([Tally.empty(LOG_ORDER).packed, [(math.inf, 0), (0, 0)]])
_EMPTY = np.vstack([Tally.empty(LINEAR_ORDER).packed, _NO_SIDE, _NO_SIDE, np.zeros((2, 2))])


@compiled
def _absorb(packed: Floats, values: Floats, weights: Floats) -> bool:
    """Add samples, with weights unless those are empty. False at a value that is not finite."""
    work = np.empty((4, min(len(values), _BLOCK) + 1))
    positive, negative = packed[_LINEAR_ROWS:], packed[_LINEAR_ROWS + _SIDE_ROWS :]
    for start in range(0, len(values), _BLOCK):
        part, shares = values[start : start + _BLOCK], weights[start : start + _BLOCK]
        if not absorb(packed[:_LINEAR_ROWS], part, shares):
            return False
        if not packed[_FLAGS, _FRACTIONAL]:
            packed[_FLAGS, _FRACTIONAL] = _has_fractions(part, shares)
        if _between(part, LEAST_MAGNITUDE, math.inf):
            _add_side(positive, part, shares)
            continue
        above, below = _split(part, part, work[0], work[1])
        if len(shares):
            _split(part, shares, work[2], work[3])
        weighted = len(shares) > 0
        _add_side(positive, work[0, :above], work[2, : above * weighted])
        _add_side(negative, work[1, :below], work[3, : below * weighted])
        if above + below < len(part):
            for i in range(len(part)):
                if abs(part[i]) <= LEAST_MAGNITUDE:
                    packed[_WEIGHTS, _ZERO] += shares[i] if weighted else 1.0
    return True


@compiled
def _add_side(side: Floats, magnitudes: Floats, weights: Floats) -> None:
    least, greatest = side[_LOG_ROWS], side[_LOG_ROWS + 1]
    if not _between(magnitudes, least[0], greatest[0]):
        for i in range(len(magnitudes)):
            weight = weights[i] if len(weights) else 1.0
            if weight > 0 and not least[0] < magnitudes[i] < greatest[0]:
                _mark(least, magnitudes[i], weight, -1.0)
                _mark(greatest, magnitudes[i], weight, 1.0)
    logs = np.empty(len(magnitudes))
    _take_logs(magnitudes, logs)
    absorb(side[:_LOG_ROWS], logs, weights)


@in_place
def _mark(end: Floats, magnitude: float, weight: float, outward: float) -> None:
    """Move an end out to this magnitude, or add to its weight if it is there already."""
    if magnitude == end[0]:
        end[1] += weight
    elif outward * magnitude > outward * end[0]:
        end[0], end[1] = magnitude, weight


@in_place
def _between(values: Floats, lower: float, upper: float) -> bool:
    inside = 0
    for i in range(len(values)):
        inside += (values[i] > lower) & (values[i] < upper)
    return inside == len(values)


@in_place
def _has_fractions(values: Floats, weights: Floats) -> bool:
    for i in range(len(values)):
        if values[i] != np.rint(values[i]) and (not len(weights) or weights[i] > 0):
            return True
    return False


@in_place
def _split(values: Floats, kept: Floats, positive: Floats, negative: Floats) -> tuple[int, int]:
    """Deal the magnitudes of `kept` by the signs of the values, with no branch to mispredict."""
    above = below = np.uint64(0)
    for i in range(len(values)):
        value = values[i]
        positive[above] = negative[below] = abs(kept[i])
        above += np.uint64(value > LEAST_MAGNITUDE)
        below += np.uint64(value < -LEAST_MAGNITUDE)
    return int(np.int64(above)), int(np.int64(below))


@in_place
def _take_logs(magnitudes: Floats, logs: Floats) -> None:
    for i in range(len(magnitudes)):
        logs[i] = log(magnitudes[i])
