"""Whole columns at once, through Arrow: long text files, and Parquet."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from symme.cli.tables.layout import Layout, file_mark
from symme.cli.tables.numbers import EXACT_LIMIT, is_code, is_rounded_integer, shown_mark
from symme.cli.tables.request import (
    MISSING,
    Cells,
    Contents,
    Floats,
    Form,
    Groups,
    Request,
    stored_cells,
    tidy_groups,
    title,
)
from symme.cli.tables.rows import is_total
from symme.errors import InputError

_LINE_END = re.compile(rb"\r\n?|\n")
_TAIL = 1 << 16
"""Bytes at the end of a file in which its last row is looked for."""
_ARROW_BLOCK = 1 << 20
"""Bytes that one of Arrow's threads parses at a time."""
_SEARCH_BLOCK = 1 << 18
"""Bytes searched for a character at a time, so that the mask stays in cache."""


def read_plain(
    data: Contents, layout: Layout, chosen: list[int], by: int | None, form: Form, delimiter: str
) -> Cells | None:
    """What `read_rows` would return; None if the text is not plain enough to be sure of that."""
    from pyarrow import csv

    width = len(layout.names)
    full = [cells for _, cells in layout.body if len(cells) == width]
    marks = {
        form.decimal
        or shown_mark((cells[i] for cells in full), form.missing)
        or file_mark(layout, form)
        for i in chosen
    }
    if len(marks) > 1 or (marks == {None} and delimiter == ";") or by in chosen:
        return None
    start = 0
    for _, found in zip(range(layout.body[0][0] - 1), _LINE_END.finditer(data), strict=False):
        start = found.end()
    tail = data[-_TAIL:]
    kept = tail.rstrip(b" \t\r\n" + delimiter.encode())
    # The last line keeps the delimiters of its empty cells.
    after = _LINE_END.search(tail, len(kept))
    end = len(data) - len(tail) + (after.start() if after else len(tail))
    last = kept.splitlines()[-1].decode(errors="ignore").split(delimiter) if kept else []
    last = [cell.replace('"', "").strip() for cell in last]
    if not any(last) or is_total(last) or form.last_row is not None:
        return None
    # The line end before the first row is searched too, since a space may follow it.
    loose = re.compile(rb"\t|(?:\A|[ \r\n]) | (?:[\r\n]|\Z)")
    if delimiter == " " and loose.search(data, max(start - 1, 0), end):
        return None

    mark = marks.pop() or "."
    spellings = {case for word in MISSING for case in (word, word.upper(), word.title())}

    def read(types: dict[str, pa.DataType]) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:end]),
            csv.ReadOptions(column_names=list(map(str, range(width))), block_size=_ARROW_BLOCK),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*spellings, "NaN", *form.missing],
                decimal_point=mark,
            ),
        )

    types = dict.fromkeys(map(str, chosen), pa.float64())
    if by is not None:
        types[str(by)] = pa.dictionary(pa.int32(), pa.string())
    try:
        table = read(types)
    except (pa.ArrowException, ValueError):
        return None
    codes = np.frombuffer(data, np.uint8)[start:end]
    if data.find(b'"', start, end) >= 0 and not _quotes_are_plain(codes, delimiter, len(table)):
        return None
    columns, rounded = [_joined(table[str(i)].chunks, np.float64, np.nan) for i in chosen], []
    for i, column in zip(chosen, columns, strict=True):
        if len(column) - np.count_nonzero(np.isfinite(column)) != table[str(i)].null_count:
            return None
        if form.missing:
            column[is_code(column, form.missing, mark)] = np.nan
        large = max(np.fmax.reduce(column), -np.fmin.reduce(column)) >= EXACT_LIMIT
        if large and _has_rounded_integer(read({str(i): pa.string()})[0], column, mark):
            rounded.append(title(layout.names, i))
    groups = None if by is None else _groups(title(layout.names, by), table[str(by)], form)
    # The count of lines does not see a lone carriage return within quotes.
    if groups and any("\r" in label for label in groups.labels):
        return None
    return Cells([title(layout.names, i) for i in chosen], columns, groups, layout.ignored, rounded)


