"""A problem's functions and prior, evaluated in mpmath."""

from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Context, Objects, to_mp, to_mps
from symme._core.products import dot
from symme.problem.domains import Points
from symme.problem.problem import Problem
from symme.quadrature.mesh import Anchors


@dataclass(frozen=True, eq=False)
class Model:
    problem: Problem
    anchors: Anchors
    mp: Context

    def x(self, anchor: int, offsets: Objects) -> Objects:
        point = self.anchors.points[anchor]
        return offsets + to_mp(point, self.mp) if point else offsets

    def functions(self, anchor: int, offsets: Objects) -> Objects:
        """1, h1, …, hk (rows) at the offsets from an anchor."""
        rows = [np.full(len(offsets), self.mp.one, dtype=object)]
        if not self.problem.has_power_moments:
            return np.vstack([*rows, self.evaluate(self.problem.formulas, anchor, offsets)])
        x = self.x(anchor, offsets)
        for power in range(self.problem.size):
            rows.append(rows[-1] * x if power else x)
        return np.array(rows)

    def stated(self, anchor: int, offsets: Objects) -> Objects:
        """1, g1, …, gn (rows): the constraints as they were written."""
        ones = np.full(len(offsets), self.mp.one, dtype=object)
        if not self.problem.states_powers:
            return np.vstack([ones, *self.evaluate(self.problem.stated_formulas, anchor, offsets)])
        x = self.x(anchor, offsets)
        return np.cumprod([ones, *(x for _ in self.problem.names)], axis=0)

    def log_prior(self, anchor: int, offsets: Objects) -> Objects | int:
        """log q. Unless q is a formula, the offsets must be all the points."""
        prior = self.problem.prior
        if prior is None:
            return 0
        if prior.log_formula is not None:
            return self.evaluate((prior.log_formula,), anchor, offsets)[0]
        if prior.weights is not None:
            return np.frompyfunc(self.mp.log, 1, 1)(to_mps(prior.weights, self.mp))
        assert isinstance(self.problem.domain, Points)
        from symme.references.priors import prior_formula

        allowed = prior.logs(self.problem.domain.values) > -np.inf
        masses = np.full(len(offsets), self.mp.zero, dtype=object)
        formula = prior_formula(prior.distribution)
        masses[allowed] = self.evaluate((formula,), anchor, offsets[allowed])[0]
        return np.frompyfunc(self.mp.log, 1, 1)(masses)

    def density(self, weights: Objects, anchor: int, offsets: Objects) -> tuple[Objects, Objects]:
        """log f for the exponent Σ weights·(1, h), and the functions."""
        functions = self.functions(anchor, offsets)
        return self.log_prior(anchor, offsets) - dot(functions.T, weights, self.mp), functions

    def exp(self, logs: Objects) -> Objects:
        mp = self.mp
        floor = mp.mpf(-1e15)
        return np.array([mp.zero if log < floor else mp.exp(log) for log in logs], dtype=object)

    def evaluate(self, formulas: tuple[object, ...], anchor: int, offsets: Objects) -> Objects:
        from symme.problem.evaluation import mp_function

        origin = self.anchors.origins[anchor]
        function = mp_function(formulas, self.mp, origin)
        places = self.x(anchor, offsets) if origin is None else offsets
        return np.array([function(place) for place in places], dtype=object).T

    def points(self) -> Objects:
        support = self.problem.domain
        assert isinstance(support, Points)
        return to_mps([mpq(support.at(value)) for value in support.values], self.mp)
