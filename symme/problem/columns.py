"""A table's columns, and the formulas that name them.

A formula may put any name in backticks, and compare a column with a label in quotes. Both are
rewritten for the one reader of formulas: a name becomes a variable, and a label its number.
"""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symme.errors import InputError
from symme.problem.arguments import as_array
from symme.problem.domains import LARGEST_END, is_name
from symme.problem.rows import Column

_LABEL = r"""(?:'[^']*'|"[^"]*")"""
_NAME = r"(?:`[^`]*`|(?<![\w.])[^\W\d]\w*)"
_PIECE = re.compile(
    rf"(?P<column>{_NAME})\s*(?:(?P<sign>[=!]=)\s*(?P<label>{_LABEL})"
    rf"|\s(?P<negated>not\s+)?in\s*[(\[](?P<labels>\s*{_LABEL}(?:\s*,\s*{_LABEL})*)[\s,]*[)\]])"
    rf"|(?P<first>{_LABEL})\s*(?P<between>[=!]=)\s*(?P<second>{_NAME})"
    rf"|(?P<stray>{_LABEL})|(?P<name>{_NAME})(?P<call>\s*\()?"
)
_NOT_COLUMNS = frozenset({"and", "or", "not", "in", "pi", "e", "E"})
_MAX_LISTED = 20


@dataclass
class Vocabulary:
    """The columns and labels that some formulas use."""

    headings: Sequence[str]
    """The names of all the table's columns."""
    variables: dict[str, str] = field(default_factory=dict)
    """For each column in use, its name in the rewritten formulas."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """For each column of text, the labels in use. A row's value is its label's index, or -1."""
    numeric: set[str] = field(default_factory=set)

    def rewrite(self, text: str) -> str:
        """The formula in `variables`, whose columns and labels are noted."""
        if text in self.headings:
            return self._number(text)
        return _PIECE.sub(self._piece, text)

    def _piece(self, match: re.Match[str]) -> str:
        if match["stray"]:
            raise InputError(
                f"The formula {match.string!r:.80} has the label {match['stray']:.40} by itself."
                " Compare a column with it, as in region == 'north'."
            )
        if name := match["name"]:
            is_column = name.strip("`") in self.headings
            if name[0] != "`" and (match["call"] or (name in _NOT_COLUMNS and not is_column)):
                return match[0]
            return self._number(name.strip("`")) + (match["call"] or "")
        heading = (match["column"] or match["second"]).strip("`")
        variable, known = self._variable(heading), self.labels.setdefault(heading, [])
        quoted = re.findall(_LABEL, match["label"] or match["labels"] or match["first"])
        known += [label for label in dict.fromkeys(q[1:-1] for q in quoted) if label not in known]
        test = " or ".join(f"{variable} == {known.index(label[1:-1])}" for label in quoted)
        negated = match["negated"] or "!=" in (match["sign"], match["between"])
        return f"(not ({test}))" if negated else f"({test})"

    def _number(self, heading: str) -> str:
        self.numeric.add(heading)
        return self._variable(heading)

    def _variable(self, heading: str) -> str:
        if heading not in self.variables:
            if (count := self.headings.count(heading)) > 1:
                raise InputError(f"{count} columns are called {heading!r:.60}. Rename all but one.")
            if not count:
                raise InputError(
                    f"The table has no column {heading!r:.60}. Its columns are"
                    f" {listed(self.headings)}. In a formula, a label goes in quotes, and a name"
                    " with spaces in `backticks`."
                )
            name = heading if is_name(heading) else f"column_{self.headings.index(heading)}"
            while name != heading and name in self.headings:
                name += "_"
            self.variables[heading] = name
        return self.variables[heading]


def listed(names: Iterable[Any]) -> str:
    names = list(names)
    shown = ", ".join(f"{name!r:.40}" for name in names[:_MAX_LISTED])
    return shown + (f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else "")


def read_numbers(column: Any, heading: str, offset: int = 0) -> Column:
    """A column in its own type, without a copy if it is an array already."""
    values = np.ma.filled(column.astype(float), np.nan) if np.ma.isMA(column) else as_array(column)
    if values.dtype.kind == "O" and not any(isinstance(value, str | bytes) for value in values):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            values = values.astype(np.float64)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(
            f"The column {heading!r:.60} does not hold real numbers. If it holds labels, compare it"
            f' with one, as in "{label_test(heading, "north")}".'
        )
    if values.dtype.kind == "f" and not is_ordinary(values):
        row = int(np.argmin(abs(values.astype(np.float64)) <= LARGEST_END))
        if np.isnan(values[row]):
            raise _missing(heading, row + offset)
        raise InputError(
            f"The column {heading!r:.60} has {values[row]} in row {row + offset} (counting from 0)."
            f" Values must be finite and within ±{LARGEST_END}."
        )
    return values


def is_ordinary(values: Column) -> bool:
    """Whether all the floats are finite and within `LARGEST_END`."""
    if values.dtype == np.float64 and (values.flags.c_contiguous or values.flags.f_contiguous):
        flat = values.ravel("K")
        with np.errstate(all="ignore"):
            if flat @ flat <= LARGEST_END**2:
                return True
    return (
        -LARGEST_END <= float(values.min(initial=0)) <= float(values.max(initial=0)) <= LARGEST_END
    )


def read_labels(column: Any, heading: str, labels: Sequence[str], offset: int = 0) -> Column:
    """The index of each row's label among these; -1 for any other."""
    from pyarrow import compute, string

    texts = _texts(column, heading)
    if texts.null_count:
        raise _missing(heading, compute.index(texts.is_null(), True).as_py() + offset)
    import pyarrow

    codes = compute.index_in(texts, value_set=pyarrow.array(labels, string()).cast(texts.type))
    return np.asarray(codes.fill_null(-1))


def labels_of(column: Any, heading: str) -> list[str]:
    return sorted(_texts(column, heading).unique().to_pylist())


def _texts(column: Any, heading: str) -> Any:
    import pyarrow
    from pyarrow import types

    try:
        if hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc"):
            array = pyarrow.chunked_array(column)
        else:
            array = pyarrow.array(column, from_pandas=True)
        kind = array.type.value_type if types.is_dictionary(array.type) else array.type
        if "string" in str(kind) or types.is_null(kind):
            if types.is_dictionary(array.type):
                array = array.cast(
                    pyarrow.dictionary(array.type.index_type, pyarrow.large_string())
                )
            return array.cast(pyarrow.large_string())
    except pyarrow.ArrowException:
        pass
    raise InputError(
        f"The column {heading!r:.60} does not hold text alone, so it cannot be compared with a"
        " label. Write a number without quotes."
    )


def _missing(heading: str, row: int) -> InputError:
    return InputError(
        f"The column {heading!r:.60} has a missing value in row {row} (counting from 0). Drop such"
        " rows, or fill them in."
    )


def label_test(heading: str, label: str) -> str:
    """The formula whose mean is this label's share."""
    quote = '"' if "'" in label else "'"
    if quote in label:
        raise InputError(f"The label {label!r:.60} has both kinds of quote. Remove one.")
    return f"{heading if is_name(heading) else f'`{heading}`'} == {quote}{label}{quote}"
