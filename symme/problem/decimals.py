"""Decimal literals, as both numbers and formulas spell them."""

import re

from gmpy2 import mpq

from symme._core.numbers import Exact
from symme.errors import InputError
from symme.problem.limits import MAX_NUMBER_DIGITS

_DECIMAL = re.compile(r"([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([+-]?\d+))?", re.ASCII)


def read_decimal(text: str, what: str) -> Exact | None:
    """The exact value of a decimal literal; None if the text is not one."""
    if not (match := _DECIMAL.fullmatch(text)):
        return None
    sign, whole, fraction, exponent = match.groups("0")
    if len(exponent) > 6 or abs(int(exponent)) > MAX_NUMBER_DIGITS:
        raise too_large(what)
    return mpq(f"{sign.strip('+')}{whole}{fraction}e{int(exponent) - len(fraction)}")


def too_large(what: str) -> InputError:
    return InputError(f"{what} is past the limit of {MAX_NUMBER_DIGITS} digits or decades.")
