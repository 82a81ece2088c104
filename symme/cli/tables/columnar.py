"""Whole columns at once, through Arrow: long text files, and Parquet."""

import re

import numpy as np
import pyarrow as pa

from symme.cli.tables.layout import Layout, file_mark, shown_mark
from symme.cli.tables.request import (
    MISSING,
    Cells,
    Contents,
    Floats,
    Form,
    Groups,
    Request,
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
_COUNT_BLOCK = 1 << 18
"""Bytes searched for line ends at a time, so that the mask stays in cache."""


def read_plain(
    data: Contents, layout: Layout, chosen: list[int], by: int | None, form: Form, delimiter: str
) -> Cells | None:
    """What `read_rows` would return; None if the text is not plain enough to be sure of that."""
    from pyarrow import csv

    width = len(layout.names)
    full = [cells for _, cells in layout.body if len(cells) == width]
    marks = {
        form.decimal or shown_mark(cells[i] for cells in full) or file_mark(layout) for i in chosen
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
    if not last or is_total([cell.strip('" ') for cell in last]) or form.last_row is not None:
        return None
    if delimiter == " " and re.compile(rb"\t|[ \r\n] | [\r\n]").search(data, start, end):
        return None

    types = dict.fromkeys(map(str, chosen), pa.float64())
    if by is not None:
        types[str(by)] = pa.dictionary(pa.int32(), pa.string())
    spellings = {case for word in MISSING for case in (word, word.upper(), word.title())}
    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:end]),
            csv.ReadOptions(column_names=list(map(str, range(width))), block_size=_ARROW_BLOCK),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*spellings, "NaN", *form.missing],
                decimal_point=marks.pop() or ".",
            ),
        )
    except (pa.ArrowException, ValueError):
        return None
    # An unmatched quote joins rows without an error.
    if data.find(b'"', start, end) >= 0 and _line_count(data, start, end) != len(table):
        return None
    columns = [_floats(table[str(i)]) for i in chosen]
    for i, column in zip(chosen, columns, strict=True):
        if len(column) - np.count_nonzero(np.isfinite(column)) != table[str(i)].null_count:
            return None
    groups = None if by is None else _groups(title(layout.names, by), table[str(by)], form)
    if groups and any('"' in label for label in groups.labels):
        return None
    return Cells([title(layout.names, i) for i in chosen], columns, groups, layout.ignored)


def read_parquet(data: Contents, name: str, request: Request, form: Form) -> Cells:
    from pyarrow import parquet, types

    try:
        file = parquet.ParquetFile(pa.BufferReader(pa.py_buffer(data)))
        schema = file.schema_arrow
        kinds = (types.is_integer, types.is_floating, types.is_decimal)
        numeric = [i for i, each in enumerate(schema.types) if any(kind(each) for kind in kinds)]
        names = ["" if each.startswith("__index_level_") else each for each in schema.names]
        chosen, by = request.locate(names, numeric, name)
        if wrong := [i for i in chosen if i not in numeric]:
            raise InputError(
                f"Column {names[wrong[0]]!r} of {name} holds {schema.types[wrong[0]]}, not numbers."
            )
        table = file.read([schema.names[i] for i in {*chosen, by} if i is not None])
        columns = [_floats(table[schema.names[i]]) for i in chosen]
        groups = None
        if by is not None:
            labels = table[schema.names[by]].cast(pa.string()).dictionary_encode()
            groups = _groups(title(names, by), labels, form)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None
    return Cells([title(names, i) for i in chosen], columns, groups)


def _floats(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_decimal(column.type):
        # Arrow's direct cast is not correctly rounded.
        column = column.cast(pa.string())
    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    return _joined(column.chunks, np.float64, np.nan)


def _groups(name: str, column: pa.ChunkedArray, form: Form) -> Groups:
    chunks = column.unify_dictionaries().chunks
    labels = chunks[0].dictionary.to_pylist() if chunks else []
    return tidy_groups(name, labels, _joined([c.indices for c in chunks], np.int32, -1), form)


def _joined(chunks: list[pa.Array], kind: type[np.number], empty: float) -> np.ndarray:
    """One array from Arrow's buffers. `to_numpy` would import pandas, which is slow to load."""
    joined, start = np.empty(sum(map(len, chunks)), kind), 0
    for chunk in filter(len, chunks):
        (valid, values), part = chunk.buffers(), joined[start : start + len(chunk)]
        part[:] = np.frombuffer(values, kind, len(chunk), chunk.offset * joined.itemsize)
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
            part[bits[chunk.offset :][: len(chunk)] == 0] = empty
        start += len(chunk)
    return joined


def _line_count(data: Contents, start: int, end: int) -> int:
    codes = np.frombuffer(data, np.uint8)[start:end]
    pieces = (codes[i : i + _COUNT_BLOCK] for i in range(0, len(codes), _COUNT_BLOCK))
    return 1 + sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)