def _quotes_are_plain(codes: NDArray[np.uint8], delimiter: str, rows: int) -> bool:
    """Whether quotes only enclose whole cells, each on one line. Arrow passes over any others."""
    # A quote beside another is one that is doubled within a cell.
    is_boundary = np.isin(np.arange(256), list(b'"\r\n' + delimiter.encode()))
    count, lines = 0, 1
    for start in range(0, len(codes), _SEARCH_BLOCK):
        block = codes[start : start + _SEARCH_BLOCK]
        lines += int(np.count_nonzero(block == ord("\n")))
        # Look before each opening quote, and after each closing one.
        places = np.flatnonzero(block == ord('"'))
        places[count % 2 :: 2] += start - 1
        places[1 - count % 2 :: 2] += start + 1
        if not is_boundary.take(codes.take(places, mode="clip")).all():
            return False
        count += len(places)
    return count % 2 == 0 and lines == rows


def _has_rounded_integer(texts: pa.ChunkedArray, column: Floats, mark: str = ".") -> bool:
    large = np.flatnonzero(abs(column) >= EXACT_LIMIT).tolist()
    return any(is_rounded_integer(texts[row].as_py(), mark) for row in large)


def read_parquet(data: Contents, name: str, request: Request, form: Form) -> Cells:
    from pyarrow import parquet, types

    try:
        file = parquet.ParquetFile(pa.BufferReader(pa.py_buffer(data)))
        schema = file.schema_arrow
        numeric = _numeric(schema)
        names = ["" if each.startswith("__index_level_") else each for each in schema.names]
        chosen, by = request.locate(names, numeric, name)
        if wrong := [i for i in chosen if i not in numeric]:
            raise InputError(
                f"Column {names[wrong[0]]!r} of {name} holds {schema.types[wrong[0]]}, not numbers."
            )
        table = file.read([schema.names[i] for i in {*chosen, by} if i is not None])
        columns = [_numbers(table[schema.names[i]]) for i in chosen]
        groups = None
        if by is not None:
            labels = table[schema.names[by]].cast(pa.string()).dictionary_encode()
            groups = _groups(title(names, by), labels, form)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None
    cells = stored_cells([title(names, i) for i in chosen], columns, groups, form)
    decimals = [
        title(names, i)
        for i, column in zip(chosen, cells.columns, strict=True)
        if types.is_decimal(schema.types[i])
        and _has_rounded_integer(table[schema.names[i]].cast(pa.string()), column)
    ]
    return replace(cells, rounded=[*cells.rounded, *decimals])


def whole_parquet(data: Contents, name: str) -> tuple[pa.Table, list[int]]:
    """The table, and which of its columns hold numbers."""
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(pa.py_buffer(data))).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None
    return table, _numeric(table.schema)


def _numeric(schema: pa.Schema) -> list[int]:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return [i for i, each in enumerate(schema.types) if any(kind(each) for kind in kinds)]


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """The numbers in the column's own type, with the empty cells masked."""
    if pa.types.is_decimal(column.type):
        # Arrow's direct cast is not correctly rounded.
        column = column.cast(pa.string()).cast(pa.float64())
    kind = "f" if pa.types.is_floating(column.type) else str(column.type)[0]
    values = _joined(column.chunks, np.dtype(f"{kind}{column.type.byte_width}").type, 0)
    return np.ma.array(values, mask=np.concatenate([np.zeros(0, bool), *map(_gaps, column.chunks)]))


def _groups(name: str, column: pa.ChunkedArray, form: Form) -> Groups:
    chunks = column.unify_dictionaries().chunks
    labels = chunks[0].dictionary.to_pylist() if chunks else []
    return tidy_groups(name, labels, _joined([c.indices for c in chunks], np.int32, -1), form)


def _joined(chunks: list[pa.Array], kind: type[np.number], empty: float) -> np.ndarray:
    """One array from Arrow's buffers. `to_numpy` would import pandas, which is slow to load."""
    joined, start = np.empty(sum(map(len, chunks)), kind), 0
    for chunk in filter(len, chunks):
        values, part = chunk.buffers()[1], joined[start : start + len(chunk)]
        part[:] = np.frombuffer(values, kind, len(chunk), chunk.offset * joined.itemsize)
        if chunk.null_count:
            part[_gaps(chunk)] = empty
        start += len(chunk)
    return joined


def _gaps(chunk: pa.Array) -> NDArray[np.bool_]:
    if not chunk.null_count:
        return np.zeros(len(chunk), bool)
    bits = np.unpackbits(np.frombuffer(chunk.buffers()[0], np.uint8), bitorder="little")
    return bits[chunk.offset :][: len(chunk)] == 0
