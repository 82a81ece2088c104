"""Columns of numbers from a file as people save it. An ambiguous file is refused, not guessed."""

import itertools
import mmap
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symme.cli.tables import binary, text
from symme.cli.tables.layout import HEAD_ROWS, Layout, Row, find_layout
from symme.cli.tables.numbers import EXACT_LIMIT, is_number
from symme.cli.tables.request import Cells, Contents, Floats, Form, Groups, Request, key
from symme.cli.tables.rows import read_rows
from symme.errors import InputError

LONG_FILE = 1 << 18
"""Bytes of text from which Arrow repays the time to load it."""
_RESOLUTION = 1e-9
"""A rounding under this share of the interquartile range moves no digit that a summary prints."""
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password. Save it as xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it, or pipe it in and give - as the file",
}


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file that have every cell asked for."""

    source: str
    names: list[str]
    columns: list[Floats]
    weights: Floats | None
    groups: Groups | None
    complete: NDArray[np.bool_]
    """For each row of values in the file, whether it is among these."""
    ignored: Sequence[int]
    """The numbers of the rows above the values that were taken for titles or units."""
    rounded: Sequence[str]
    """The names of the columns in which an integer was rounded to a float."""

    @property
    def skipped(self) -> int:
        return len(self.complete) - len(self.columns[0])


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] = (),
    *,
    weights: str | None = None,
    by: str | None = None,
    several: bool = False,
    form: Form | None = None,
) -> Table:
    """Read delimited text, xlsx, npy or Parquet, whatever the file's name.

    Parameters
    ----------
    path
        A file, or "-" for standard input.
    columns
        Names, or numbers from 1. By default the only column or, with `several`, all of numbers.
    weights, by
        A column of weights, and one of labels.
    form
        What the file itself leaves in doubt.
    """
    name = "the standard input" if path == "-" else os.fspath(path)
    request = Request(columns, weights, by, several)
    cells = read_cells(read_bytes(path, name), name, request, form or Form())
    complete, found, groups = cells.complete, cells.columns, cells.groups
    if not complete.any():
        raise InputError(
            f"{name} has no row with a value in {' and '.join(map(repr, cells.names))}."
        )
    if not complete.all():
        found = [column[complete] for column in found]
        groups = groups and replace(groups, codes=groups.codes[complete])
    names, weighting = cells.names, None
    if weights is not None:
        names, found, weighting = names[:-1], found[:-1], found[-1]
    for heading, column in zip(names, found, strict=True):
        if heading in cells.rounded:
            require_resolution(column, heading, name)
    return Table(name, names, found, weighting, groups, complete, cells.ignored, cells.rounded)


def require_resolution(column: Floats, heading: str, name: str) -> None:
    """Refuse integers so close together that their rounding shows in the column's spread."""
    lower, middle, upper = np.quantile(column, [0.25, 0.5, 0.75])
    step = np.spacing(abs(middle))
    if abs(middle) >= EXACT_LIMIT and step > _RESOLUTION * (upper - lower):
        raise InputError(
            f"Column {heading!r} of {name} has integers past 2**53, which floats hold only in steps"
            f" of {step:g}. That is too coarse for their spread. Subtract {middle:.0f} from each."
        )


def read_bytes(path: str | os.PathLike[str], name: str) -> Contents:
    """The contents, mapped into memory if they are long."""
    try:
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped in. Name a file in place of -.")
            return sys.stdin.buffer.read()
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size < LONG_FILE:
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None


def read_cells(data: Contents, name: str, request: Request, form: Form) -> Cells:
    written = written_layout(data, name, request, form)
    if written is None and data[:4] == b"PAR1":
        from symme.cli.tables.columnar import read_parquet

        return _finite(read_parquet(data, name, request, form), name)
    if written is None:
        return _finite(binary.read_array(data, name, request, form), name)
    layout, rows, delimiter, data = written
    chosen, by = request.locate(layout.names, layout.numeric, name)
    if delimiter is not None and len(data) >= LONG_FILE:
        from symme.cli.tables.columnar import read_plain

        if cells := read_plain(data, layout, chosen, by, form, delimiter):
            return cells
    return read_rows(rows(), name, layout, chosen, by, form, delimiter)


