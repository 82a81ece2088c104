"""What is asked of a table: its form, the columns to read, and the type of the answer."""

import functools
import mmap
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symme.cli.tables.numbers import EXACT_LIMIT, is_code, missing_codes, parse_number
from symme.errors import InputError

Floats = NDArray[np.float64]
Contents = bytes | mmap.mmap
"""A file's bytes. A long file is mapped into memory."""

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"})
_NO_GROUP = frozenset({"", "NaN", "nan", "-nan", "NAN"})
"""NA may be North America, and Nan is a province, so those stay labels."""
_MAX_LISTED_NAMES = 40
"""How many columns or sheets a message names."""


@dataclass(frozen=True)
class Form:
    """What the user says of a file. Each field is the flag of its name; rows count from 1."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    """The row that names the columns; 0 if none does."""
    first_row: int | None = None
    last_row: int | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError("--delimiter takes one character, or the word tab or space.")
        header = self.header or 0
        first = header + 1 if self.first_row is None else self.first_row
        last = first if self.last_row is None else self.last_row
        if not 0 <= header < first <= last:
            raise InputError(
                "Rows count from 1, and --header, --first-row and --last-row come in that order."
            )

    def is_missing(self, cell: str) -> bool:
        """Whether a cell stands for no value."""
        return cell.lower() in MISSING or cell in self.missing


@dataclass(frozen=True, eq=False)
class Groups:
    name: str
    labels: list[str]
    codes: NDArray[np.integer]
    """The index of each row's label; -1 if it has none."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Columns as read, with NaN for an empty cell: those asked for, then any weights."""

    names: list[str]
    columns: list[Floats]
    groups: Groups | None = None
    ignored: Sequence[int] = ()
    rounded: Sequence[str] = ()
    """The names of the columns that had an integer which no float equals."""

    @functools.cached_property
    def complete(self) -> NDArray[np.bool_]:
        """Whether each row has every cell."""
        present = [np.isfinite(column) for column in self.columns]
        if self.groups is not None:
            present.append(self.groups.codes >= 0)
        return functools.reduce(np.logical_and, present)


@dataclass(frozen=True)
class Request:
    columns: Sequence[str]
    weights: str | None
    by: str | None
    several: bool
    by_place: bool = False
    """Whether `columns` are numbers from 1, even if some heading is a number too."""

    @property
    def names(self) -> list[str]:
        columns = () if self.by_place else self.columns
        return [name for name in (*columns, self.weights, self.by) if name is not None]

    def locate(
        self, names: Sequence[str], numeric: Sequence[int], name: str
    ) -> tuple[list[int], int | None]:
        """The indices of the columns of numbers, with the weights last; and that of the groups."""
        if self.by_place:
            return [int(place) - 1 for place in self.columns], None
        weights, by = (
            None if each is None else find_column(names, each, name)
            for each in (self.weights, self.by)
        )
        chosen = list(dict.fromkeys(find_column(names, each, name) for each in self.columns))
        if not chosen:
            # Among named columns, one without a name is an index that pandas or R wrote.
            left = [i for i in range(len(names)) if names[i] or (i in numeric and not any(names))]
            left = [i for i in left if i not in (weights, by)]
            chosen = [i for i in left if i in numeric] if self.several else left
            chosen = chosen or left
            if not chosen or (len(chosen) > 1 and not self.several):
                raise InputError(f"{name} has the columns {listed(names)}. Choose with --column.")
        return chosen + ([] if weights is None else [weights]), by


def tidy_groups(name: str, labels: list[str], codes: np.ndarray, form: Form) -> Groups:
    """Join labels that differ by stray spaces, and drop those that stand for no group."""
    absent = {*_NO_GROUP, *form.missing, *missing_codes(form.missing)}
    kept: dict[str, int] = {}
    moves = [
        -1 if {label, parse_number(label, ".")} & absent else kept.setdefault(label, len(kept))
        for label in map(str.strip, labels)
    ]
    return Groups(name, list(kept), np.array([*moves, -1], np.int32)[codes])


def stored_cells(
    names: list[str], stored: list[np.ndarray], groups: Groups | None, form: Form
) -> Cells:
    """Cells from arrays of any type of number, each with its empty cells masked or NaN."""
    columns, rounded = [], []
    for name, array in zip(names, stored, strict=True):
        values = np.ma.getdata(array)
        absent = np.ma.getmaskarray(array) | is_code(values, form.missing)
        column = np.where(absent, np.nan, values.astype(np.float64, copy=False))
        large = values[abs(column) >= EXACT_LIMIT] if values.dtype.kind in "iu" else ()
        if any(int(value) != float(value) for value in large):
            rounded.append(name)
        columns.append(column)
    return Cells(names, columns, groups, rounded=rounded)


def key(name: str) -> str:
    """A name without regard to case, spacing, underscores or the composition of accents."""
    return " ".join(
        unicodedata.normalize("NFKC", name).casefold().lstrip("#").replace("_", " ").split()
    )


def position(name: str, width: int) -> int | None:
    """The index of the column with this number, counted from 1."""
    return int(name) - 1 if re.fullmatch("[0-9]{1,6}", name) and 0 < int(name) <= width else None


def title(names: Sequence[str], index: int) -> str:
    return names[index] or str(index + 1)


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"{title(names, i)!r:.60}" for i in range(min(len(names), _MAX_LISTED_NAMES)))
    hidden = len(names) - _MAX_LISTED_NAMES
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def find_column(names: Sequence[str], wanted: str, name: str) -> int:
    """The index of a column, found by its exact name, else by its `key`, else by its number."""
    found = [i for i, each in enumerate(names) if each == wanted]
    found = found or [i for i, each in enumerate(names) if key(each) == key(wanted)]
    if len(found) > 1:
        raise InputError(
            f"{name} has {len(found)} columns named {wanted!r}. Choose by number, as in --column"
            f" {found[0] + 1}."
        )
    if (index := found[0] if found else position(wanted, len(names))) is None:
        raise InputError(
            f"{name} has no column {wanted!r:.60}. Its columns are"
            f" {listed(names)}."
            + ("" if any(names) else " No header was found; --header ROW says where it is.")
        )
    return index
