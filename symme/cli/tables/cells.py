"""Numbers as people write them: with a decimal point or comma, and perhaps grouped thousands."""

import re
from collections.abc import Iterable

_SPACES = " \xa0\u202f\u2009'’"
_OTHER = {".": ",", ",": "."}


class Stored(str):
    """The text of a true number in a worksheet, whose point is never in doubt."""


def _pattern(mark: str) -> re.Pattern[str]:
    # Indian grouping, 12,34,567, has pairs before the last three digits.
    gap = f"([{_OTHER[mark]}{_SPACES}])"
    grouped = rf"[1-9]\d{{0,2}}{gap}(?:(?:\d{{3}}\1)*|(?:\d\d\1)+)\d{{3}}"
    return re.compile(
        rf"[-+−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?", re.ASCII
    )


SPELLED = {mark: _pattern(mark).fullmatch for mark in _OTHER}
_PLAIN = {mark: str.maketrans(f"{mark}−", ".-", other + _SPACES) for mark, other in _OTHER.items()}


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(SPELLED["."](cell) or SPELLED[","](cell))


def value(cell: str, mark: str) -> float | None:
    mark = "." if isinstance(cell, Stored) else mark
    return float(cell.translate(_PLAIN[mark])) if SPELLED[mark](cell) else None


def shown_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that only one mark can explain."""
    for cell in cells:
        if ("." in cell or "," in cell) and not isinstance(cell, Stored):
            marks = [mark for mark, spelled in SPELLED.items() if spelled(cell)]
            if len(marks) == 1:
                return marks[0]
    return None
