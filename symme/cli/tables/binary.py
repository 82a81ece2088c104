"""Worksheets and NumPy arrays."""

import io
import math

import numpy as np

from symme._core.threads import ignoring_warnings
from symme.cli.tables.layout import Row
from symme.cli.tables.numbers import SheetNumber
from symme.cli.tables.request import (
    Cells,
    Contents,
    Form,
    Request,
    key,
    listed,
    stored_cells,
    tidy_groups,
    title,
)
from symme.errors import InputError


def sheet_rows(data: Contents, name: str, form: Form) -> list[Row]:
    """The rows of a worksheet as text, all of one width."""
    try:
        # openpyxl warns of styles and extensions, which hold no values.
        with ignoring_warnings():
            values = _sheet_values(data, name, form)
    except InputError:
        raise
    except Exception as error:
        # A damaged workbook surfaces as the errors of zipfile, zlib, XML and openpyxl alike.
        raise InputError(
            f"{name} is a zip archive, but not a sound xlsx workbook ({error}). Save it again as"
            " xlsx or CSV."
        ) from None
    rows = [[_text(cell) for cell in row] for row in values]
    filled = {i for row in rows for i, cell in enumerate(row) if cell}
    span = range(min(filled, default=0), max(filled, default=0) + 1)
    return [(n, [row[i] if i < len(row) else "" for i in span]) for n, row in enumerate(rows, 1)]


def _sheet_values(data: Contents, name: str, form: Form) -> list[list[object]]:
    """A formula without a stored value gives NaN, so that its row is not taken for a blank one."""
    from openpyxl import load_workbook

    sheets = load_workbook(io.BytesIO(data), read_only=True).worksheets
    for sheet in sheets:
        # Some programs record a wrong size, at which reading would stop.
        sheet.reset_dimensions()
    if form.sheet is None:
        found = [s for s in sheets if any(set(row) - {None} for row in s.values)] or sheets[:1]
        found = [sheet for sheet in found if sheet.sheet_state == "visible"] or found
    else:
        found = [sheet for sheet in sheets if key(sheet.title) == key(form.sheet)]
    if len(found) != 1:
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"{name} has the sheets {titles}. Choose one with --sheet.")
    written = list(found[0].iter_rows(max_row=form.last_row))
    if not any(cell.data_type == "f" for row in written for cell in row):
        return [[cell.value for cell in row] for row in written]
    # openpyxl gives either the formulas or their stored values, so both are read.
    sheet = load_workbook(io.BytesIO(data), read_only=True, data_only=True)[found[0].title]
    sheet.reset_dimensions()
    stored = sheet.iter_rows(max_row=form.last_row, values_only=True)
    return [
        [
            math.nan if value is None and cell.data_type == "f" else value
            for cell, value in zip(cells, values, strict=True)
        ]
        for cells, values in zip(written, stored, strict=True)
    ]


def _text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return SheetNumber(cell)
    return "" if cell is None else str(cell).strip()


def array_columns(data: Contents, name: str) -> tuple[list[str], list[np.ndarray], list[int]]:
    """The names and the columns, and which hold numbers."""
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:
        # NumPy lets through the errors of the tokenizer that reads the array's header.
        raise InputError(f"Cannot read {name} as an array of numbers: {error}") from None
    names = list(array.dtype.names or ())
    columns = [array[field] for field in names]
    if not names and array.ndim in (1, 2):
        columns = list(array.T) if array.ndim == 2 else [array]
        names = [""] * len(columns)
    if not columns or any(column.ndim != 1 for column in columns):
        raise InputError(f"{name} has shape {array.shape}, so it is not a table.")
    return names, columns, [i for i, column in enumerate(columns) if column.dtype.kind in "iuf"]


def read_array(data: Contents, name: str, request: Request, form: Form) -> Cells:
    """A vector, a matrix whose columns go by number, or an array with named fields."""
    names, columns, numeric = array_columns(data, name)
    chosen, by = request.locate(names, numeric, name) if numeric else ([0], None)
    if wrong := [i for i in chosen if i not in numeric]:
        raise InputError(f"{name} holds {columns[wrong[0]].dtype}, not real numbers.")
    groups = None
    if by is not None:
        labels, codes = np.unique(columns[by], return_inverse=True)
        texts = [_label(label) for label in labels]
        groups = tidy_groups(title(names, by), texts, codes, form)
    return stored_cells(
        [title(names, i) for i in chosen], [columns[i] for i in chosen], groups, form
    )


def _label(value: np.generic) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    # NaN and NaT differ from themselves.
    return str(value) if value == value else ""
