"""A prior with a weight for each of very many rows, which is held in floats."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.numbers import ZERO, Floats, Objects, exact_array
from symme.errors import InputError
from symme.problem.arguments import as_entries, read_floats
from symme.problem.priors import Prior
from symme.problem.rows import Rows
from symme.problem.samples import is_dask
from symme.problem.table import Source
from symme.storage.fields import Field, checked, floats, record


@dataclass(frozen=True, eq=False)
class RowWeights(Prior, kind="row_weights"):
    noun = "weights as the prior"

    log_weights: Floats
    faces: tuple[Floats, ...] = ()
    """Combinations of 1 and the constraints. The targets leave weight only where all vanish."""
    given: Floats | None = None
    """The user's weights, if there were any."""

    @functools.cached_property
    def weights(self) -> Objects:  # type: ignore[override]
        if self.given is None:
            return exact_array(np.exp(self.log_weights))
        exact = exact_array(self.given)
        return np.where(self.log_weights > -np.inf, exact / exact.sum(), ZERO)

    @property
    def stated(self) -> Floats | None:
        """The logarithms before any face was found; None if no prior was given."""
        return None if self.given is None else _log_shares(self.given)

    def logs(self, x: Floats) -> Floats:
        return self.log_weights[x.astype(np.int64)]

    @classmethod
    def _record(cls) -> Field:
        logs = checked(floats(1, finite=False), lambda logs: np.isfinite(logs.max()), "logarithms")
        return record(cls, log_weights=logs)


def state_logs(domain: Rows, prior: Prior | None) -> Floats | None:
    """The prior's logarithm in every row."""
    if prior is None:
        return None
    return prior.log_weights if isinstance(prior, RowWeights) else prior.logs(domain.values)


def read_row_weights(prior: Any, source: Source, count: int) -> RowWeights | None:
    """Base weights, scaled to sum to 1: one for each row, or a column or formula."""
    if prior is None:
        return None
    if isinstance(prior, str):
        table = source.table([prior])
        table.require_labels()
        weights = table.gather(table.formulas([prior]), lambda block: block.table[0].copy())
    else:
        prior = prior.compute() if is_dask(prior) else prior
        if hasattr(prior, "iloc") and hasattr(source.data, "iloc") and not is_dask(source.data):
            _require_same_order(prior.index, source.data.index)
        weights = read_floats(as_entries(prior))
    if weights.shape != (count,):
        raise InputError(
            f"The prior needs a weight for each of {count:,} rows, not the shape {weights.shape}."
        )
    if not (weights.min() >= 0 and weights.max() < np.inf):
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise InputError(
            f"The prior is {weights[row]} in row {row} (counting from 0). It must be a finite"
            " number from 0 up."
        )
    if not weights.any():
        raise InputError("The prior is 0 in every row.")
    return RowWeights(_log_shares(weights), given=weights.copy())


def _log_shares(weights: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.log(shares := weights / weights.max()) - np.log(shares.sum())


def _require_same_order(own: Any, rows: Any) -> None:
    """Weights are matched by position, which must not contradict pandas' labels."""
    if len(own) == len(rows) and not own.equals(rows) and own.isin(rows).all():
        raise InputError(
            "The prior has the table's index in another order. Pass prior.loc[table.index], or"
            " prior.to_numpy() to match them by position."
        )
