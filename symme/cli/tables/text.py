"""Delimited text: its characters, its delimiter and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from symme.cli.tables.layout import HEAD_ROWS, Row
from symme.cli.tables.numbers import is_number
from symme.cli.tables.request import Contents, Form
from symme.errors import InputError

# The comma comes last, since it also stands within numbers.
_DELIMITERS = "\t;|, "
_QUOTED = re.compile(r'"[^"]*"')
_ORDINARY = re.compile(f"[^{_DELIMITERS}]+")
_DIGIT = re.compile(r"[-+−]?\d").match
_SNIFF_BYTES = 1 << 20
"""Enough for the first rows of a wide table."""
_HEADER_BYTES = 4096
"""Enough for a header of two cells and some rows below it."""
UNSPLIT = "\x1f"
"""The delimiter of a lone column: a character that no text holds."""


def decode(data: bytes, name: str, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, ValueError) as error:
            raise InputError(f"Cannot read {name} with --encoding {encoding}: {error}.") from None
    from charset_normalizer import from_bytes

    # A table is no prose, so none of it is scored as such: the first valid encoding is taken.
    best = from_bytes(
        data,
        steps=1,
        chunk_size=0,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if best is None:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Name its code page, as in"
            " --encoding cp1250."
        )
    return str(best)


def sniff_delimiter(data: Contents) -> str:
    """The delimiter of the commonest kind of line, which titles and damaged rows do not sway."""
    sample = _QUOTED.sub("x", data[:_SNIFF_BYTES].decode(errors="ignore"))
    lines = [line.strip(" ") for line in sample.splitlines()[:HEAD_ROWS] if line.strip()]
    shapes = [re.sub(r"(x +)+", "x ", _ORDINARY.sub("x", line)) for line in reversed(lines)]
    kinds = [frozenset(shape) - {"x", " "} or frozenset(shape) for shape in shapes]
    if not kinds:
        return UNSPLIT
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        typical = shapes[kinds.index(Counter(kinds).most_common(1)[0][0])]
        return sniffer.sniff(typical, _DELIMITERS).delimiter
    except csv.Error:
        return UNSPLIT


def rows_of(data: Contents, name: str, delimiter: str, form: Form) -> Iterator[Row]:
    """Each row with its line number. A blank line has no cells."""
    stream = io.BytesIO(data) if isinstance(data, bytes) else io.BufferedReader(_Mapped(data))
    lines: Iterable[str] = io.TextIOWrapper(stream, "utf-8", newline="")
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            yield number, [] if cells == [""] else cells
            number = reader.line_num + 1
            if form.last_row is not None and number > form.last_row:
                return
    except csv.Error as error:
        raise InputError(
            f"Line {number} of {name} is not valid CSV ({error}). A quote may be unmatched, the"
            " file cut short, or the --delimiter another."
        ) from None


class _Mapped(io.RawIOBase):
    """A memory map as a stream with a position of its own. BytesIO would copy it."""

    def __init__(self, data: Contents) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._position : self._position + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def ambiguous_row(head: list[Row], delimiter: str, data: Contents) -> Row | None:
    """A row that shows that the delimiter may as well be a decimal mark or group thousands."""
    if delimiter not in ", ":
        return None
    rows = [row for row in head if any(row[1])]
    split = [row for row in rows if len(row[1]) > 1 and any(map(_DIGIT, row[1]))]

    def is_one_number(cells: list[str]) -> bool:
        line = delimiter.join(cells)
        words = line.split() if delimiter == "," else [line]
        return all(is_number(word) for word in words if delimiter in word)

    joined = [row for row in split if is_one_number(row[1])]
    if 2 * len(joined) <= len(split):
        return None
    first = joined[0]
    above = [cells for number, cells in rows if number < first[0] and not is_one_number(cells)]
    if delimiter == "," and above and len(above[-1]) == len(first[1]):
        # A header of as many cells settles it, unless it may be one name such as "length, cm":
        # only it has a space after the comma, or digits start with a zero, as only decimals do.
        spaced = b", " in (start := data[:_HEADER_BYTES]) and not re.search(rb"\d, +[-+]?\d", start)
        padded = any(re.match(r"0\d", cells[-1]) for _, cells in joined)
        if len(first[1]) > 2 or not (spaced or padded):
            return None
    return first
