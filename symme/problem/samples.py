"""Samples and weights, and their sums of Chebyshev polynomials."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme.arithmetic import Floats, show
from symme.compiling import compiled, vectorised
from symme.errors import InputError
from symme.problem.supports import LARGEST_END, Interval

CHUNK = 1 << 20
_BLOCK = 512
_LEAST_WEIGHT = 1e-280
_NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Samples:
    """Finite values, as given (a memory map stays one), with their weights if any."""

    values: Any
    weights: Any
    lowest: float
    highest: float
    """The range of the values that have weight."""

    def chebyshev_sums(self, order: int, lower: float, upper: float) -> Floats:
        """Σ w·T_j(u) for j = 0 … order, where u maps [lower, upper] to [-1, 1]."""
        sums = np.zeros((2, order + 1))
        for start in range(0, len(self.values), CHUNK):
            weights = _NO_WEIGHTS if self.weights is None else _chunk(self.weights, start)
            add_chebyshev_sums(sums, _chunk(self.values, start), weights, lower, upper)
        return sums[0] + sums[1]

    def require_within(self, support: Interval) -> None:
        lower, upper = support.floats()
        if self.lowest < lower or self.highest > upper:
            raise InputError(
                f"The samples run from {show(self.lowest, 15)} to {show(self.highest, 15)}, outside"
                f" the support {support}. Widen the support, or drop those samples."
            )

    def require_spread(self) -> None:
        if self.lowest == self.highest:
            raise InputError(
                f"The sample is constant (every value is {show(self.lowest, 15)}), so it has no"
                " density."
            )
        if self.highest - self.lowest < 1 / LARGEST_END:
            raise InputError("The sample's range is too narrow for floats. Rescale it.")


def read_array(given: Any, what: str) -> Any:
    """An array of real numbers, without a copy where there is one already."""
    if np.ma.is_masked(given):
        raise InputError(f"{what} have masked entries. Pass only the others: x.compressed().")
    if hasattr(given, "__next__") or isinstance(given, type({}.values())):
        given = list(given)
    try:
        array = np.asarray(given)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must all be numbers: {error}.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {array.dtype}.")
    return array


def read_samples(samples: Any, weights: Any = None) -> Samples:
    values = read_array(samples, "The samples")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"The samples must be one column, but have shape {values.shape}.")
    if not len(values):
        raise InputError("The sample is empty.")
    weights = read_weights(weights, len(values))
    lowest, highest = math.inf, -math.inf
    for start in range(0, len(values), CHUNK):
        chunk = _chunk(values, start)
        least, most = value_range(chunk)
        if not max(-least, most) <= LARGEST_END:
            raise not_finite("Sample", chunk, start)
        if weights is not None:
            least, most = value_range(chunk[_chunk(weights, start) > 0])
        lowest, highest = min(lowest, least), max(highest, most)
    return Samples(values, weights, lowest, highest)


def read_weights(weights: Any, count: int) -> Any:
    if weights is None:
        return None
    weights = read_array(weights, "The weights")
    if weights.shape not in ((count,), (count, 1)):
        raise InputError(f"There are {count} samples, but the weights have shape {weights.shape}.")
    weights = weights.reshape(count)
    least, most = weights.min(), weights.max()
    if not float(most) <= LARGEST_END:
        raise not_finite("Weight", weights.astype(np.float64))
    if least < 0:
        raise InputError(f"Weight {weights.argmin()} is {least}; weights must not be negative.")
    if most == 0:
        raise InputError("The weights are all zero.")
    if float(most) < _LEAST_WEIGHT:
        raise InputError(f"The largest weight is {most}, too small for floats. Rescale them.")
    return weights


def not_finite(what: str, values: Floats, start: int = 0) -> InputError:
    index = int(np.argmin(abs(values) <= LARGEST_END))
    value = "NaN" if np.isnan(values[index]) else values[index]
    return InputError(
        f"{what} {start + index} (counting from 0) is {value}. Remove the values that are missing,"
        f" infinite or beyond ±{LARGEST_END}."
    )


def _chunk(array: Any, start: int) -> Floats:
    return np.ascontiguousarray(array[start : start + CHUNK], dtype=np.float64)


def value_range(values: Floats) -> tuple[float, float]:
    """The least and greatest value; NaN if there is one."""
    return float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))


@compiled
def add_chebyshev_sums(
    sums: Floats, values: Floats, weights: Floats, lower: float, upper: float
) -> None:
    """Add Σ w·T_j to sums[0, j], and the rounding of that addition to sums[1, j]."""
    scale = 2 / (upper - lower)
    work = np.empty((3, _BLOCK))
    block = np.empty(sums.shape[1])
    for start in range(0, len(values), _BLOCK):
        part = values[start : start + _BLOCK]
        for i in range(len(part)):
            work[0, i] = (part[i] - lower) * scale - 1
            work[1, i] = 1.0
        for i, weight in enumerate(weights[start : start + _BLOCK]):
            work[1, i] = weight
        _block_sums(work[0], work[1], work[2], len(part), block)
        for j in range(len(block)):
            total = sums[0, j] + block[j]
            share = total - sums[0, j]
            sums[1, j] += (sums[0, j] - (total - share)) + (block[j] - share)
            sums[0, j] = total


@vectorised
def _block_sums(u: Floats, older: Floats, newer: Floats, count: int, sums: Floats) -> None:
    """Run T_{j+1} = 2u·T_j - T_{j-1} from T_0 = `older`, two orders to a pass."""
    for i in range(count):
        newer[i] = older[i] * u[i]
    for j in range(0, len(sums), 2):
        even = odd = 0.0
        for i in range(count):
            even += older[i]
            odd += newer[i]
            older[i] = 2 * u[i] * newer[i] - older[i]
            newer[i] = 2 * u[i] * older[i] - newer[i]
        sums[j] = even
        if j + 1 < len(sums):
            sums[j + 1] = odd
