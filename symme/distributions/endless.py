"""A maximum-entropy distribution on an endless run of integers."""

import functools
import math
from collections.abc import Callable

import numpy as np

from symme._core.numbers import EPSILON, Floats, Integers, quietly
from symme.distributions.base import ABOVE, BELOW
from symme.distributions.discrete import running_shares
from symme.distributions.maxent import DiscreteDensity
from symme.errors import InputError
from symme.problem.domains import Run
from symme.problem.problem import Problem
from symme.problem.quantity import Quantity
from symme.problem.records import PROBLEM
from symme.quadrature.sums import SHORT, Panels
from symme.results import Drawings
from symme.solvers.endless import DEPTH, RunSolution
from symme.storage.fields import Field, record

_LISTED_TAIL, _MAX_LISTED = 1e-15, 1_000_000
"""`points` leaves out a tail of the first size on either side, and all past so many."""

_TABULATED = 1 << 16
"""So many terms are held one by one, which makes their tails and quantiles a matter of look-up."""

_TAIL_ROUNDING = 8 * EPSILON
_FAR = 40 - DEPTH
"""A tail with a logarithm under this is summed afresh, since the table stops soon after."""


class EndlessDensity(DiscreteDensity, kind="endless"):
    """A `DiscreteDensity` on endless points, whose methods take in the whole tail.

    `points`, `probabilities` and `atoms` list the bulk: all but 1e-15 on either side, and at most a
    million points.
    """

    solution: RunSolution

    def support(self) -> tuple[float, float]:
        """The first point, and inf."""
        return self.problem.support.floats()

    def entropy(self) -> float:
        """Shannon's entropy -Σ p·log p, in nats."""
        return self.expect(lambda x: -self.solution.terms(x)[0])

    def relative_entropy(self) -> float:
        """-Σ p·log(p/q), which the distribution maximises. With no prior it is `entropy`."""
        return self.expect(functools.partial(self.solution.exponent.of, self.solution.anchors))

    def remarks(self) -> list[str]:
        """None are made on endless points."""
        return []

    @functools.cached_property
    def _points(self) -> Floats:
        first, last = self.ppf(_LISTED_TAIL), self.isf(_LISTED_TAIL)
        return first + np.arange(np.clip(last - first + 1, SHORT, _MAX_LISTED))

    @property
    def _order(self) -> Integers:
        return np.arange(len(self._points))

    def _read(self, x: object) -> object:
        return x

    @quietly
    def _logpdf(self, x: Floats) -> Floats:
        logs, held = np.where(np.isnan(x), math.nan, -math.inf), self._run.holds(x)
        logs[held] = self.solution.terms(x[held])[0]
        return logs

    @property
    def _run(self) -> Run:
        assert isinstance(self.problem.domain, Run)
        return self.problem.domain

    @functools.cached_property
    @quietly
    def _table(self) -> tuple[Floats, Floats, float]:
        """The edges of cells; the masses below and from each edge; the log of their total."""
        panels = self.solution.panels
        likeliest = np.argsort(np.log(panels.lengths) - panels.log_sums(self.solution.terms))
        single = panels.take(likeliest[panels.lengths[likeliest].cumsum() <= _TABULATED])
        points = [start + np.arange(length) for start, length in zip(*single, strict=True)]
        edges = np.unique(np.concatenate([panels.starts, *points, panels.starts + panels.lengths]))
        masses = np.exp(Panels(edges[:-1], np.diff(edges)).log_sums(self.solution.terms))
        sums = np.array([running_shares(masses), running_shares(masses[::-1])[::-1]])
        return edges, sums, math.log(masses.sum())

    @quietly
    def _tail(self, x: Floats, side: int) -> Floats:
        edges, sums, log_total = self._table
        cut = np.nan_to_num(np.floor(x) + 1).clip(edges[0], edges[-1])
        edge = edges.searchsorted(cut) if side == ABOVE else edges.searchsorted(cut, "right") - 1
        tails, inside = sums[side, edge], edges[edge] != cut
        part = Panels(np.minimum(cut, edges[edge]), abs(cut - edges[edge])).take(inside)
        tails[inside] += np.exp(part.log_sums(self.solution.terms) - log_total)
        far = (tails < math.exp(_FAR)) & (edges[0] < cut) & (cut < edges[-1])
        # Only a tail that floats can hold repays its own sum.
        far[far] = self._logpdf(cut[far] - (side == BELOW)) + np.log(1 + abs(cut[far])) > _FAR - 100
        tails[far] = np.exp(self._log_far_tail(x[far], side))
        return np.where(np.isnan(x), math.nan, tails)

    @quietly
    def _log_far_tail(self, x: Floats, side: int) -> Floats:
        ranges = ((at + 1, math.inf) if side == ABOVE else (-math.inf, at) for at in np.floor(x))
        sums = (self._panels_within(*ends).log_sums(self.solution.terms) for ends in ranges)
        return np.array([np.logaddexp.reduce(each) for each in sums])

    @quietly
    def _quantile(self, q: Floats, side: int) -> Floats:
        edges, sums, _ = self._table
        # The smaller tail has all its digits. A sum that misses q only by rounding reaches it.
        level, upper = np.minimum(q, 1 - q), (q > 0.5) == (side == BELOW)
        x = np.full(len(q), math.nan)
        for own, sign in ((BELOW, 1), (ABOVE, -1)):
            chosen = (upper == (own == ABOVE)) & (level > 0)
            goal = sign * level[chosen] - _TAIL_ROUNDING * level[chosen]
            cell = (sign * sums[own]).searchsorted(goal).clip(1, len(edges) - 1)
            short, enough = edges[cell - 1] - 1, edges[cell] - 1
            while True:
                middle = np.floor(short / 2 + enough / 2)
                if not len(open_ := np.flatnonzero((short < middle) & (middle < enough))):
                    break
                reached = sign * self._tail(middle[open_], own) >= goal[open_]
                enough[open_[reached]] = middle[open_[reached]]
                short[open_[~reached]] = middle[open_[~reached]]
            x[chosen] = enough
        x[level == 0] = np.where(upper, math.inf, edges[0])[level == 0]
        return x

    def _shortest(self, confidence: float) -> tuple[float, float]:
        if confidence == 1:
            return self.support()
        if self.sf(self._points[-1]) > 2 * _LISTED_TAIL:
            return self._shortest_with_long_tail(confidence)
        return super()._shortest(confidence)

    def _shortest_with_long_tail(self, confidence: float) -> tuple[float, float]:
        below = self.cdf(self._points[:_TABULATED] - 1)
        firsts = self._points[:_TABULATED][below + confidence < 1]
        lasts = np.maximum(self.ppf(below[: len(firsts)] + confidence), firsts)
        if len(firsts) == _TABULATED and np.argmin(lasts - firsts) == _TABULATED - 1:
            raise InputError("This distribution is too wide to search. Use interval instead.")
        best = np.argmin(lasts - firsts) if len(firsts) else None
        return (math.nan, math.nan) if best is None else (firsts[best], lasts[best])

    @quietly
    def _expect(self, function: Quantity, lower: float, upper: float, conditional: bool) -> float:
        panels = self._panels_within(lower, upper)
        formulas = () if function.formula is None else (function.formula,)
        mean, log_chance = self.solution.mean_of(function, formulas, panels)
        if conditional or panels is self.solution.panels:
            return mean
        return 0.0 if log_chance == -math.inf else mean * math.exp(log_chance)

    def _panels_within(self, lower: float, upper: float) -> Panels:
        first, last = max(np.ceil(lower), self.support()[0]), np.floor(upper)
        if (first, last) == self.support():
            return self.solution.panels
        if first > min(last, self._table[0][-1]):
            return Panels(np.empty(0), np.empty(0))
        return self.solution.panels_on(first, last)

    def _drawings(self) -> Drawings:
        drawings = super()._drawings()
        return {kind: drawings[kind] for kind in ("pdf", "cdf", "qq")}

    @classmethod
    def _record(cls) -> Field:
        def build(problem: Problem, solution: Callable[[Problem], RunSolution]) -> EndlessDensity:
            return cls(solution(problem))

        return record(build, problem=PROBLEM, solution=RunSolution._record())
