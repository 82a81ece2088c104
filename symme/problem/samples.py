"""Reading samples and their weights."""

import math
from collections.abc import Iterable, Iterator, ValuesView
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symme._core.numbers import Floats, show
from symme.errors import InputError
from symme.problem.arguments import as_array
from symme.problem.domains import LARGEST_END, Interval

Data: TypeAlias = ArrayLike | Iterable[float]
"""Samples or weights as users give them: lists, iterators, arrays, or columns of a data frame."""
Reals: TypeAlias = NDArray[Any]
"""An array of booleans, integers or floats of any width, which may be a memory map."""

_CHUNK = 1 << 15
"""Values converted to float64 at a time, so that a memory map is read in bounded memory."""
LEAST_WEIGHT = 1e-280
"""A smaller weight loses digits to underflow when it is multiplied."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Finite values, as given (a memory map stays one), with their weights if any."""

    values: Reals
    weights: Reals | None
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
    """Refuse samples with this range unless the support holds them."""
    lower, upper = support.floats()
    if lowest < lower or highest > upper:
        raise InputError(
            f"The samples run from {show(lowest, 15)} to {show(highest, 15)}, outside the support"
            f" {support}. Widen the support, or drop those samples."
        )


def require_spread(lowest: float, highest: float) -> None:
    """Refuse samples with this range if it is too narrow for a density."""
    if lowest == highest:
        raise InputError(
            f"The sample is constant (every value is {show(lowest, 15)}), so it has no density."
        )
    if highest - lowest < 1 / LARGEST_END:
        raise InputError("The sample's range is too narrow for floats. Rescale it.")


def read_array(given: object, what: str) -> Reals:
    """An array of real numbers, without a copy where there is one already."""
    if isinstance(given, np.ndarray) and np.ma.is_masked(given):
        raise InputError(f"{what} have masked entries. Pass only the others: x.compressed().")
    if isinstance(given, Iterator | ValuesView):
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


def read_column(samples: object) -> Reals:
    values = read_array(samples, "The samples")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"The samples must be one column, but have shape {values.shape}.")
    return values


def read_samples(samples: object, weights: object = None) -> Samples:
    """One column of finite numbers, at least one of which has weight."""
    values = read_column(samples)
    if not len(values):
        raise InputError("The sample is empty.")
    checked = read_weights(weights, len(values))
    lowest, highest = math.inf, -math.inf
    for start, chunk, chunk_weights in chunks(values, checked):
        least, most = _range(chunk)
        if not max(-least, most) <= LARGEST_END:
            raise not_finite("Sample", chunk, start)
        if chunk_weights is not None:
            least, most = _range(chunk[chunk_weights > 0])
        lowest, highest = min(lowest, least), max(highest, most)
    return Samples(values, checked, lowest, highest)


def read_weights(given: object, count: int, allow_all_zero: bool = False) -> Reals | None:
    """A finite weight that is not negative for each of `count` samples, or None."""
    if given is None:
        return None
    weights = read_array(given, "The weights")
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
    if most == 0 and not allow_all_zero:
        raise InputError("The weights are all zero.")
    if 0 < float(most) < LEAST_WEIGHT:
        raise InputError(f"The largest weight is {most}, too small for floats. Rescale them.")
    return weights


def not_finite(what: str, values: Floats, start: int = 0) -> InputError:
    """The error that names the first bad value. `start` is the index of `values[0]`."""
    index = int(np.argmin(abs(values) <= LARGEST_END))
    value = "NaN" if np.isnan(values[index]) else values[index]
    return InputError(
        f"{what} {start + index} (counting from 0) is {value}. Remove the values that are missing,"
        f" infinite or beyond ±{LARGEST_END}."
    )


def chunks(values: Reals, weights: Reals | None) -> Iterator[tuple[int, Floats, Floats | None]]:
    """The samples in pieces: the index of a piece's first value, its values, and their weights."""
    for start in range(0, len(values), _CHUNK):
        yield start, _chunk(values, start), None if weights is None else _chunk(weights, start)


def _chunk(array: Reals, start: int) -> Floats:
    """A writable piece, since a read-only one would make numba compile everything again."""
    return np.require(array[start : start + _CHUNK], np.float64, ["C", "W", "A", "E"])


def _range(values: Floats) -> tuple[float, float]:
    """The least and greatest value; NaN if there is one."""
    return float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))


def is_dask(samples: object) -> bool:
    return hasattr(samples, "__dask_graph__") and hasattr(samples, "to_delayed")
