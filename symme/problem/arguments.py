"""Reading single arguments: numbers of any type, with every digit kept, and options."""

import math
import numbers
import re
import sys
from collections.abc import Collection, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.numbers import ZERO, Exact, Floats, from_mp, to_pair
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.decimals import read_decimal, too_large
from symme.problem.limits import IRRATIONAL_DIGITS, MAX_NUMBER_DIGITS

_RATIO = re.compile(r"-?\d+/0*[1-9]\d*", re.ASCII)
_INFINITY = re.compile(r"([+-]?)(inf|infinity|oo|∞)", re.IGNORECASE)
_PLAIN = r"\s*[+-]?((\d+(\.\d+)?|\.\d+)(e[+-]?\d+)?(/\d+)?|inf)\s*"
UNCERTAIN = re.compile(rf"{_PLAIN}(\.\.|\+-|\+/-|±){_PLAIN}", re.IGNORECASE)
"""A..B and A+-E, the second of which would otherwise be read as a difference."""


def read_number(value: Any, what: str) -> tuple[Exact, Exact]:
    """A finite number as a rational, and how far rounding may have moved it (0 if exact)."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    number = read_bound(value, what)
    if isinstance(number, float):
        raise InputError(f"{what} is {number}; it must be finite.")
    if isinstance(value, float) and value:
        return number, mpq(math.ulp(value)) / 2
    if isinstance(value, np.floating) and value:
        # The gap is measured at half the value, since the largest float has none above it.
        return number, mpq(*np.spacing(np.abs(value) / 2).as_integer_ratio())
    return number, ZERO


def read_bound(value: Any, what: str) -> Exact:
    """A rational, or ±inf as a float."""
    if isinstance(value, float):
        return mpq(value) if math.isfinite(value) else _unbounded(value, what)
    if isinstance(value, str):
        return _read_text(value.strip(), what)
    if isinstance(value, Decimal):
        return _read_text(str(value), what)
    if isinstance(value, numbers.Rational):
        return mpq(int(value.numerator), int(value.denominator))
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return read_bound(value[()], what)
    if hasattr(value, "free_symbols"):
        return _read_symbolic(value, what)
    if isinstance(value, np.floating):
        return mpq(*value.as_integer_ratio()) if np.isfinite(value) else _unbounded(value, what)
    if callable(value) and hasattr(value, "_mpf_"):  # a constant such as mpmath.pi
        return _read_mp(value(dps=IRRATIONAL_DIGITS), what)
    if hasattr(value, "_mpf_"):
        return _read_mp(value, what)
    raise InputError(f"{what} must be a real number, not {type(value).__name__} {value!r:.60}.")


def as_fraction(value: Exact) -> Fraction:
    """A rational in the type that users hold."""
    return Fraction(int(value.numerator), int(value.denominator))


def as_array(values: Any) -> Any:
    """`np.asarray`, with NaN for pandas' missing values."""
    array = np.asarray(values)
    if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        return np.where(pandas.isna(array), math.nan, array)
    return array


def as_entries(values: Any) -> Any:
    """A column of pandas, polars or Arrow as an array; anything else as it is.

    Iterating would turn float32 into floats, and so hide its rounding. A frame would give labels.
    """
    if isinstance(values, np.ndarray | np.generic) or not hasattr(values, "__array__"):
        return values
    array = as_array(values)
    if array.ndim < 2:
        return array
    if array.shape[1:] != (1,):
        raise InputError(f"Expected one column or row, not a table of shape {array.shape}.")
    return array[:, 0]


def is_plain(number: Any) -> bool:
    """Whether the number is a float, or an int small enough for a float to hold exactly."""
    return isinstance(number, float) or (type(number) is int and abs(number) < 2**53)


def as_plain_floats(values: Any) -> Floats | None:
    """A copy of a list, tuple or array of plain numbers; None for anything else."""
    if type(values) is np.ndarray:
        return values.copy() if values.dtype == np.float64 and values.ndim == 1 else None
    if type(values) in (list, tuple) and all(map(is_plain, values)):
        return np.array(values, dtype=np.float64)
    return None


