"""The rows of a user's table as a domain: an array, a frame in memory, or either on Dask."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers
from symme.errors import InputError
from symme.problem.arguments import as_array
from symme.problem.columns import (
    Vocabulary,
    is_ordinary,
    labels_of,
    listed,
    read_labels,
    read_numbers,
)
from symme.problem.rows import Block, Column, Rows, Selection, Summary, scattered
from symme.problem.samples import is_dask

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

_MEAN_ROUNDINGS = 64
"""How many roundings of a column's values a mean that users computed from it may be off by."""

_SIZE_SAMPLE = 1000


class Source:
    """A table as it was given, whose columns are read when formulas name them."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            keys = list(data)
        elif hasattr(data, "collect_schema") and hasattr(data, "collect"):
            raise InputError("The table is a lazy polars frame. Call its collect() first.")
        elif hasattr(data, "columns"):  # Arrow's `columns` holds the values
            keys = list(data.column_names if hasattr(data, "column_names") else data.columns)
        else:
            data = data if is_dask(data) or np.ma.isMA(data) else _as_array(data)
            keys = list(getattr(data.dtype, "names", None) or ())
        self.is_matrix = not keys and hasattr(data, "dtype")
        if self.is_matrix:
            data = data.to_dask_array() if hasattr(data, "to_dask_array") else data
            if data.ndim not in (1, 2):
                raise InputError(f"A table has rows and columns; this has the shape {data.shape}.")
            data = data[:, None] if data.ndim == 1 else data
            keys = list(range(data.shape[1]))
        if not keys:
            raise InputError("The table has no columns.")
        self.data, self.keys = data, keys
        self.headings = list(map(heading_of, keys))

    def column(self, heading: str) -> Any:
        key = self.keys[self.headings.index(heading)]
        return self.data[:, key] if self.is_matrix else self.data[key]

    def table(self, texts: Iterable[str]) -> "Table":
        """The domain that has the columns and labels of these formulas."""
        vocabulary = Vocabulary(self.headings)
        spellings = {text: vocabulary.rewrite(text) for text in texts}
        if both := vocabulary.numeric & vocabulary.labels.keys():
            raise InputError(f"The column {both.pop()!r:.60} is used both as text and as numbers.")
        table = (LazyTable if is_dask(self.data) else Table)(self, vocabulary, spellings)
        if not table.count:
            raise InputError("The table has no rows.")
        table.epsilon  # noqa: B018  # reading the columns refuses any that is unfit
        return table


def heading_of(key: Any) -> str:
    """The columns of an array, and any others that go by number, are x0, x1, …"""
    return f"x{key}" if isinstance(key, int | np.integer) else str(key)


def _as_array(data: Any) -> Any:
    try:
        return as_array(data)
    except ValueError:
        raise InputError("The table's rows must all have the same length.") from None


class Table(Rows):
    """The columns of a table that some formulas use. Arrays of numbers are not copied."""

    def __init__(
        self, source: Source, vocabulary: Vocabulary, spellings: dict[str, str], offset: int = 0
    ) -> None:
        self.source, self.vocabulary, self.spellings = source, vocabulary, spellings
        self._offset = offset

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.vocabulary.variables.values())

    @functools.cached_property
    def count(self) -> int:
        if not isinstance(self.source.data, Mapping):
            return len(self.source.data)
        columns = self.source.data.values()
        lengths = {len(column) if hasattr(column, "__len__") else -1 for column in columns}
        if len(lengths) > 1 or -1 in lengths:
            raise InputError("The table's columns must be sequences of the same length.")
        return lengths.pop()

    @functools.cached_property
    def columns(self) -> Sequence[Column]:
        source, labels = self.source, self.vocabulary.labels
        if self._matrix is not None:
            return list(self._matrix.T)
        return [
            read_labels(source.column(heading), heading, labels[heading], self._offset)
            if heading in labels
            else read_numbers(source.column(heading), heading, self._offset)
            for heading in self.vocabulary.variables
        ]

    @functools.cached_property
    def epsilon(self) -> float:  # type: ignore[override]
        kinds = (column.dtype for column in self._first_columns() if column.dtype.kind == "f")
        return max([EPSILON, *(float(np.finfo(kind).eps) for kind in set(kinds))])

    def require_labels(self) -> None:
        """Refuse a label that no row has, since it is most likely misspelt."""
        for heading, labels in self.vocabulary.labels.items():
            if absent := set(range(len(labels))) - self._codes(heading):
                raise InputError(
                    f"No row has the label {labels[min(absent)]!r:.60} in the column"
                    f" {heading!r:.60}, whose labels are {listed(self._labels(heading))}."
                )

    def tabulator(self, formulas: "Expressions") -> Callable[[Selection], Floats]:
        matrix = self._matrix
        if matrix is None or formulas != self.symbols:
            return super().tabulator(formulas)
        return lambda rows: np.asarray(matrix[rows], np.float64).T

    def formulas(self, texts: Iterable[str]) -> "Expressions":
        """Those of the texts that this table was made for, in SymPy."""
        from symme.problem.formulas import read_formula

        return tuple(read_formula(self.spellings[text], self.variables) for text in texts)

    def spelled(self, key: Any) -> Any:
        return self.spellings.get(key, key)

    def slack(self, formulas: "Expressions") -> Floats:
        rows = scattered(self.count, _SIZE_SAMPLE).astype(np.float64)
        sizes = abs(np.nan_to_num(self.float_table(formulas, rows), posinf=0, neginf=0))
        # A long sum in floats gathers rounding as the root of its length.
        return (_MEAN_ROUNDINGS * self.epsilon + EPSILON * self.count**0.5) * sizes.mean(axis=1)

    def place(self, position: float) -> str:
        return f"row {int(position)} (counting from 0)"

    def __str__(self) -> str:
        return f"{self.count:,} row" + "s" * (self.count > 1)

    @functools.cached_property
    def _matrix(self) -> Column | None:
        """The user's array, if all its columns are used in order, and all hold plain numbers."""
        source, data = self.source, self.source.data
        whole = source.is_matrix and list(self.vocabulary.variables) == source.headings
        if not whole or self.vocabulary.labels or np.ma.isMA(data) or data.dtype.kind not in "biuf":
            return None
        return data if data.dtype.kind != "f" or is_ordinary(data) else None

    def _first_columns(self) -> Sequence[Column]:
        return self.columns

    def _codes(self, heading: str) -> set[int]:
        codes = self.columns[list(self.vocabulary.variables).index(heading)]
        return set(np.flatnonzero(np.bincount(codes + 1)[1:]).tolist())

    def _labels(self, heading: str) -> list[str]:
        return labels_of(self.source.column(heading), heading)


