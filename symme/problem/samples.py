"""Reading samples, with their weights and counts.

`counts` are repeats: a row with a count of 3 is three samples. `weights` are relative: only their
ratios matter, and the sample counts as Kish's effective size, (Σw)² / Σw².
"""

import functools
import math
import sys
from collections.abc import Iterable, Iterator, ValuesView
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symme._core.numbers import Floats, show
from symme.errors import InputError, Option, PrecisionError, Wording
from symme.problem.arguments import as_array
from symme.problem.domains import LARGEST_END, Interval

Data: TypeAlias = ArrayLike | Iterable[float]
"""Samples or weights as users give them: lists, iterators, arrays, or columns of a data frame."""
Reals: TypeAlias = NDArray[Any]
"""An array of booleans, integers or floats of any width, which may be a memory map."""

_CHUNK = 1 << 15
"""Values converted to float64 at a time, so that a memory map is read in bounded memory."""
_EXACT_INTEGERS = 2**53
_HARMLESS_ROUNDING = 1e-9
"""The share of the samples' range by which a larger integer may be rounded."""
_ALL = slice(None)
_SEARCHED_FOR_REPEATS = 1 << 16
"""The leading rows that are sorted to tell a frequency table from a sample, in bounded memory."""
_DASK_COLLECTIONS = (
    ("dask.array", "Array"),
    ("dask.dataframe", "Series"),
    ("dask.dataframe", "DataFrame"),
)
LEAST_WEIGHT = 1e-280
"""A smaller weight loses digits to underflow when it is multiplied."""


@dataclass(frozen=True, eq=False)
class Weighting:
    """How much each row of a sample weighs, and how many samples it stands for."""

    rows: int
    weights: Reals | None
    """Each row's weight times its count; None if neither was given."""
    counts: Reals | None

    @functools.cached_property
    def mass(self) -> float:
        """The sum of the weights over all the samples."""
        return float(self.rows if self.weights is None else self.weights.sum(dtype=float))

    @property
    def size(self) -> float:
        """Kish's effective number of samples. Without weights, it is the number of samples."""
        if self.weights is None or self.weights is self.counts:
            return self.mass
        return float(1 / self.squares().sum())

    def shares(self, rows: slice = _ALL) -> Floats:
        """Each row's share of the weight."""
        weights = np.broadcast_to(1.0, self.rows) if self.weights is None else self.weights
        return np.divide(weights[rows], self.mass, dtype=np.float64)

    def squares(self, rows: slice = _ALL) -> Floats:
        """For each row, the sum of the squared shares of its samples."""
        repeats = 1 if self.counts is None else np.maximum(self.counts[rows], 1)
        return self.shares(rows) ** 2 / repeats

    def could_be_counts(self, values: Reals) -> bool:
        """Whether unequal whole weights lie on rows that never repeat, as in a frequency table."""
        if self.weights is None or self.counts is not None:
            return False
        least, most = math.inf, 0.0
        for start in range(0, self.rows, _CHUNK):
            weights = _chunk(self.weights, start)
            if (weights != np.rint(weights)).any():
                return False
            low, high = _range(weights[weights > 0])
            least, most = min(least, low), max(most, high)
        leading = values[:_SEARCHED_FOR_REPEATS]
        plausible = least < most <= _EXACT_INTEGERS
        return plausible and len(np.unique(leading, axis=0)) == len(leading)

    def require_known_size(self, values: Reals) -> None:
        """Refuse weights that could be counts. For answers that depend on the number of samples."""
        if self.could_be_counts(values):
            refuse_ambiguous_weights()


def refuse_ambiguous_weights() -> NoReturn:
    raise InputError(
        "The weights are whole numbers on values that never repeat, so they could be counts, and"
        " the answer depends on which they are. If each says how often its value occurred, give"
        " them as ",
        Option("counts"),
        " instead. If only their ratios matter, ",
        Wording("pass weights=w / w.sum().", "give them as --relative-weights."),
    )


@dataclass(frozen=True, eq=False)
class Samples:
    """Finite values, as given (a memory map stays one), with their weights and counts."""

    values: Reals
    weighting: Weighting
    lowest: float
    highest: float
    """The range of the values that have weight."""

    @property
    def weights(self) -> Reals | None:
        return self.weighting.weights

    @property
    def mass(self) -> float:
        return self.weighting.mass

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


