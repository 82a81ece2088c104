"""Reading samples and their weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.numbers import Floats, show
from symme.errors import InputError
from symme.problem.arguments import as_array
from symme.problem.domains import LARGEST_END, Interval

CHUNK = 1 << 16
_LEAST_WEIGHT = 1e-280


@dataclass(frozen=True, eq=False)
class Samples:
    """Finite values, as given (a memory map stays one), with their weights if any."""

    values: Any
    weights: Any
    lowest: float
    highest: float
    """The range of the values that have weight."""

    @property
    def mass(self) -> float:
        """The sum of the weights, or the count if there are none."""
        return float(len(self.values) if self.weights is None else self.weights.sum(dtype=float))

    def require_within(self, support: Interval) -> None:
        require_within(self.lowest, self.highest, support)


def require_within(lowest: float, highest: float, support: Interval) -> None:
    lower, upper = support.floats()
    if lowest < lower or highest > upper:
        raise InputError(
            f"The samples run from {show(lowest, 15)} to {show(highest, 15)}, outside the support"
            f" {support}. Widen the support, or drop those samples."
        )


def require_spread(lowest: float, highest: float) -> None:
    if lowest == highest:
        raise InputError(
            f"The sample is constant (every value is {show(lowest, 15)}), so it has no density."
        )
    if highest - lowest < 1 / LARGEST_END:
        raise InputError("The sample's range is too narrow for floats. Rescale it.")


def read_array(given: Any, what: str) -> Any:
    """An array of real numbers, without a copy where there is one already."""
    if isinstance(given, np.ndarray) and np.ma.is_masked(given):
        raise InputError(f"{what} have masked entries. Pass only the others: x.compressed().")
    if hasattr(given, "__next__") or isinstance(given, type({}.values())):
        given = list(given)
    try:
        array = as_array(given)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must all be numbers: {error}.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {array.dtype}.")
    return array


def read_column(samples: Any) -> Any:
    values = read_array(samples, "The samples")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"The samples must be one column, but have shape {values.shape}.")
    return values


def read_samples(samples: Any, weights: Any = None) -> Samples:
    values = read_column(samples)
    if not len(values):
        raise InputError("The sample is empty.")
    weights = read_weights(weights, len(values))
    lowest, highest = math.inf, -math.inf
    for start in range(0, len(values), CHUNK):
        chunk = take_chunk(values, start)
        least, most = value_range(chunk)
        if not max(-least, most) <= LARGEST_END:
            raise not_finite("Sample", chunk, start)
        if weights is not None:
            least, most = value_range(chunk[take_chunk(weights, start) > 0])
        lowest, highest = min(lowest, least), max(highest, most)
    return Samples(values, weights, lowest, highest)


def read_weights(weights: Any, count: int, some: bool = True) -> Any:
    """With `some`, they must not all be zero."""
    if weights is None:
        return None
    weights = read_array(weights, "The weights")
    if weights.shape not in ((count,), (count, 1)):
        raise InputError(f"There are {count} samples, but the weights have shape {weights.shape}.")
    weights = weights.reshape(count)
    if not count:
        return weights
    least, most = weights.min(), weights.max()
    if not float(most) <= LARGEST_END:
        raise not_finite("Weight", weights.astype(np.float64))
    if least < 0:
        raise InputError(f"Weight {weights.argmin()} is {least}; weights must not be negative.")
    if most == 0 and some:
        raise InputError("The weights are all zero.")
    if 0 < float(most) < _LEAST_WEIGHT:
        raise InputError(f"The largest weight is {most}, too small for floats. Rescale them.")
    return weights


def not_finite(what: str, values: Floats, start: int = 0) -> InputError:
    index = int(np.argmin(abs(values) <= LARGEST_END))
    value = "NaN" if np.isnan(values[index]) else values[index]
    return InputError(
        f"{what} {start + index} (counting from 0) is {value}. Remove the values that are missing,"
        f" infinite or beyond ±{LARGEST_END}."
    )


def take_chunk(array: Any, start: int) -> Floats:
    """A writable piece, since a read-only one would make numba compile everything again."""
    return np.require(array[start : start + CHUNK], np.float64, ["C", "W", "A", "E"])


def value_range(values: Floats) -> tuple[float, float]:
    """The least and greatest value; NaN if there is one."""
    return float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