class LazyTable(Table):
    """A Dask frame or array. Each partition is a `Table` inside a task, and none is kept."""

    @functools.cached_property
    def count(self) -> int:
        return self._starts[-1]

    @functools.cached_property
    def columns(self) -> Sequence[Column]:
        """All the rows at once, which only a reference or the finite route asks for."""
        parts = self._over_parts(lambda part, _: part.columns)
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

    def tabulator(self, formulas: "Expressions") -> Callable[[Selection], Floats]:
        def tabulate(selection: Selection) -> Floats:
            rows = self.order[selection] if isinstance(selection, slice) else selection
            homes = np.searchsorted(self._starts, rows, side="right") - 1
            own = {i: rows[homes == i] - self._starts[i] for i in np.unique(homes).tolist()}
            table = np.empty((len(formulas), len(rows)))
            pieces = self._over_parts(lambda part, rows: part.tabulator(formulas)(rows), own)
            for i, piece in zip(own, pieces, strict=True):
                table[:, homes == i] = piece
            return table

        return tabulate

    def reduce(
        self,
        formulas: "Expressions",
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
        logs: Floats | None = None,
        offset: int = 0,
    ) -> Summary | None:
        def reduce_part(part: Table, own: Floats | None) -> Summary | None:
            return part.reduce(formulas, summarise, merge, own, part._offset)

        ranges = enumerate(itertools.pairwise(self._starts))
        own = {i: None if logs is None else logs[a:b] for i, (a, b) in ranges if a < b}
        found = [each for each in self._over_parts(reduce_part, own) if each is not None]
        return functools.reduce(merge, found) if found else None

    def _first_columns(self) -> Sequence[Column]:
        first = int(np.searchsorted(self._starts, 0, side="right")) - 1
        return self._over_parts(lambda part, _: [c[:0] for c in part.columns], {first: None})[0]

    def _codes(self, heading: str) -> set[int]:
        return functools.reduce(
            operator.or_, self._over_parts(lambda part, _: part._codes(heading))
        )

    def _labels(self, heading: str) -> list[str]:
        return sorted(set().union(*self._over_parts(lambda part, _: part._labels(heading))))

    @functools.cached_property
    def _parts(self) -> list[Any]:
        # No columns are chosen first: Dask would then partition each choice differently.
        data = self.source.data
        return list(
            np.ravel((data.rechunk({1: -1}) if self.source.is_matrix else data).to_delayed())
        )

    @functools.cached_property
    def _starts(self) -> list[int]:
        import dask

        return [0, *itertools.accumulate(dask.compute(*map(dask.delayed(len), self._parts)))]

    def _over_parts(
        self, function: Callable[[Table, Any], Any], arguments: dict[int, Any] | None = None
    ) -> Sequence[Any]:
        """The function of each chosen partition and its argument. By default, of all with rows."""
        import dask

        if arguments is None:
            arguments = dict.fromkeys(np.flatnonzero(np.diff(self._starts)).tolist())
        task = dask.delayed(functools.partial(_on_part, function, self.vocabulary))
        calls = [task(self._parts[i], self._starts[i], own) for i, own in arguments.items()]
        return dask.compute(*calls)


def _on_part(
    function: Callable[[Table, Integers], Any],
    vocabulary: Vocabulary,
    data: Any,
    offset: int,
    argument: Any,
) -> Any:
    return function(Table(Source(data), vocabulary, {}, offset), argument)