class Written(NamedTuple):
    """Text or a worksheet."""

    layout: Layout
    rows: Callable[[], Iterable[Row]]
    delimiter: str | None
    """None for a worksheet."""
    data: Contents
    """Text is in UTF-8."""


def written_layout(data: Contents, name: str, request: Request, form: Form) -> Written | None:
    """How the file is written; None if it is Parquet or an array."""
    start = data[:8]
    if not start:
        raise InputError(f"{name} is empty.")
    for signature, kind in _UNREAD.items():
        if start.startswith(signature):
            raise InputError(f"{name} is {kind}.")
    if start.startswith((b"PAR1\x15", b"\x93NUMPY")):
        if form.first_row or form.last_row or form.header:
            raise InputError(f"{name} is not text or a worksheet, so no flag can choose its rows.")
        return None
    if start.startswith(b"PK\x03\x04"):
        rows = binary.sheet_rows(data, name, form)
        layout = find_layout(_head(iter(rows), form), name, request.names, form)
        return Written(layout, lambda: rows, None, data)
    if form.encoding or not _is_mapped_ascii(data):
        data = text.decode(bytes(data), name, form.encoding).encode(errors="replace")
    if data.find(b"\0") >= 0:
        raise InputError(
            f"{name} holds zero bytes, so it is damaged or is not text. If it is UTF-16, say"
            " --encoding utf-16-le."
        )
    return _text_layout(data, name, request, form)


def _is_mapped_ascii(data: Contents) -> bool:
    """Whether Arrow can read a long file where it lies. Copies would cost as much as parsing."""
    return isinstance(data, mmap.mmap) and np.frombuffer(data, np.uint8).max() <= ord("\x7f")


def _text_layout(data: Contents, name: str, request: Request, form: Form) -> Written:
    delimiter = form.delimiter or text.sniff_delimiter(data)
    head = _head(text.rows_of(data, name, delimiter, form), form)
    if form.delimiter is None and (inner := text.ambiguous_row(head, delimiter, data)):
        # A name asked for that fills a whole line above these rows shows one column.
        lone = {key(delimiter.join(cells)) for number, cells in head if number == inner[0] - 1}
        if form.decimal is None and not lone & set(map(key, request.names)):
            flag = "space" if delimiter == " " else delimiter
            raise InputError(
                f"Line {inner[0]} of {name} has {delimiter.join(inner[1])!r:.40}, where"
                f" {delimiter!r} may part columns or stand within a number. Say --decimal , for"
                " decimals after a comma, --decimal . for decimals after a point (either allows"
                f" grouped thousands), or --delimiter {flag} for columns."
            )
        spaced = delimiter == "," and not is_number(",".join(inner[1]))
        delimiter = " " if spaced else text.UNSPLIT
        head = _head(text.rows_of(data, name, delimiter, form), form)
    layout = find_layout(head, name, request.names, form)
    return Written(layout, lambda: text.rows_of(data, name, delimiter, form), delimiter, data)


def _head(rows: Iterator[Row], form: Form) -> list[Row]:
    """The first rows, through to those that the flags name."""
    count = HEAD_ROWS + min(max(form.header or 0, form.first_row or 0), sys.maxsize - HEAD_ROWS)
    head = list(itertools.islice(rows, count))
    # NumPy's savetxt puts "# " before its header.
    return [
        (number, cells[1:] if cells[:1] == ["#"] and _has_extra_cell(cells, head) else cells)
        for number, cells in head
    ]


def _has_extra_cell(cells: list[str], head: list[Row]) -> bool:
    return len(cells) == 1 + next(len(row) for _, row in reversed(head) if row)


def _finite(cells: Cells, name: str) -> Cells:
    for heading, column in zip(cells.names, cells.columns, strict=True):
        if (infinite := np.isinf(column)).any():
            row = int(infinite.argmax())
            raise InputError(
                f"Row {row + 1} of {name} has {column[row]} in column {heading!r}, which is not a"
                " finite number."
            )
    return cells
