"""What every batch has: for each row, a result or the reason that there is none."""

import abc
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from symme._core.numbers import Floats, Integers, Mask, quietly
from symme.batch.statuses import NAMES, OK
from symme.errors import SymmeError
from symme.problem.quantity import Quantity, QuantityLike, expectation
from symme.results import Savable

Row = TypeVar("Row")

_BLOCK = 2048
"""The rows in one task for a thread."""

_SHOWN_REASONS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes(Savable, abc.ABC, Generic[Row]):
    """Each array among the fields has an entry for each row, and each dict is keyed by row."""

    rows: Floats
    others: dict[int, Row]
    """The result of every solved row that no array describes."""
    codes: Integers
    """Each row's status."""
    threads: int | None

    def followed_by(self, later: Sequence[Self]) -> Self:
        """These rows, and then those of other batches of the same problem."""
        parts = [self, *later]
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        joined: dict[str, Any] = {"threads": None}
        for name in (field.name for field in fields(self)):
            values = [getattr(part, name) for part in parts]
            if isinstance(values[0], np.ndarray):
                joined[name] = np.concatenate(values)
            elif isinstance(values[0], dict):
                pairs = zip(starts, values, strict=False)
                joined[name] = {start + i: v for start, each in pairs for i, v in each.items()}
        return replace(self, **joined)

    @property
    def ok(self) -> Mask:
        """Whether each row was solved."""
        return self.codes == OK

    @property
    def reasons(self) -> Mapping[int, str]:
        """The message of each row that failed, by its number."""
        return Reasons(self)

    @property
    def status(self) -> NDArray[np.object_]:
        """For each row: ok, bad input, infeasible, no maximum, imprecise or not converged."""
        return np.array(NAMES, dtype=object)[self.codes]

    @property
    def negative(self) -> Mask:
        """Whether each row goes below zero, as only an approximation can."""
        return np.zeros(len(self), dtype=bool)

    @functools.cached_property
    @quietly
    def multipliers(self) -> Floats:
        """λ0 … λk for each row, of shape (n, k + 1)."""
        found = self._or_singly(self._quick_multipliers(), operator.attrgetter("multipliers"))
        found.flags.writeable = False
        return found

    @quietly
    def jacobian(self, func: "QuantityLike | None" = None) -> Floats:
        """Each row's `jacobian`: of shape (n, k) for a mean, and (n, k + 1, k) for λ."""
        if func is None:
            return self._or_singly(self._quick_jacobian(None), operator.methodcaller("jacobian"))

        def of_mean(part: Quantity) -> Floats:
            single = operator.methodcaller("jacobian", part.argument)
            return self._or_singly(self._quick_jacobian(part), single)

        return expectation(func, of_mean, self._variables)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        i = range(len(self))[operator.index(index)]
        return self.others[i] if i in self.others else self._single(i)

    def __iter__(self) -> Iterator[Row | None]:
        """Each row's density; None for a row that failed."""
        return (self[i] if ok else None for i, ok in enumerate(self.ok))

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} rows of {self._subject}: {len(self.reasons):,} failed>"

    @abc.abstractmethod
    def _single(self, i: int) -> Row:
        """Row i, which is not among `others`; or its error."""

    @property
    @abc.abstractmethod
    def _size(self) -> int:
        """The number of constraints besides the mass."""

    @property
    def _subject(self) -> str:
        return f"{self._size} constraint{'s' * (self._size != 1)}"

    @property
    def _variables(self) -> tuple[str, ...]:
        return ("x",)

    # A subclass computes what it can for many rows at once, and leaves NaN for the others.

    def _quick_multipliers(self) -> Floats:
        return self._unknown(self._size + 1)

    def _quick_jacobian(self, quantity: Quantity | None) -> Floats:
        return self._unknown(*([] if quantity else [self._size + 1]), self._size)

    def _unknown(self, *shape: int) -> Floats:
        return np.full((len(self), *shape), np.nan)

    def _or_singly(
        self, values: Floats, single: Callable[[Row], Any], valid: Mask | None = None
    ) -> Floats:
        """Fill in, one at a time, the valid rows (by default, the solved ones) that have NaN."""
        missing = np.isnan(values).any(axis=tuple(range(1, values.ndim)))
        for i in np.flatnonzero(missing & (self.ok if valid is None else valid)).tolist():
            values[i] = np.real(single(self[i]))
        return values


@dataclass(frozen=True, eq=False)
class Reasons(Mapping[int, str]):
    """Why rows failed. Each message is worked out when it is read."""

    batch: Outcomes[Any]

    def __getitem__(self, row: int) -> str:
        if row in self:
            try:
                self.batch[row]
            except SymmeError as error:
                return str(error)
        raise KeyError(row)

    def __contains__(self, row: object) -> bool:
        if not isinstance(row, int | np.integer):
            return False
        return bool(0 <= row < len(self.batch) and self.batch.codes[row] != OK)

    def __iter__(self) -> Iterator[int]:
        return iter(np.flatnonzero(~self.batch.ok).tolist())

    def __len__(self) -> int:
        return int(np.count_nonzero(~self.batch.ok))

    def __repr__(self) -> str:
        shown = [f"{row}: {self[row]!r}" for row in itertools.islice(self, _SHOWN_REASONS)]
        if len(self) > _SHOWN_REASONS:
            shown.append("…")
        return "{" + ", ".join(shown) + "}"


def blocks(count: int, size: int = _BLOCK) -> list[slice]:
    """Slices of at most this size that cover `count` rows."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
