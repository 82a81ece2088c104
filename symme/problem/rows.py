"""Finite domains of several variables, which are summed a block of rows at a time."""

import abc
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from symme._core.numbers import Context, Exact, Floats, Integers, Mask, to_mp
from symme._core.progress import advance
from symme.errors import InputError
from symme.problem.domains import LARGEST_END, FiniteDomain, shortest_decimal

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions
    from symme.quadrature.mesh import Nodes

Summary = TypeVar("Summary")
Selection: TypeAlias = slice | Integers
Column: TypeAlias = NDArray[Any]
"""Of booleans, integers or floats of any width."""

_BLOCK_ENTRIES, _LEAST_BLOCK = 1 << 16, 2048
"""A block stays in the processor's cache, but has rows enough to repay a call for each column."""

_VANISHES = 1e-9
"""A combination under this share of its terms counts as zero."""


class Block(NamedTuple):
    """Some of the rows that the prior allows."""

    rows: Selection
    table: Floats
    """Each formula (a row) in those rows. It may be the user's own memory."""
    logs: Floats | None
    """The prior's logarithm there, if there is a prior."""

    @property
    def positions(self) -> Integers:
        rows = self.rows
        return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


class Rows(FiniteDomain):
    """States of any number of variables, whose positions are 0, 1, …

    A new kind of finite domain derives from this. It gives `variables`, `columns`, its text and
    its record, and then takes every kind of constraint, prior and target.
    """

    epsilon = 0.0
    """The relative rounding of the columns' values; 0 if they are exact."""

    @property
    @abc.abstractmethod
    def columns(self) -> Sequence[Column]:
        """For each variable, its value in every state."""

    @property
    def count(self) -> int:
        return len(self.columns[0])

    @property
    def values(self) -> Floats:  # type: ignore[override]
        return np.arange(self.count, dtype=np.float64)

    @property
    def order(self) -> Integers:  # type: ignore[override]
        return np.arange(self.count)

    def tabulator(self, formulas: "Expressions") -> Callable[[Selection], Floats]:
        """The function that gives each formula (a row) in chosen rows."""
        from symme.problem.evaluation import float_rows

        columns, symbols = self.columns, self.symbols
        if (plain := self._plain(formulas)) is not None:
            return lambda rows: np.array([columns[j][rows] for j in plain], np.float64)
        quick = _with_bare_conditions(formulas)
        return lambda rows: float_rows(
            quick, symbols, [np.asarray(column[rows], np.float64) for column in columns]
        )

    def reduce(
        self,
        formulas: "Expressions",
        summarise: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary],
        logs: Floats | None = None,
        offset: int = 0,
    ) -> Summary | None:
        """The summaries of all blocks, merged in order; None if no row is allowed.

        Rows where `logs` is -inf are left out. `offset` is added to the blocks' positions.
        """
        tabulate, total = self.tabulator(formulas), None
        step = max(_BLOCK_ENTRIES // max(len(formulas), 1), _LEAST_BLOCK)
        with np.errstate(all="ignore"):
            for start in range(0, self.count, step):
                advance()
                rows = slice(start, min(start + step, self.count))
                own = None if logs is None else logs[rows]
                if own is None or own.min() > -np.inf:
                    block = Block(slice(start + offset, rows.stop + offset), tabulate(rows), own)
                elif len(kept := np.flatnonzero(own > -np.inf)):
                    block = Block(kept + start + offset, tabulate(kept + start), own[kept])
                else:
                    continue
                summary = summarise(block)
                total = summary if total is None else merge(total, summary)
        return total

    def gather(
        self,
        formulas: "Expressions",
        function: Callable[[Block], Column],
        logs: Floats | None = None,
        fill: Any = 0.0,
    ) -> Column:
        """A value for each row, from a function of blocks. Rows left out get `fill`."""
        found = np.full(self.count, fill)
        pieces = self.reduce(formulas, lambda b: [(b.rows, function(b))], operator.iadd, logs)
        for rows, values in pieces or ():
            found[rows] = values
        return found

    def float_table(self, formulas: "Expressions", positions: Floats) -> Floats:
        if not formulas:
            return np.empty((0, len(positions)))
        return self.tabulator(formulas)(positions.astype(np.int64))

    def node_table(self, formulas: "Expressions", nodes: "Nodes") -> Floats:
        return np.vstack([np.ones(len(nodes.high)), self.float_table(formulas, nodes.high)])

    def mp_function(
        self, formulas: "Expressions", mp: Context, origin: Any = None
    ) -> Callable[[Any], list[Any]]:
        from symme.problem.evaluation import mp_function

        function = mp_function(formulas, mp, None, self.symbols)
        return lambda position: function(*(to_mp(x, mp) for x in self.state(int(position))))

    def state(self, row: int) -> list[Exact]:
        """The exact value of each variable."""
        return [shortest_decimal(column[row]) for column in self.columns]

    def place(self, position: float) -> str:
        pairs = zip(self.variables, self.columns, strict=True)
        return ", ".join(f"{name} = {column[int(position)]:.6g}" for name, column in pairs)

    @property
    def symbols(self) -> "Expressions":
        return _symbols(self.variables)

    def _plain(self, formulas: "Expressions") -> list[int] | None:
        """The index of each formula among the variables, if all are variables."""
        if not all(formula.is_Symbol for formula in formulas):
            return None
        index = {name: j for j, name in enumerate(self.variables)}
        return [index[formula.name] for formula in formulas]


@functools.lru_cache(maxsize=64)
def _symbols(variables: tuple[str, ...]) -> "Expressions":
    from symme.problem.formulas import symbol

    return tuple(map(symbol, variables))


@functools.lru_cache(maxsize=64)
def _with_bare_conditions(formulas: "Expressions") -> "Expressions":
    """Each indicator as its condition, which NumPy evaluates many times faster."""
    from symme.problem.formulas import indicator

    conditions = (f.args[0].cond if f.is_Piecewise else None for f in formulas)
    pairs = zip(formulas, conditions, strict=True)
    return tuple(c if c is not None and indicator(c) == f else f for f, c in pairs)


def scattered(count: int, size: int) -> Integers:
    """About `size` of `count` positions, always the same. A stride could follow a pattern."""
    if count <= 2 * size:
        return np.arange(count)
    stride = count // size
    return np.arange(size) * stride + np.random.default_rng(0).integers(stride, size=size)


def means_of(domain: Rows, formulas: "Expressions", logs: Floats | None) -> Floats:
    """The mean of each formula under weights with these logarithms, or under equal ones."""
    if not formulas:
        return np.empty(0)
    peak = 0.0 if logs is None else logs.max()

    def sums(block: Block) -> Floats:
        weights = np.ones(block.table.shape[1]) if block.logs is None else np.exp(block.logs - peak)
        return np.append(weights.sum(), block.table @ weights)

    total = domain.reduce(formulas, sums, operator.add, logs)
    assert total is not None
    return total[1:] / total[0]


def deviations_of(
    domain: Rows, formulas: "Expressions", logs: Floats | None, means: Floats
) -> Floats:
    """The standard deviations that go with `means_of`."""
    if not formulas:
        return np.empty(0)
    peak = 0.0 if logs is None else logs.max()

    def sums(block: Block) -> tuple[float, Floats]:
        weights = np.ones(block.table.shape[1]) if block.logs is None else np.exp(block.logs - peak)
        gaps = block.table - means[:, None]
        # A square of the gaps themselves could underflow.
        sizes = np.maximum(abs(gaps).max(axis=1), np.finfo(float).tiny)
        return weights.sum(), sizes * np.sqrt((gaps / sizes[:, None]) ** 2 @ weights)

    total = domain.reduce(formulas, sums, lambda a, b: (a[0] + b[0], np.hypot(a[1], b[1])), logs)
    assert total is not None
    return total[1] / np.sqrt(total[0])


def vanishes(domain: Rows, formulas: "Expressions", weights: Floats, logs: Floats | None) -> Mask:
    """The allowed rows in which this combination of 1 and the formulas is zero."""

    def is_zero(block: Block) -> Mask:
        terms = abs(weights[0]) + abs(weights[1:]) @ abs(block.table)
        return abs(weights[0] + weights[1:] @ block.table) <= _VANISHES * terms

    return domain.gather(formulas, is_zero, logs, False)


def require_defined(formulas: "Expressions", domain: Rows, logs: Floats | None) -> None:
    """Refuse a formula that has no value in some allowed row."""
    computed = tuple(formula for formula in formulas if not formula.is_Symbol)

    def faults(block: Block) -> list[tuple[int, int]]:
        if block.table.min() >= -LARGEST_END and block.table.max() <= LARGEST_END:
            return []
        r, i = np.argwhere(~(abs(block.table) <= LARGEST_END))[0]
        return [(r, block.positions[i])]

    if computed and (found := domain.reduce(computed, faults, operator.iadd, logs)):
        r, row = found[0]
        raise InputError(
            f"{computed[r]} is not a finite real number within ±{LARGEST_END} at"
            f" {domain.place(row)}. Change the formula, or give the prior a weight of 0 there."
        )
