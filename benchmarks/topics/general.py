"""Any constraints on any support, against SciPy's trust-exact on the dual."""

import contextlib
import functools
import warnings
from fractions import Fraction
from statistics import median

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.optimize import minimize

import symme
from benchmarks.harness import DisagreementError, Row, Table, race
from benchmarks.problems import generate, power_names, tabulator

NODES, WEIGHTS = legendre.leggauss(512)
ACCURACY = 1e-6
TARGETS = {"formulas": 3}


class TrustExact:
    """Minimises log Z(λ), where the constraints are tabulated on the box, less their means."""

    def __init__(self, known):
        lower, upper = known.box
        half, order = (upper - lower) / 2, len(known.constraints)
        values = [Fraction(value) for value in known.constraints.values()]
        if list(known.constraints) == power_names(order):
            self.tabulate = lambda x: chebyshev.chebvander((x - lower) / half - 1, order).T[1:]
            values = _chebyshev_means(values, Fraction(lower), Fraction(upper))
        else:
            self.tabulate = tabulator(known.constraints)
        self.means = np.array(values, dtype=float)[:, None]
        self.table = np.ascontiguousarray(self.tabulate(lower + half * (NODES + 1)) - self.means)
        self.weights = half * WEIGHTS

    def solve(self):
        """The multipliers that it ends on, right or not; NaN if it breaks down."""
        start = np.zeros(len(self.table))
        with contextlib.suppress(ValueError, np.linalg.LinAlgError):
            return minimize(
                self._dual, start, jac=True, hess=self._hessian, method="trust-exact", tol=1e-10
            ).x
        return start * np.nan

    def pdf(self, multipliers, x):
        return np.exp(-multipliers @ (self.tabulate(x) - self.means) - self._masses(multipliers)[0])

    def _masses(self, multipliers):
        exponent = multipliers @ self.table
        least = exponent.min()
        masses = self.weights * np.exp(least - exponent)
        total = masses.sum()
        return np.log(total) - least, masses / total

    def _dual(self, multipliers):
        value, masses = self._masses(multipliers)
        return value, -(self.table @ masses)

    def _hessian(self, multipliers):
        masses = self._masses(multipliers)[1]
        gaps = self.table @ masses
        return (self.table * masses) @ self.table.T - np.outer(gaps, gaps)


def run(random):
    yield compare(list(generate(random)))


def compare(problems):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        rows, verdicts = zip(*map(_measure, problems), strict=True)
    families = dict.fromkeys(row.case for row in rows)
    overall = _median("all", rows, target=2)
    slowest = max(rows, key=lambda row: row.ours)
    return Table(
        "Any constraints, any support",
        f"One whole `symme.solve` call on exact decimals, its formulas seen before, for {len(rows)}"
        " problems whose multipliers were chosen first. The peer is SciPy's trust-exact on the"
        " dual: Chebyshev basis for powers, 512 Gauss nodes, infinite ends cut at 10σ, and its"
        f" tables and change of basis made in advance. Within {ACCURACY:g} of the true peak were"
        f" all our answers and {sum(verdicts)} of the peer's.",
        [
            *(
                _median(name, [row for row in rows if row.case == name], TARGETS.get(name))
                for name in families
            ),
            overall,
            Row(
                f"our slowest ({slowest.case}) against the peer's median",
                slowest.ours,
                overall.peer,
                target=1 / 500,
            ),
        ],
    )


def _measure(known):
    """The timings, and whether the peer is right."""
    ours = functools.partial(symme.solve, known.constraints, support=known.support)
    if not _is_right(known, ours().pdf(known.x)):
        raise DisagreementError(f"Wrong density for {known.constraints} on {known.support}.")
    peer = TrustExact(known)
    row = Row(known.family, *race(ours, peer.solve, rounds=4, budget=0.5))
    return row, _is_right(known, peer.pdf(peer.solve(), known.x))


def _is_right(known, pdf):
    return bool(abs(pdf - known.pdf).max() <= ACCURACY * known.pdf.max())


def _median(name, rows, target=None):
    times = median(row.ours for row in rows), median(row.peer for row in rows)
    return Row(f"{name}, median of {len(rows)}", *times, target)


def _chebyshev_means(moments, lower, upper):
    """E[T_j(u)] for j ≥ 1, exactly, by T_{j+1} = 2u·T_j - T_{j-1} on the rows E[x**r·T_j]."""

    def times_u(row):
        return (2 * row[1:] - (lower + upper) * row[:-1]) / (upper - lower)

    rows = [np.array([Fraction(1), *moments])]
    rows.append(times_u(rows[0]))
    while len(rows[-1]) > 1:
        rows.append(2 * times_u(rows[-1]) - rows[-2][:-2])
    return [row[0] for row in rows[1:]]
