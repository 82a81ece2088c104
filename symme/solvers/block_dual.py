"""The dual on many rows, as sums over blocks that stay in the processor's cache."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from symme._core.numbers import EPSILON, Floats
from symme.problem.rows import Block, Selection

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions

Reducer: TypeAlias = Callable[[Callable[[Block], Any], Callable[[Any, Any], Any]], Any]
"""Takes a function that summarises a block and one that merges two summaries, as `Rows.reduce`."""

_OFF_CENTRE = 16
"""Columns whose means are within this many spreads of 0 lose too few digits to repay centring."""

_WILD_EXPONENT = 200
"""Columns on a scale past this power of 2 are scaled before their products can overflow."""

_SAME_HESSIAN, _MAX_REUSES = 0.01, 3
"""The Hessian is kept while the weights stay within this r.m.s. share of those that gave it. That
is blind to a few outlying rows, so it is kept for only so many passes."""

_WELL_CONDITIONED, _SINGLE_EXPONENT = 1e-3, 20
"""A Hessian only steers, so it is summed in single precision if its least variance is over this
share of its greatest second moment, and the scales are within this power of 2."""


class Standard(NamedTuple):
    """The solver's columns are (g - centre) / scale. Each scale is a power of 2."""

    centres: Floats
    scales: Floats

    @classmethod
    def near(cls, centres: Floats, spreads: Floats) -> Self:
        off_centre = (abs(centres) > _OFF_CENTRE * spreads).any()
        return cls(centres * off_centre, np.ldexp(1.0, np.frexp(spreads)[1]))

    def rounding(self, formulas: "Expressions") -> Floats:
        """The error of each of the solver's columns. A variable's own values have none."""
        computed = np.array([not formula.is_Symbol for formula in formulas])
        return EPSILON * (1 + computed * abs(self.centres) / self.scales)


class _Sums(NamedTuple):
    """Over some rows, the sums of w, w·g and w·g·gᵀ, for w = exp(log q - λ·g - peak)."""

    peak: float
    mass: float
    first: Floats
    second: Floats | None
    exponents: list[tuple[Selection, Floats]]


class FinalPass(NamedTuple):
    log_sum: float
    means: Floats
    exponents: Floats
    """λ·g in every row; inf where the prior is zero."""
    least: float


@dataclass(eq=False)
class BlockDual:
    """The dual in the solver's columns, in the form that Newton's driver calls."""

    reduce: Reducer
    standard: Standard
    targets: Floats
    noise: Floats | None
    reuses_hessian: bool = False
    """A Hessian costs several gradients, so on many rows it is worth keeping."""
    single: bool = False
    """Whether to try single precision for the next Hessian, which halves its cost."""
    covariance: Floats = field(init=False)
    _covariance_at: Floats | None = None
    _reuses: int = 0

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        log_sum, means, _ = self._pass(multipliers, keep=False)
        gradient[:], hessian[:] = self.targets - means, self.covariance
        if self.noise is None:
            return log_sum + float(multipliers @ self.targets)
        shift = self.noise @ multipliers
        gradient += shift
        hessian += self.noise
        return log_sum + float(multipliers @ (self.targets + shift / 2))

    def final_pass(self, multipliers: Floats, count: int) -> FinalPass:
        log_sum, means, pieces = self._pass(multipliers, keep=True)
        exponents = np.full(count, np.inf)
        for rows, values in pieces:
            exponents[rows] = values
        return FinalPass(log_sum, means, exponents, exponents.min())

    def _pass(
        self, multipliers: Floats, keep: bool
    ) -> tuple[float, Floats, list[tuple[Selection, Floats]]]:
        centres, scales = self.standard
        wild = abs(np.log2(scales)).max() > _WILD_EXPONENT
        late = np.ones(len(scales)) if wild else 1 / scales
        summarise = functools.partial(
            _sums,
            slopes=multipliers * late,
            centres=centres[:, None] if centres.any() else None,
            scales=scales[:, None] if wild else None,
            second=None
            if self._is_near(multipliers)
            else np.float32
            if self.single
            else np.float64,
            keep=keep,
        )
        total = self.reduce(summarise, _merged)
        means = total.first / total.mass * late
        if total.second is not None:
            second = total.second / total.mass * late * late[:, None]
            self.covariance = second - np.outer(means, means)
            if self.single and not self.suits_single(second):
                self.single = False
                return self._pass(multipliers, keep)
            self._covariance_at, self._reuses = multipliers.copy(), 0
        else:
            self._reuses += 1
        return total.peak + np.log(total.mass), means, total.exponents

    def suits_single(self, second: Floats | None = None) -> bool:
        """Whether the last covariance, from these second moments, loses little in single floats."""
        size = np.diag(self.covariance if second is None else second).max()
        if abs(np.log2(self.standard.scales)).max() > _SINGLE_EXPONENT or not size < np.inf:
            return False
        return bool(np.linalg.eigvalsh(self.covariance)[0] > _WELL_CONDITIONED * size)

    def _is_near(self, multipliers: Floats) -> bool:
        if not self.reuses_hessian or self._covariance_at is None or self._reuses >= _MAX_REUSES:
            return False
        change = multipliers - self._covariance_at
        # The second test covers a direction that has almost no variance yet.
        return (
            0 <= float(change @ self.covariance @ change) < _SAME_HESSIAN**2
            and abs(change).max() < 1
        )


def _sums(
    block: Block,
    slopes: Floats,
    centres: Floats | None,
    scales: Floats | None,
    second: type[np.floating] | None,
    keep: bool,
) -> _Sums:
    table = block.table if centres is None else block.table - centres
    table = table if scales is None else table / scales
    exponents = slopes @ table
    weights = -exponents if block.logs is None else block.logs - exponents
    peak = weights.max()
    weights -= peak
    np.exp(weights, out=weights)
    products = None
    if second is not None:
        weighted = table.astype(second)
        weighted *= np.sqrt(weights).astype(second)
        products = (weighted @ weighted.T).astype(np.float64, copy=False)
    kept = [(block.rows, exponents)] if keep else []
    return _Sums(peak, weights.sum(), table @ weights, products, kept)


def _merged(a: _Sums, b: _Sums) -> _Sums:
    peak = max(a.peak, b.peak)
    p, q = math.exp(a.peak - peak), math.exp(b.peak - peak)
    second = None if a.second is None or b.second is None else p * a.second + q * b.second
    first = p * a.first + q * b.first
    return _Sums(peak, p * a.mass + q * b.mass, first, second, a.exponents + b.exponents)
