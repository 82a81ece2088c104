"""Reading the arguments of `solve_many`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.arguments import is_sequence
from symme.problem.constraints import Powers, key_name, read_mapping
from symme.problem.domains import REAL_LINE, Domain, Interval, read_interval
from symme.problem.limits import MAX_ORDER
from symme.problem.priors import read_prior
from symme.problem.quantity import formula_parts, is_formula
from symme.problem.samples import is_dask, read_array
from symme.problem.statement import state


@dataclass(frozen=True)
class Statement:
    """What all the rows of a batch share."""

    keys: tuple[Any, ...] | None
    """The constraint of each column; None if a row is 1, E[x], E[x**2], …"""
    domain: Domain | None
    """None if each row has an interval of its own."""
    prior: Any
    is_power_moments: bool
    """Whether the problem is E[x], …, E[x**k] on an interval, with no prior."""

    @property
    def variables(self) -> tuple[str, ...]:
        return ("x",) if self.domain is None else self.domain.variables

    @property
    def mass_column(self) -> int | None:
        names = list(map(key_name, self.keys or ()))
        return names.index("1") if "1" in names else None

    def size(self, columns: int) -> int:
        """The number of constraints besides the mass, if rows can have this many columns."""
        if self.keys is None and not 2 <= columns <= MAX_ORDER + 1:
            raise InputError(
                f"The rows must have shape (n, k + 1) with k from 1 to {MAX_ORDER}, not {columns}"
                " columns."
            )
        if self.keys is not None and columns != len(self.keys):
            raise InputError(
                f"There are {len(self.keys)} constraints, but the rows have {columns} columns. Give"
                ' one value for each, and no leading 1 unless "1" is among the constraints.'
            )
        return columns - (self.keys is None or self.mass_column is not None)

    def columns_of(self, rows: Any) -> Any:
        """A frame's columns by name, if it has one for each constraint; otherwise the rows."""
        names, labels = list(map(key_name, self.keys or ())), getattr(rows, "columns", ())
        labelled = {label for label in labels if isinstance(label, str)}
        return rows[names] if names and labelled >= set(names) else rows


def read_statement(constraints: Any, support: Any, points: Any, prior: Any) -> Statement:
    """Whatever is wrong for every row is an error here, and not a status."""
    keys = None if constraints is None else _read_keys(constraints)
    # Values that are free on the whole line can contradict nothing.
    free = {key: 1 if key_name(key) == "1" else (-math.inf, math.inf) for key in keys or ()}
    if points is None and not is_one_support(support):
        stated, domain = read_mapping(free, ("x",)).functions, None
        if is_formula(prior):
            formula_parts(prior)
        else:
            read_prior(prior, REAL_LINE)
    else:
        problem = state(free, support, points, prior)
        stated, domain, prior = problem.constraints.stated, problem.domain, problem.prior
        if keys is None and len(domain.variables) > 1:
            raise InputError("In several variables, give constraints=: a formula for each column.")
    on_interval = domain is None or isinstance(domain, Interval)
    is_powers = keys is None or (isinstance(stated, Powers) and len(stated) > 0)
    return Statement(keys, domain, prior, is_powers and on_interval and prior is None)


def _read_keys(constraints: Any) -> tuple[Any, ...]:
    if isinstance(constraints, str | Mapping | set) or not np.iterable(constraints):
        raise InputError(
            "constraints is a list with a formula for each column, such as ['x', 'log(x)'];"
            f" not {constraints!r:.60}."
        )
    names = list(map(key_name, keys := tuple(constraints)))
    if not names or len(set(names)) < len(names):
        raise InputError("Give at least one constraint, and each only once.")
    return keys


def is_one_support(support: object) -> bool:
    nested = isinstance(support, list | tuple) and any(map(is_sequence, support[:2]))
    return not nested and not is_dask(support) and len(getattr(support, "shape", ())) < 2


def read_ends(support: object, count: int) -> Floats:
    """The lower and upper bound of each row."""
    ends = np.empty((count, 2))
    if is_one_support(support):
        ends[:, 0], ends[:, 1] = read_interval(support).floats()
        return ends
    given = read_array(support, "The supports")
    if given.shape != ends.shape:
        raise InputError(
            f"For {count} rows, give one support or an array of shape ({count}, 2), not"
            f" {given.shape}. Two columns of bounds join as np.column_stack([lower, upper])."
        )
    ends[:] = given
    return ends


def read_rows(rows: object) -> Floats:
    given = read_array(rows, "The rows")
    if given.ndim != 2:
        raise InputError(f"The rows must have shape (n, values), not {given.shape}.")
    short = given.dtype.kind == "f" and given.dtype.itemsize < 8
    kind = coarsest_float(rows) or (given.dtype.name if short else "float64")
    with np.errstate(over="ignore"):
        return np.array(given, dtype=kind, order="C")


def coarsest_float(table: object) -> str | None:
    """The narrowest float among a table's columns, which making one array of them would hide."""
    kinds = {str(kind).lower().removesuffix("[pyarrow]") for kind in getattr(table, "dtypes", ())}
    return min(kinds & {"float16", "float32"}, default=None)
