"""From a float solution to any number of digits: the one Newton, on precise numbers."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symme._core.linalg import inverse, product
from symme._core.numbers import Objects, context, from_mp, to_mp, to_mps
from symme._core.products import dot
from symme.errors import ConvergenceError, NoMaximumError
from symme.problem.problem import Problem
from symme.references.polished import GUARD_DIGITS, LOG_NEGLIGIBLE, SPARE_DIGITS, Model, Polished
from symme.references.quadrature import Panel, cover, gauss_rule, leverage_of, resolve, tanh_sinh
from symme.solvers.linearisation import NodeLinearisation
from symme.solvers.newton import Dual, Settings, minimise
from symme.solvers.solution import UnivariateSolution
from symme.symbolic.lambdified import LambdifiedDual, NoisyDual

_MAX_STEPS = 60
_COVER_DIGITS = 20
"""The panels hold this many more digits of the mass, since polishing moves it a little."""

_PROBE_RATIO, _PROBES_PER_DIGIT, _MIN_PROBES = 1.5, 20, 500
"""Points in geometric progression along a tail, reaching past where 10**-digits·x**k can matter."""
_DEPTH_PER_DIGIT, _FAINT_DEPTH, _PEAK_DEPTH = 3, 200, 100
"""A tail has died once log f < -(3·digits + 200). A rise past -(3·digits + 100) is a peak."""


class MomentEquations:
    """The equations E[φ] = t in a nearly orthonormal basis φ, for any number of variables.

    `basis` has the exact weights of the problem's functions in each φ, with φ0 = 1. `convert` turns
    an exact array into the kind of number that the quadrature uses.
    """

    def __init__(
        self, problem: Problem, basis: Objects, convert: Callable[[Objects], Objects]
    ) -> None:
        self._problem, self._basis, self._convert = problem, basis, convert
        self.matrix = convert(basis)
        self.noise = None
        if (noise := problem.independent_targets.noise) is not None:
            self.noise = convert(product(product(basis, noise), basis.T))

    def targets(self, weights: Objects) -> Objects:
        """t. For values with errors, it depends on the exact weights of the exponent."""
        settled = self._problem.settled(weights @ self._problem.span.matrix)
        return self._convert(product(self._basis, settled.independent_targets.table[:, :1])[:, 0])

    def solve(self, dual: Dual, scales: Objects, settings: Settings) -> Objects:
        """The multiples of φ1 … φk to add to the exponent, given the dual for plain values."""
        change = self._convert(np.zeros(len(self.matrix) - 1, dtype=object))
        if self.noise is not None:
            dual = NoisyDual(dual, self.noise[1:, 1:])
        minimise(dual, change, scales, settings)
        return change


def polish(problem: Problem, guide: UnivariateSolution, digits: int) -> Polished:
    """`guide` solves the problem in floats, perhaps with multipliers of zero left out."""
    face = guide.problem
    found = _Polisher(face, guide, guide.exponent.exact(), digits).run()
    if problem.targets.uncertain:
        return _with_plain_values(found)
    if face.size == problem.size or problem.targets.rounded or _meets(problem, found):
        return found
    # The values miss the limit case by less than floats show, so those multipliers are not zero.
    used = problem.span.matrix.any(axis=0)
    start = found.multipliers[used] @ inverse(problem.span.matrix[:, used])
    found = _Polisher(problem, guide, start, digits).run()
    _require_decay(found)
    return found


class _Table(NamedTuple):
    logs: Objects
    """The logarithm of the starting density at some nodes, or of its mass there."""
    basis: Objects
    """The φ (rows) at the nodes."""


class _Polisher:
    """Solves the moment equations in one variable on Gauss's nodes, and checks by tanh-sinh."""

    def __init__(
        self, problem: Problem, guide: UnivariateSolution, start: Objects, digits: int
    ) -> None:
        self.problem, self.guide, self.digits = problem, guide, digits
        self.basis, lost = guide.exponent.basis, 0
        if problem.size:
            linear = guide.linearised(problem)
            self.basis, lost = linear.basis, _cancellation(problem, linear)
        self.quadrature_digits = digits + lost + SPARE_DIGITS
        self.mp = mp = context(digits + 2 * lost + GUARD_DIGITS)
        self.model = Model(problem, guide.anchors, mp)
        self.equations = MomentEquations(problem, self.basis.matrix, lambda a: to_mps(a, mp))
        self.start, self.targets = to_mps(start, mp), self.equations.targets(start)
        # The errors of many panels add up, so the check allows two digits less than each one has.
        self.tolerance = mp.mpf(10) ** (2 - self.quadrature_digits)
        self.tables: dict[tuple[object, ...], _Table] = {}

    def run(self) -> Polished:
        mp, equations = self.mp, self.equations
        if self.guide.mesh is None:
            points = self.model.points()
            change, scales = self._newton([self._tabulate(0, points)])
            means = dot(equations.matrix, self._integrand(change, 0, points).sum(axis=1), mp)
        else:
            tables = self._gauss_tables()
            change, scales = self._newton(list(tables.values()))
            allowed = scales * self.tolerance / len(tables)
            means = np.sum([self._check(*pair, change, allowed) for pair in tables.items()], axis=0)
        weights = np.frompyfunc(from_mp, 1, 1)(self._weights(change))
        if equations.noise is not None:
            scales = scales + abs(equations.noise).sum(axis=1)
        residual = (abs(means - equations.targets(weights)) / scales).max()
        if not residual <= 2 * self.tolerance:
            raise ConvergenceError(
                f"The checking quadrature does not confirm {self.digits} digits: it finds a"
                f" residual of {mp.nstr(residual, 3)}. Ask for fewer digits."
            )
        return Polished(self.problem, self.guide, weights, self.digits, mp.dps, from_mp(residual))

    def _tabulate(self, anchor: int, offsets: Objects) -> _Table:
        key = anchor, offsets[0], offsets[-1]
        if key not in self.tables:
            logs, functions = self.model.tabulate(self.start, anchor, offsets)
            rows = zip(self.equations.matrix, self.basis.matrix != 0, strict=True)
            basis = np.array([dot(functions[used].T, row[used], self.mp) for row, used in rows])
            self.tables[key] = _Table(logs, basis)
        return self.tables[key]

    def _gauss_tables(self) -> dict[Panel, _Table]:
        """Panels that resolve each E[φ], with the masses at their nodes."""
        mp, digits, mesh = self.mp, self.quadrature_digits, self.guide.mesh

        def integrand(anchor: int, offsets: Objects) -> Objects:
            logs, basis = self._tabulate(anchor, offsets)
            return basis * self.model.exp(logs)

        assert mesh is not None
        panels = cover(self.guide, mesh, digits + _COVER_DIGITS, leverage_of(self.basis.table))
        shares, weights, _ = gauss_rule(mp, digits)
        tables = {}
        for panel in resolve(panels, integrand, mp, digits)[0]:
            offsets, rates = panel.place(shares, mp)
            logs, basis = self._tabulate(panel.anchor, offsets)
            tables[panel] = _Table(logs + self.model.log(weights * rates), basis)
        return tables

    def _newton(self, tables: list[_Table]) -> tuple[Objects, Objects]:
        """The multiple of each φ to add to the exponent, and each E|φ|."""
        mp, exp = self.mp, self.model.exp
        log_mass = np.concatenate([table.logs for table in tables])
        held = log_mass > mp.mpf(LOG_NEGLIGIBLE)
        log_mass, basis = log_mass[held], np.hstack([table.basis for table in tables])[:, held]
        scales = dot(abs(basis), exp(log_mass), mp)
        change = np.full(len(basis), mp.zero, dtype=object)
        if self.problem.size:
            dual = LambdifiedDual(np.vstack([log_mass, basis[1:]]), self.targets[1:], mp)
            # Convergence is quadratic, so a step at half the digits leaves all of them right.
            tolerance = mp.mpf(10) ** -(self.quadrature_digits // 2 + 2)
            settings = Settings(tolerance, _MAX_STEPS, length_weight=1, epsilon=mp.eps)
            change[1:] = self.equations.solve(dual, scales[1:], settings)
        change[0] = mp.log(mp.fsum(exp(log_mass - dot(basis.T, change, mp))))
        return change, scales

    def _weights(self, change: Objects) -> Objects:
        return self.start + dot(self.equations.matrix.T, change, self.mp)

    def _integrand(self, change: Objects, anchor: int, offsets: Objects) -> Objects:
        """f·(1, h), evaluated afresh from the final weights."""
        logs, functions = self.model.tabulate(self._weights(change), anchor, offsets)
        return functions * self.model.exp(logs)

    def _check(self, panel: Panel, table: _Table, change: Objects, allowed: Objects) -> Objects:
        """The panel's integrals by tanh-sinh: the first estimate that agrees, or the finest."""
        mp, integrand = self.mp, functools.partial(self._integrand, change)
        masses = self.model.exp(table.logs - dot(table.basis.T, change, mp))
        by_gauss = dot(table.basis, masses, mp)
        for sums in tanh_sinh(panel, integrand, mp, self.quadrature_digits + 2):
            found = dot(self.equations.matrix, sums, mp)
            if (abs(found - by_gauss) <= allowed).all():
                break
        return found


def _cancellation(problem: Problem, linear: NodeLinearisation) -> int:
    """The digits that cancel when each φ is summed from the constraints, where it counts most."""
    mp, basis, nodes = context(15), linear.basis, linear.nodes
    log_mass = linear.logs + nodes.log_weight
    with np.errstate(all="ignore"):
        peaks = nodes.take((np.log(abs(basis.table(nodes))) + log_mass / 2).argmax(axis=1))
    model = Model(problem, nodes.anchors, mp)
    matrix, largest = abs(to_mps(basis.matrix, mp)), mp.one
    for row, anchor, offset in zip(matrix, peaks.anchor, peaks.offset, strict=True):
        functions = model.table(problem.functions, anchor, np.array([mp.mpf(offset)], dtype=object))
        largest = max(largest, mp.fdot(row, abs(functions[:, 0])))
    return int(mp.log10(largest)) + 1


def _with_plain_values(found: Polished) -> Polished:
    """The same density, for the problem whose plain values are the means that it has."""
    problem, mp = found.problem, found.model.mp
    table = problem.settled(found.multipliers).targets.table.copy()
    inactive = np.flatnonzero(~problem.span.matrix.any(axis=0))
    if len(inactive):
        means, _ = found.means(problem.constraints.stated.select((inactive - 1).tolist()))
        table[inactive, 0] = [from_mp(mp.convert(mean)) for mean in means[1:]]
    plain = problem.with_targets(table=table, bounds=(), noise=None, measured=None)
    return replace(found, problem=plain)


def _meets(problem: Problem, found: Polished) -> bool:
    """Whether the density has the values of all the problem's constraints, to every digit."""
    mp = found.model.mp
    means, sizes = found.means(problem.functions)
    gaps = abs(means - to_mps(problem.independent_targets.values, mp))
    return bool((gaps <= sizes * mp.mpf(10) ** -(found.digits + 1)).all())


def _require_decay(found: Polished) -> None:
    """Follow each tail: a multiplier of 1e-30 may turn the density up again only very far out."""
    mesh, mp, support = found.guide.mesh, found.model.mp, found.problem.support
    assert mesh is not None
    step, count = mp.mpf((mesh.stop - mesh.start).min()), _PROBES_PER_DIGIT * found.digits
    distances = np.array([step * mp.mpf(_PROBE_RATIO) ** n for n in range(count + _MIN_PROBES)])
    depth, last = _DEPTH_PER_DIGIT * found.digits, len(mesh.anchors.points) - 1
    for anchor, end, side in ((0, support.lower, -1), (last, support.upper, 1)):
        room = abs(to_mp(end - mesh.anchors.points[anchor], mp))
        offsets = side * distances[distances < room]
        logs = found.logs(anchor, offsets) if len(offsets) else np.zeros(0)
        faint = np.flatnonzero(logs < -depth - _FAINT_DEPTH)
        if len(faint) and logs[-1] > 0 and mp.isinf(room):
            raise NoMaximumError(
                "To float precision these values are those of a limit case, but their further"
                " digits put them where the entropy has no maximum. Give the values exactly, ask"
                " for fewer digits, or leave out the last constraint."
            )
        if len(faint) and logs[faint[0] :].max() > -depth - _PEAK_DEPTH:
            raise ConvergenceError(
                "These values are so near a limit case that the density has a peak further out"
                " than floats can find. Give the values exactly, or ask for fewer digits."
            )
