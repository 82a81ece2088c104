"""How numbers are spelt, which of them stand for no value, and which a float cannot hold.

A number has a decimal point or comma, and perhaps grouped thousands.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

EXACT_LIMIT = 2.0**53
"""Floats hold every integer up to this one."""
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.I)
_SPACES = " \xa0\u202f\u2009'’"
_OTHER = {".": ",", ",": "."}


class SheetNumber(str):
    """The text of a true number in a worksheet, whose point is never in doubt."""


def _pattern(mark: str) -> re.Pattern[str]:
    # Indian grouping, 12,34,567, has pairs before the last three digits.
    gap = f"([{_OTHER[mark]}{_SPACES}])"
    grouped = rf"[1-9]\d{{0,2}}{gap}(?:(?:\d{{3}}\1)*|(?:\d\d\1)+)\d{{3}}"
    return re.compile(
        rf"[-+−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?", re.ASCII
    )


NUMBER_WITH = {mark: _pattern(mark).fullmatch for mark in _OTHER}
_PLAIN = {mark: str.maketrans(f"{mark}−", ".-", other + _SPACES) for mark, other in _OTHER.items()}


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(NUMBER_WITH["."](cell) or NUMBER_WITH[","](cell))


def parse_number(cell: str, mark: str) -> float | None:
    mark = "." if isinstance(cell, SheetNumber) else mark
    return _plain_float(cell, mark) if NUMBER_WITH[mark](cell) else None


def shown_mark(cells: Iterable[str], missing: Sequence[str]) -> str | None:
    """The decimal mark of the first number that only one mark can explain."""
    for cell in cells:
        if (
            ("." in cell or "," in cell)
            and not isinstance(cell, SheetNumber)
            and cell not in missing
        ):
            marks = [mark for mark, spelled in NUMBER_WITH.items() if spelled(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def missing_codes(spellings: Sequence[str], mark: str = ".") -> list[float]:
    """The numbers among the words of `--missing`, read with the column's mark if they can be."""
    codes = [float(each) for each in spellings if _INFINITY.fullmatch(each)]
    for each in filter(is_number, spellings):
        code = parse_number(each, mark)
        codes.append(_plain_float(each, _OTHER[mark]) if code is None else code)
    return codes


def is_code(
    column: NDArray[np.number], spellings: Sequence[str], mark: str = "."
) -> NDArray[np.bool_]:
    """Whether each value is a code for no value, in the column's own precision."""
    codes = np.array(missing_codes(spellings, mark))
    if column.dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrowed = codes.astype(column.dtype)
        codes = narrowed[np.isinf(narrowed) == np.isinf(codes)]
    return np.isin(column, codes)


def is_rounded_integer(cell: str, mark: str = ".") -> bool:
    """Whether a number is written out as an integer that no float equals."""
    digits = cell.strip().translate(_PLAIN["." if isinstance(cell, SheetNumber) else mark])
    return digits.lstrip("-+").isdigit() and Decimal(digits) != Decimal(float(digits))


def _plain_float(cell: str, mark: str) -> float:
    return float(cell.translate(_PLAIN[mark]))
