"""A reference on the rows of a table, or on the states of several discrete variables."""

import functools
from dataclasses import dataclass

import mpmath
import numpy as np
from mpmath import mpf

from symme._core.numbers import Exact, Objects, context, to_mp
from symme.errors import InputError
from symme.problem.limits import MAX_DIGITS
from symme.references.arithmetic import exp, precision, to_mpmath
from symme.references.base import exclusive, public
from symme.references.polished import STATES, Polished
from symme.results import Savable
from symme.storage.fields import EXACT, TEXT, Field, exacts, listed, need_shape, record, whole


@dataclass(frozen=True, eq=False, repr=False)
class RowsReference(Savable, kind="rows_reference"):
    """The multipliers and the weights to many digits, as mpmath numbers. It is saved without rows.

    A float in a column stands for its shortest decimal.
    """

    names: tuple[str, ...]
    exact_multipliers: Objects
    digits: int
    working: int
    """The digits that arithmetic on the multipliers needs."""
    exact_residual: Exact
    polished: Polished | None = None

    @classmethod
    def of(cls, found: Polished) -> "RowsReference":
        names = found.problem.names
        return cls(names, found.multipliers, found.digits, found.working, found.residual, found)

    @property
    def multipliers(self) -> tuple[mpf, ...]:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        return tuple(public(to_mp(each, context(self.working))) for each in self.exact_multipliers)

    @property
    def residual(self) -> mpf:
        """The greatest relative residual."""
        return public(to_mp(self.exact_residual, context(self.working)))

    @functools.cached_property
    def weights(self) -> Objects:
        """The weight of each row, or of each state in the order of `itertools.product`."""
        if self.polished is None:
            raise InputError("A reference is saved without its rows, so it has no weights.")
        return _weights(self.polished)

    def __repr__(self) -> str:
        pairs = zip(("1", *self.names), self.multipliers, strict=True)
        rows = (f"  {name}: {mpmath.nstr(value, self.digits)}" for name, value in pairs)
        return "\n".join([f"<{type(self).__name__} with multipliers", *rows]) + ">"

    @classmethod
    def _record(cls) -> Field:
        def build(
            names: tuple[str, ...], multipliers: Objects, digits: int, working: int, residual: Exact
        ) -> RowsReference:
            need_shape("multipliers", multipliers, len(names) + 1)
            return cls(names, multipliers, digits, working, residual)

        return record(
            build,
            names=listed(TEXT),
            multipliers=(exacts(1), "exact_multipliers"),
            digits=whole(1, MAX_DIGITS),
            working=whole(1, 20 * MAX_DIGITS),
            residual=(EXACT, "exact_residual"),
        )


@exclusive
def _weights(polished: Polished) -> Objects:
    mp = context(polished.working)
    with precision(polished.working):
        masses = exp(polished.logs(STATES, polished.model.positions()))
        return np.array([public(to_mpmath(mass, mp)) for mass in masses], dtype=object)
