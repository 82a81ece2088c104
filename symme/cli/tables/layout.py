"""How a table is written, judged from its first rows: its header and values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from symme.cli.tables.numbers import is_number, parse_number, shown_mark
from symme.cli.tables.request import Form, key, position
from symme.errors import InputError

Row = tuple[int, list[str]]
HEAD_ROWS = 500
"""How many rows are looked at."""

_UNIT = re.compile(r"\(\D.*\)|\[\D.*\]|[-=_]{3,}|")
# A measurement such as <0.01, $5, 12% or #DIV/0!, which must not pass for a column's name.
_VALUE_LIKE = re.compile(r"[<>~$€£(\s]*[-+−]?[.,]?\d|#[A-Z/0]+[!?]|[-+]?inf(inity)?$", re.I)
_YEAR = re.compile(r"(19|20)\d\d")
_SAME_SCALE = 0.2
"""A year with whole numbers below it that are within this fraction of it is taken for a value."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Empty for a column that has none."""
    numeric: list[int]
    header: int
    """The number of the header's row; 0 if there is none."""
    body: list[Row]
    """The first rows of values."""
    ignored: list[int]
    """The rows above them that are neither blank nor the header."""


def find_layout(head: list[Row], name: str, wanted: Sequence[str], form: Form) -> Layout:
    """`wanted` holds the names asked for, which tell the header from a title."""
    filled = [row for row in head if any(row[1])]
    if not filled:
        raise InputError(f"{name} is empty.")
    lowest = form.first_row or (form.header or 0) + 1
    below = [row for row in filled if row[0] >= lowest]
    counted = [cells for _, cells in below if any(map(is_number, cells))]
    counted = counted or [cells for _, cells in below or filled]
    width = Counter(map(len, reversed(counted))).most_common(1)[0][0]
    full = [cells for cells in counted if len(cells) == width]
    numeric = [i for i in range(width) if _mostly_numbers([cells[i] for cells in full], form)]
    # A delimiter at the end of each row makes a column that holds nothing.
    used = max(i + 1 for cells in full for i, cell in enumerate(cells) if cell)

    header = form.header
    if header is None:
        header = _named_row(filled, wanted, used, numeric)
    if header is None:
        header = _heading_row(filled, name, used, numeric, form)
    names = dict(head).get(header, [])
    if header and not any(names):
        raise InputError(f"Row {header} of {name} is blank, so it cannot be the --header.")
    if header and (len(names) < used or any(names[width:])):
        raise InputError(
            f"The header of {name} (line {header}) has {len(names)} cells, but its rows have"
            f" {width}. Name every column, and quote cells that hold the delimiter; or say"
            " --delimiter, --decimal or --header ROW (0 for none)."
        )

    first = form.first_row
    if first is None and header:
        after = (n for n, cells in filled if n > header and not all(map(_UNIT.fullmatch, cells)))
        first = next(after, None)
    elif first is None:
        first = filled[0][0] if form.header == 0 else filled[_count_titles(filled, numeric)][0]
    body = [row for row in head if first is not None and row[0] >= first]
    if not body:
        raise InputError(f"{name} has a header but no values.")
    ignored = [number for number, _ in filled if number < body[0][0] and number != header]
    names = [names[0].lstrip("# "), *names[1:]] if names else []
    return Layout((names + [""] * width)[:width], numeric, header, body, ignored)


def _mostly_numbers(cells: list[str], form: Form) -> bool:
    return 2 * sum(map(is_number, cells)) >= max(
        1, sum(not form.is_missing(cell) for cell in cells)
    )


def _holds_values(cells: list[str], numeric: list[int]) -> bool:
    present = [cells[i] for i in numeric if i < len(cells) and cells[i]]
    return any(map(is_number, present)) or (bool(present) and all(map(_VALUE_LIKE.match, present)))


def _count_titles(filled: list[Row], numeric: list[int]) -> int:
    """How many rows stand above the first that holds values."""
    return next((i for i, row in enumerate(filled) if _holds_values(row[1], numeric)), 0)


def _named_row(
    filled: list[Row], wanted: Sequence[str], width: int, numeric: list[int]
) -> int | None:
    """The last row above the values that holds a name asked for."""
    keys = {key(name) for name in wanted if position(name, width) is None}
    found = None
    for number, cells in filled:
        if found and _holds_values(cells, numeric):
            break
        if len(cells) >= width and keys & set(map(key, cells)):
            found = number
        elif len(cells) >= width and all(is_number(cells[i]) for i in numeric):
            break
    return found


def _heading_row(filled: list[Row], name: str, width: int, numeric: list[int], form: Form) -> int:
    if not numeric:
        return filled[0][0]
    count = _count_titles(filled, numeric)
    above = [
        (number, cells)
        for number, cells in filled[:count]
        if 2 * sum(map(bool, cells)) >= width
        and not all(_UNIT.fullmatch(cell) or form.is_missing(cell) for cell in cells)
        and not all(i < len(cells) and form.is_missing(cells[i]) for i in numeric)
        and not cells[0].startswith("sep=")
    ]
    if not above:
        _require_values(filled[count:], name, numeric, form)
        return 0
    sizes = [sum(map(bool, cells)) for _, cells in above]
    number, cells = above[-1]
    if len(above) > 1 and above[-2][0] == number - 1 and sizes[-2] >= sizes[-1]:
        earlier = above[-2][1]
        if len(earlier) == len(cells) and not earlier[0].startswith("#"):
            raise InputError(
                f"Line {number - 1} ({earlier[0]!r:.40}) or line {number} ({cells[0]!r:.40}) of"
                f" {name} could be the header. Say which with --header ROW, or name the --column."
            )
    return number


def _require_values(rows: list[Row], name: str, numeric: list[int], form: Form) -> None:
    """Refuse a first row that may be a header made of numbers: years, or 0, 1, 2, ..."""
    (number, first), rest = rows[0], [cells for _, cells in rows[1:]]
    counting = first in ([str(i + start) for i in range(len(first))] for start in (0, 1))

    def names_column(i: int) -> bool:
        cell = first[i] if i < len(first) else ""
        others = [cells[i] for cells in rest if i < len(cells) and is_number(cells[i])]
        if not is_number(cell):
            return not form.is_missing(cell) and not _VALUE_LIKE.match(cell)
        if _YEAR.fullmatch(cell) and others:
            near = (
                abs((parse_number(other, ".") or 0) / int(cell) - 1) < _SAME_SCALE
                for other in others
            )
            return not any(near) or not any(map(str.isdigit, others))
        return counting and first != ["1"] and (len(first) > 2 or "0" not in others)

    if any(map(names_column, numeric)):
        raise InputError(
            f"Line {number} of {name} ({' '.join(first)!r:.60}) could be a header or values. Say"
            f" --header {number} or --header 0."
        )


def file_mark(layout: Layout, form: Form) -> str | None:
    """The decimal mark that the table's first rows show, if its columns agree."""
    width = len(layout.names)
    full = [cells for _, cells in layout.body if len(cells) == width]
    marks = {shown_mark((cells[i] for cells in full), form.missing) for i in layout.numeric} - {
        None
    }
    return marks.pop() if len(marks) == 1 else None