def read_values(samples: object) -> Reals:
    """Samples of any shape. Integers are refused if floats would blur them."""
    given = list(samples) if isinstance(samples, Iterator | ValuesView) else samples
    values = read_array(given, "The samples")
    # Integers past 64 bits, or in a list beside floats, are floats by now.
    converted = getattr(getattr(given, "dtype", None), "kind", "O") == "O"
    wide_integers = values.dtype.kind in "iu" and values.itemsize == 8
    if not (values.ndim in (1, 2) and values.size and (wide_integers or converted)):
        return values
    for index, column in enumerate(values.reshape(len(values), -1).T):
        least, most = float(column.min()), float(column.max())
        size = max(-least, most)
        if size >= _EXACT_INTEGERS and math.ulp(size) > _HARMLESS_ROUNDING * (most - least):
            exact = column if wide_integers else _as_given(given, index)
            _require_floats(exact)
    return values


def _as_given(samples: Any, index: int) -> Reals:
    rows = np.asarray(samples, dtype=object)
    return rows.reshape(len(rows), -1)[:, index]


def _require_floats(column: Reals) -> None:
    for value in column:
        if isinstance(value, Integral) and float(value) != int(value):
            raise PrecisionError(
                f"Floats cannot hold the sample {value}, and rounding it would matter beside the"
                " samples' range. Subtract an offset from them all, such as the first."
            )


def read_column(samples: object) -> Reals:
    values = read_values(samples)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"The samples must be one column, but have shape {values.shape}.")
    return values


def read_samples(samples: object, weights: object = None, counts: object = None) -> Samples:
    """One column of finite numbers, at least one of which has weight."""
    values = read_column(samples)
    if not len(values):
        raise InputError("The sample is empty.")
    weighting = read_weighting(weights, counts, len(values))
    lowest, highest = math.inf, -math.inf
    for start, chunk, chunk_weights in chunks(values, weighting.weights):
        least, most = _range(chunk)
        if not max(-least, most) <= LARGEST_END:
            raise not_finite("Sample", chunk, start)
        if chunk_weights is not None:
            least, most = _range(chunk[chunk_weights > 0])
        lowest, highest = min(lowest, least), max(highest, most)
    return Samples(values, weighting, lowest, highest)


def read_weighting(
    weights: object, counts: object, rows: int, allow_all_zero: bool = False
) -> Weighting:
    """The weights and counts of this many rows. Either or both may be None."""
    relative = read_weights(weights, rows, allow_all_zero)
    repeats = read_weights(counts, rows, allow_all_zero, "count")
    if repeats is None:
        return Weighting(rows, relative, None)
    for start, chunk, _ in chunks(repeats, None):
        if len(broken := np.flatnonzero(chunk != np.rint(chunk))):
            raise InputError(
                f"Count {start + broken[0]} is {chunk[broken[0]]}, but counts are whole numbers of"
                " repeats. If only their ratios matter, give them as ",
                Option("weights"),
                " instead.",
            )
    if relative is None:
        return Weighting(rows, repeats, repeats)
    products = np.multiply(relative, repeats, dtype=np.float64)
    return Weighting(rows, read_weights(products, rows, allow_all_zero), repeats)


def read_weights(
    given: object, count: int, allow_all_zero: bool = False, noun: str = "weight"
) -> Reals | None:
    """A finite number that is not negative for each of `count` samples, or None."""
    if given is None:
        return None
    weights = read_array(given, f"The {noun}s")
    if weights.shape not in ((count,), (count, 1)):
        raise InputError(f"There are {count} samples, but the {noun}s have shape {weights.shape}.")
    weights = weights.reshape(count)
    if not count:
        return weights
    least, most = weights.min(), weights.max()
    if not float(most) <= LARGEST_END:
        raise not_finite(noun.title(), weights.astype(np.float64))
    if least < 0:
        raise InputError(
            f"{noun.title()} {weights.argmin()} is {least}; {noun}s must not be negative."
        )
    if most == 0 and not allow_all_zero:
        raise InputError(f"The {noun}s are all zero.")
    if 0 < float(most) < LEAST_WEIGHT:
        raise InputError(f"The largest {noun} is {most}, too small for floats. Rescale them.")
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


def is_dask(given: object) -> bool:
    """Whether this is Dask's own array, column or frame. Wrappers such as xarray's are not."""
    return any(
        isinstance(given, getattr(sys.modules.get(module), name, ()))
        for module, name in _DASK_COLLECTIONS
    )