def as_exact_pairs(values: Collection[Any]) -> Floats | None:
    """Rows of the floats nearest to exact numbers, and of the remainders; None for other values."""
    if not all(type(value) in (str, int, Fraction) for value in values):
        return None
    try:
        exact = [read_bound(value, "A value") for value in values]
        pairs = [to_pair(number) for number in exact]
    except (InputError, OverflowError):  # the full reading names the value
        return None
    underflows = any(number and not high for number, (high, _) in zip(exact, pairs, strict=True))
    return None if underflows else np.array(pairs).T.copy()


def is_sequence(value: Any) -> bool:
    """Whether the value holds entries in an order, as text, sets and mappings do not."""
    if isinstance(value, list | tuple):
        return True
    if isinstance(value, str | bytes | set | frozenset | Mapping):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0


def read_count(value: Any, what: str, least: int, most: float = math.inf) -> int:
    """A whole number within limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{what} must be a whole number, not {value!r:.60}.")
    if not least <= int(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{what} must be {limits}, not {value}.")
    return int(value)


def _read_text(text: str, what: str) -> Exact:
    if len(text) > 2 * MAX_NUMBER_DIGITS:
        raise too_large(what)
    if (number := read_decimal(text, what)) is not None:
        return number
    if _RATIO.fullmatch(text):
        return mpq(text)
    if match := _INFINITY.fullmatch(text):
        return -math.inf if match[1] == "-" else math.inf
    if text.lower() == "nan":
        return _unbounded(math.nan, what)
    if UNCERTAIN.fullmatch(text):
        raise InputError(
            f"{what} must be one number, not {text!r:.60}. The mean of a formula may be a pair"
            " (lower, upper), or have a standard error in errors=."
        )
    from symme.problem.formulas import read_formula

    try:
        return _read_symbolic(read_formula(text, ()), what)
    except InputError as error:
        raise InputError(f"{what} must be a number such as 0.25, 1/3 or pi/2. ", error) from None


@uses_sympy
def _read_symbolic(value: Any, what: str) -> Exact:
    if getattr(value, "is_Rational", False):
        return mpq(int(value.p), int(value.q))
    if getattr(value, "is_number", False) and not value.is_Float:
        value = value.evalf(IRRATIONAL_DIGITS)
    if not hasattr(value, "_as_mpf_val") or not (value.is_Number and value.is_extended_real):
        raise InputError(f"{what} must be a real number, not {value}.")
    return _read_mp(value, what) if value.is_Float else read_bound(float(value), what)


def _read_mp(value: Any, what: str) -> Exact:
    _, mantissa, exponent, bits = value._mpf_
    if not mantissa and exponent:
        return _unbounded(float(value), what)
    if abs(exponent + bits) > 4 * MAX_NUMBER_DIGITS:
        raise too_large(what)
    return from_mp(value)


def _unbounded(value: Any, what: str) -> float:
    if math.isnan(value):
        raise InputError(f"{what} is NaN. Remove it, or mend whatever computed it.")
    return float(value)


def read_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is one of {', '.join(map(repr, choices))}; not {value!r:.60}.")
    return value


def read_floats(values: Any) -> Floats:
    try:
        array = as_array(values)
        if array.dtype.kind not in "cmM" and values is not None:
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"Expected a real number or an array of them, not {values!r:.60}.")


def read_confidence(confidence: ArrayLike) -> Floats:
    values = read_floats(confidence)
    if ((values < 0) | (values > 1)).any():
        raise InputError(f"A confidence is from 0 to 1, such as 0.95; not {confidence!r:.60}.")
    return values


def read_draws(size: Any, random_state: Any) -> tuple[tuple[int, ...], Any]:
    """The shape of the draws, and their source: anything with NumPy's method `random`."""
    try:
        shape = np.broadcast_shapes(() if size is None else size)
    except (TypeError, ValueError):
        raise InputError(f"size must be a count or a shape, not {size!r:.60}.") from None
    return shape, _random_source(random_state)


def read_random(random_state: Any) -> np.random.Generator:
    """A `Generator`, seeded from the source if that is one of NumPy's older kind."""
    source = _random_source(random_state)
    if hasattr(source, "randint"):
        return np.random.default_rng(source.randint(2**31, size=4))
    return source


def _random_source(random_state: Any) -> Any:
    """As in SciPy, the default is NumPy's global state."""
    if random_state is None:
        return np.random
    if hasattr(random_state, "random"):
        return random_state
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state is a seed from 0 up or a generator, not {random_state!r:.60}."
        ) from None
