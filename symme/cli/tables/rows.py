"""Columns of numbers from rows of text, which a delimited file and a worksheet both give."""

import math
import re
from collections.abc import Iterable

import numpy as np

from symme.cli.tables.layout import Layout, Row, file_mark
from symme.cli.tables.numbers import (
    EXACT_LIMIT,
    NUMBER_WITH,
    is_code,
    is_number,
    is_rounded_integer,
    parse_number,
    shown_mark,
)
from symme.cli.tables.request import Cells, Floats, Form, tidy_groups, title
from symme.errors import InputError

_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|mean|average|avg):?", re.I
)
_AMBIGUOUS_MARK = (
    "whose mark may part decimals or thousands. Say --decimal , or --decimal . to settle it."
)


def is_total(cells: list[str]) -> bool:
    return any(map(_TOTAL.fullmatch, cells))


def read_rows(
    rows: Iterable[Row],
    name: str,
    layout: Layout,
    chosen: list[int],
    by: int | None,
    form: Form,
    delimiter: str | None,
) -> Cells:
    """Read the chosen columns. `delimiter` is None for a worksheet."""
    first, width = layout.body[0][0], len(layout.names)
    unit = "Row" if delimiter is None else "Line"
    numbers: list[int] = []
    texts: dict[int, list[str]] = {i: [] for i in chosen + ([] if by is None else [by])}
    count, last, blank = 0, (first, [""]), [""] * width
    for number, cells in rows:
        if number < first:
            continue
        if len(cells) != width and any(cells):
            if delimiter is not None:
                raise InputError(
                    f"Line {number} of {name} has {len(cells)} cells, but other rows have {width}."
                    " Quote cells that hold the delimiter, and check that the file is not cut"
                    f" short. If the table ends there, say --last-row {number - 1}."
                )
            cells = cells + blank
        numbers.append(number)
        if any(cells):
            count, last = len(numbers), (number, cells)
        else:
            cells = blank
        for i, column in texts.items():
            column.append(cells[i])
    if form.last_row is None and is_total(last[1]) and not _totals_are_values(layout, last[0]):
        raise InputError(
            f"{unit} {last[0]} of {name} looks like a total of the rows above. Say --last-row"
            f" {last[0] - 1} to leave it out, or --last-row {last[0]} to keep it."
        )

    rounded: list[str] = []

    def floats(i: int) -> Floats:
        cells, heading = texts[i][:count], title(layout.names, i)

        def refusal(row: int, cause: str) -> InputError:
            return InputError(
                f"{unit} {numbers[row]} of {name} has {cells[row]!r:.40} in column {heading!r},"
                f" {cause}"
            )

        mark = form.decimal or shown_mark(cells, form.missing) or file_mark(layout, form)
        if mark is None:
            # Where semicolons part the cells, the decimal mark is commonly a comma.
            marks = ".," if delimiter == ";" else ","
            for row, cell in enumerate(cells):
                if (
                    any(each in cell for each in marks)
                    and is_number(cell)
                    and cell not in form.missing
                ):
                    raise refusal(row, _AMBIGUOUS_MARK)
        mark = mark or "."
        found = np.full(count, math.nan)
        for row, cell in enumerate(cells):
            if form.is_missing(cell):
                continue
            if (number := parse_number(cell, mark)) is None or not math.isfinite(number):
                raise refusal(row, _why_no_number(cell, mark, numbers[row], row, count))
            found[row] = number
        found[is_code(found, form.missing, mark)] = math.nan
        large = np.flatnonzero(abs(found) >= EXACT_LIMIT)
        if any(is_rounded_integer(cells[row], mark) for row in large):
            rounded.append(heading)
        return found

    groups = None
    if by is not None:
        codes: dict[str, int] = {}
        each = [codes.setdefault(cell, len(codes)) for cell in texts[by][:count]]
        groups = tidy_groups(title(layout.names, by), list(codes), np.array(each, np.intp), form)
    names = [title(layout.names, i) for i in chosen]
    return Cells(names, list(map(floats, chosen)), groups, layout.ignored, rounded)


def _totals_are_values(layout: Layout, last: int) -> bool:
    """Whether a word such as "mean" also stands in earlier rows, so is an ordinary label."""
    return sum(is_total(cells) for number, cells in layout.body if number < last) > 1


def _why_no_number(cell: str, mark: str, number: int, row: int, count: int) -> str:
    if is_number(cell) and not NUMBER_WITH[mark](cell):
        return f"but the decimal mark is {mark!r}. Write all numbers alike, or say --decimal."
    advice = "Correct it, or name it with --missing if it stands for no value."
    if row == 0:
        advice += f" If that row holds units, say --first-row {number + 1}."
    elif row == count - 1:
        advice += f" If the table ends above it, say --last-row {number - 1}."
    return f"which is not a finite number. {advice}"
