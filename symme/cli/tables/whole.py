"""Every cell of a table, for a command that writes its rows back with a column more."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme.cli.output import escape_cell, write_bytes, write_text
from symme.cli.tables import binary, text
from symme.cli.tables.layout import Layout, Row, file_mark
from symme.cli.tables.numbers import is_number
from symme.cli.tables.reader import read_bytes, read_cells, require_resolution, written_layout
from symme.cli.tables.request import Contents, Floats, Form, Request, tidy_groups
from symme.errors import InputError

_BINARY_ENDINGS = (".xlsx", ".xls", ".npy", ".parquet")


@dataclass(frozen=True, eq=False)
class WholeTable:
    name: str
    data: Contents
    form: Form
    headings: list[str]
    """As in the file. A column with none is x0, x1, … by its place."""
    numeric: list[int]
    cells: Callable[[int], Sequence[Any]]
    """The cells of a column, in every row that is not blank."""
    filled: list[int] | None = None
    """Which of the reader's rows those are; by default, all."""
    delimiter: str = ","
    decimal: str = "."
    arrow: Any = None
    """The table itself, if the file is Parquet."""

    def columns(self, numbers: Sequence[str], labels: Sequence[str]) -> dict[str, Any]:
        """These columns by name: floats with NaN for a gap, and labels with None."""
        found: dict[str, Any] = {}
        if numbers:
            places = [str(self.headings.index(heading) + 1) for heading in numbers]
            request = Request(places, None, None, True, by_place=True)
            cells = read_cells(self.data, self.name, request, self.form)
            for heading, title, column in zip(numbers, cells.names, cells.columns, strict=True):
                found[heading] = column if self.filled is None else column[self.filled]
                if title in cells.rounded:
                    require_resolution(column, title, self.name)
        for heading in labels:
            codes: dict[str, int] = {}
            texts = (
                "" if each is None else str(each)
                for each in self.cells(self.headings.index(heading))
            )
            each = np.array([codes.setdefault(label, len(codes)) for label in texts])
            groups = tidy_groups(heading, list(codes), each, self.form)
            found[heading] = np.array([*groups.labels, None], dtype=object)[groups.codes]
        return found

    def require_writable(self, path: str, heading: str) -> None:
        if heading in self.headings:
            raise InputError(f"{self.name} already has a column {heading!r:.60}. Choose a --name.")
        if path.lower().endswith(_BINARY_ENDINGS) and not self._stays_parquet(path):
            raise InputError(f"The rows of {self.name} are written as CSV. Name a .csv file.")

    def write(self, path: str, heading: str, values: Floats) -> None:
        """Write the rows with one more column."""
        if self._stays_parquet(path):
            from pyarrow import parquet

            parquet.write_table(self.arrow.append_column(heading, [values]), packed := io.BytesIO())
            write_bytes(path, packed.getvalue())
            return
        columns = [list(map(_safe, self.cells(i))) for i in range(len(self.headings))]
        added = (repr(value).replace(".", self.decimal) for value in values.tolist())
        writer = csv.writer(stream := io.StringIO(), delimiter=self.delimiter, lineterminator="\n")
        writer.writerow(map(escape_cell, [*self.headings, heading]))
        writer.writerows(zip(*columns, added, strict=True))
        write_text(path, stream.getvalue())

    def _stays_parquet(self, path: str) -> bool:
        return self.arrow is not None and path.lower().endswith(".parquet")


def _safe(cell: Any) -> Any:
    return escape_cell(cell) if isinstance(cell, str) and not is_number(cell) else cell


def read_whole(path: str, form: Form) -> WholeTable:
    name = "the standard input" if path == "-" else path
    data = read_bytes(path, name)
    if (written := written_layout(data, name, Request((), None, None, True), form)) is not None:
        return _of_rows(name, data, form, *written)
    if data[:4] == b"PAR1":
        from symme.cli.tables.columnar import whole_parquet

        table, numeric = whole_parquet(data, name)
        headings = table.column_names
        return WholeTable(
            name, data, form, headings, numeric, lambda i: table[i].to_pylist(), arrow=table
        )
    names, columns, numeric = binary.array_columns(data, name)
    return WholeTable(name, data, form, _named(names), numeric, lambda i: columns[i].tolist())


def _of_rows(
    name: str,
    data: Contents,
    form: Form,
    layout: Layout,
    rows: Callable[[], Iterable[Row]],
    delimiter: str | None,
    _: Contents,
) -> WholeTable:
    body = [cells for number, cells in rows() if number >= layout.body[0][0]]
    filled = [i for i, cells in enumerate(body) if any(cells)]
    width = len(layout.names)
    if (ragged := next((i for i in filled if len(body[i]) != width), None)) is not None:
        raise InputError(
            f"Row {ragged + 1} of the values in {name} has {len(body[ragged])} cells, but other"
            f" rows have {width}. Quote cells that hold the delimiter, or say --last-row."
        )
    decimal = "." if delimiter is None else form.decimal or file_mark(layout, form) or "."
    if delimiter in (None, " ", text.UNSPLIT):
        delimiter = "," if decimal == "." else ";"
    headings, numeric = _named(layout.names), layout.numeric
    return WholeTable(
        name,
        data,
        form,
        headings,
        numeric,
        lambda i: [body[r][i] for r in filled],
        filled,
        delimiter or ",",
        decimal,
    )


def _named(names: Sequence[str]) -> list[str]:
    return [name or f"x{i}" for i, name in enumerate(names)]
