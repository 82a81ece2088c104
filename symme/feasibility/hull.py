"""Where the targets lie against the convex hull of a table's rows.

Each question is a linear program over weights c of the constraints, with an inequality for each
row. It is solved on a few rows, and the rows that break its answer are added until none does.
"""

import copy
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symme._core.numbers import Floats, Objects, to_floats
from symme.problem.problem import Problem
from symme.problem.row_weights import state_logs
from symme.problem.rows import Block, Rows, deviations_of, means_of

_MAX_ROUNDS, _CUTS = 200, 200
"""The most rounds, and the most rows that one adds."""

_NEGLIGIBLE = 1e-9
"""In standard deviations, what the linear programs cannot tell from zero."""

_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Separation(NamedTuple):
    """Σ c·g is greater in every row than the targets allow its mean to be."""

    weights: Floats
    """c, for the constraints as stated."""
    least: float
    """The least value of Σ c·g."""
    moves: Floats
    """The moves of the targets that just close the gap, all by as many standard deviations."""


def active_constraints(problem: Problem) -> list[int]:
    """The stated constraints (from 0) that have not been left free."""
    used = np.vstack([problem.span.matrix, *problem.span.relations]).astype(bool).sum(axis=0)
    return np.flatnonzero(used[1:]).tolist()


def allowed_means(problem: Problem) -> tuple[Objects, Objects]:
    """The least and the greatest mean that each of 1 and the constraints may have."""
    targets = problem.targets
    lower, upper = targets.values.copy(), targets.values.copy()
    for r, bounds in enumerate(targets.bounds, 1):
        if bounds is not None:
            lower[r], upper[r] = bounds
    if targets.noise is not None:
        noisy = np.diag(targets.noise) != 0
        lower[noisy], upper[noisy] = -np.inf, np.inf
    return lower, upper


class Hull:
    """The allowed rows and the targets, in standard deviations from the rows' means."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.domain, Rows)
        self.problem, self.domain, self._formulas = problem, problem.domain, problem.stated_formulas
        logs = state_logs(self.domain, problem.prior)
        self._logs = None if logs is None else np.where(logs > -np.inf, 0.0, -np.inf)
        self.count = self.domain.count if logs is None else int((logs > -np.inf).sum())
        self._centres = means_of(self.domain, self._formulas, self._logs)
        scales = deviations_of(self.domain, self._formulas, self._logs, self._centres)
        # A constant varies by the rounding of its mean.
        flat = scales <= _NEGLIGIBLE**1.5 * abs(self._centres)
        self._scales = np.where(flat, np.where(self._centres, abs(self._centres), 1.0), scales)
        lower, upper = (to_floats(ends[1:]) for ends in allowed_means(problem))
        self._lower = (lower - self._centres) / self._scales
        self._upper = (upper - self._centres) / self._scales
        self._active = active_constraints(problem)
        # The mean row lies in the hull too, and bounds the first programs.
        self._seen = np.zeros((1, len(scales)))

    def separation(self, among: Sequence[int] | None = None) -> Separation | None:
        """The weights of these constraints that put the targets furthest outside the hull."""
        found = self._solve(self._active if among is None else among, separating=True)
        if found is None:
            return None
        weights, gap = found
        ends = np.where(weights > 0, self._upper, self._lower)[weights != 0]
        least = weights[weights != 0] @ ends + gap + (weights / self._scales) @ self._centres
        return Separation(weights / self._scales, least, gap * np.sign(weights) * self._scales)

    def distance(self, moves: Floats) -> float:
        """How far the targets, once so moved, must each still move at most, in deviations."""
        moved = copy.copy(self)
        moved._lower, moved._upper = (e + moves / self._scales for e in (self._lower, self._upper))
        found = moved._solve(self._active, separating=True)
        return 0.0 if found is None else found[1]

    def supporting_weights(self) -> Floats | None:
        """Weights of 1 and the constraints that are negative in no row, and positive in some.

        The targets allow them no positive mean.
        """
        found = self._solve(self._active, separating=False)
        if found is None:
            return None
        weights = found[0] / self._scales
        lower, upper = (to_floats(ends[1:]) for ends in allowed_means(self.problem))
        ends = np.where(weights > 0, upper, lower)[weights != 0]
        return np.append(-weights[weights != 0] @ ends, weights)

    def _solve(self, among: Sequence[int], separating: bool) -> tuple[Floats, float] | None:
        """The weights, and what they attain; None unless that is clearly positive.

        A row's excess is Σ c·(g - a), with a at the end that favours it least. A separation has the
        greatest least excess for Σ|c| = 1. A support has the greatest mean excess for |c| ≤ 1, with
        none negative.
        """
        from scipy import optimize

        signs = np.repeat([1.0, -1.0], len(among))
        ends = np.append(self._upper[list(among)], self._lower[list(among)])
        usable = np.isfinite(ends)
        signs, ends, index = signs[usable], ends[usable], np.tile(among, 2)[usable]
        if not len(index):
            return None
        for _ in range(_MAX_ROUNDS):
            excess = signs * (self._seen[:, index] - ends)
            # The last unknown is the least excess.
            inequalities = np.column_stack([-excess, np.ones(len(excess))])
            found = optimize.linprog(
                np.append(np.zeros(len(index)), -1) if separating else np.append(-excess[0], 0),
                np.vstack([inequalities, np.append(np.full(len(index), separating), 0)]),
                np.append(np.zeros(len(excess)), 1),
                bounds=[(0, 1)] * len(index) + [(0, None if separating else 0)],
                options=_OPTIONS,
            )
            if not found.success or -found.fun <= _NEGLIGIBLE:
                return None
            shares = np.where(found.x[:-1] > _NEGLIGIBLE * found.x[:-1].max(), found.x[:-1], 0)
            weights = np.bincount(index, signs * shares, len(self._scales)).astype(np.float64)
            broken = self._rows_under(weights, (signs * shares) @ ends + found.x[-1] - _NEGLIGIBLE)
            if not len(broken):
                return weights, -found.fun
            self._seen = np.vstack([self._seen, broken])
        return None

    def _rows_under(self, weights: Floats, bound: float) -> Floats:
        """The distinct rows, standardised, in which this combination is furthest under a bound."""
        centres, scales = self._centres, self._scales
        per_block = _CUTS if self.count < _CUTS**2 else _CUTS // 10

        def lowest(block: Block) -> list[Floats]:
            rows = (block.table.T - centres) / scales
            under = np.flatnonzero((values := rows @ weights) < bound)
            return [rows[under[np.argsort(values[under])[:per_block]]]]

        pieces = self.domain.reduce(self._formulas, lowest, operator.iadd, self._logs)
        rows = np.unique(np.vstack(pieces or ()), axis=0)
        return rows[np.argsort(rows @ weights)[:_CUTS]]
