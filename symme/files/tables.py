"""Numeric columns of a comma-separated UTF-8 file with a header."""

import csv
import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from symme.errors import InputError


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: NDArray[np.float64]


def read_column(path: str | PathLike[str], name: str | None = None) -> Column:
    """The column with this name, which a file of one column does not need."""
    return read_columns(path, [name])[0]


def read_columns(
    path: str | PathLike[str], names: Sequence[str | None] | None = None
) -> list[Column]:
    """The columns with these names; by default, all."""
    rows = _rows(path)
    header = [cell.strip() for cell in next(rows, (0, []))[1]]
    if names is None:
        if header and all(math.isfinite(_number(cell)) for cell in header):
            raise InputError(f"{path} starts with a row of numbers. Add a header line.")
        names = header or [None]
    indices = [_find(header, name, path) for name in names]
    columns = [array("d") for _ in indices]
    for line, cells in rows:
        if len(cells) != len(header):
            raise InputError(
                f"Line {line} of {path} has {len(cells)} cells, but the header has {len(header)}."
                " Separate cells with commas, and write decimals with a point."
            )
        for index, values in zip(indices, columns, strict=True):
            if not math.isfinite(value := _number(cells[index])):
                raise InputError(
                    f"Line {line} of {path} has {cells[index]!r:.40} in column {header[index]!r},"
                    " which is not a finite number. Correct or remove that line, or choose another"
                    " column."
                )
            values.append(value)
    if not columns[0]:
        raise InputError(f"{path} has a header but no values.")
    return [Column(header[i], np.asarray(v)) for i, v in zip(indices, columns, strict=True)]


def _rows(path: str | PathLike[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, strict=True)
            yield from ((reader.line_num, cells) for cells in reader if cells)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {path} is not valid CSV: {error}.") from None


def _find(header: list[str], name: str | None, path: str | PathLike[str]) -> int:
    if not header:
        raise InputError(f"{path} is empty.")
    listed = ", ".join(f"{cell!r:.60}" for cell in header)
    if name is None:
        if len(header) > 1:
            raise InputError(f"{path} has the columns {listed}. Choose one with --column.")
        if math.isfinite(_number(header[0])):
            raise InputError(f"{path} starts with the number {header[0]}. Add a header line.")
        return 0
    if name not in header:
        raise InputError(f"{path} has no column {name!r}. Its columns are {listed}.")
    if header.count(name) > 1:
        raise InputError(f"{path} has {header.count(name)} columns named {name!r}. Rename them.")
    return header.index(name)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
