"""From a float solution to any number of digits: the one Newton, on mpmath's numbers."""

from dataclasses import replace

import numpy as np

from symme._core.linalg import inverse
from symme._core.numbers import Floats, Objects, context, from_mp, to_mp, to_mps
from symme._core.products import dot
from symme.errors import ConvergenceError, NoMaximumError
from symme.problem.constraints import formula_table
from symme.problem.problem import Problem
from symme.quadrature.mesh import Nodes
from symme.references.cover import cover
from symme.references.model import Model
from symme.references.polished import GUARD_DIGITS, Polished
from symme.references.quadrature import Panel, gauss_rule, resolve, tanh_sinh
from symme.solvers.bases import Basis
from symme.solvers.linearisation import linearise
from symme.solvers.newton import Settings, minimise
from symme.solvers.solution import UnivariateSolution
from symme.symbolic.lambdified import LambdifiedDual, NoisyDual

Part = tuple[Objects, Objects]
"""The logarithm of the mass at some nodes, and the basis there."""


def polish(problem: Problem, guide: UnivariateSolution, digits: int) -> Polished:
    """`guide` solves the problem in floats, perhaps with multipliers of zero left out."""
    inner = guide.problem
    found = _Polisher(inner, guide, guide.exponent.exact(), digits).run()
    if problem.targets.bounds or problem.targets.noise is not None:
        return _made_plain(found)
    if inner.size == problem.size or problem.targets.rounded or _meets(problem, found):
        return found
    # The values miss the limit case by less than floats show, so those multipliers are not zero.
    used = problem.span.matrix.any(axis=0)
    start = (found.weights @ inner.span.matrix)[used] @ inverse(problem.span.matrix[:, used])
    found = _Polisher(problem, guide, start, digits).run()
    _require_decay(found)
    return found


class _Polisher:
    def __init__(
        self, problem: Problem, guide: UnivariateSolution, start: Objects, digits: int
    ) -> None:
        self.problem, self.guide, self.digits = problem, guide, digits
        response = linearise(problem, guide) if problem.size else None
        self.basis: Basis = response.basis if response else guide.exponent.basis
        self.lost = (
            _cancellation(problem, self.basis, response.nodes, response.logs) if response else 0
        )
        self.aim = digits + self.lost + 4
        self.mp = mp = context(digits + 2 * self.lost + GUARD_DIGITS)
        self.model = Model(problem, guide.anchors, mp)
        self.matrix, self.start = to_mps(self.basis.matrix, mp), to_mps(start, mp)
        settled = problem.settled(start @ problem.span.matrix)
        self.targets = to_mps(self.basis.matrix @ settled.independent_targets.values, mp)
        self.noise = None
        if problem.targets.noise is not None:
            self.noise = to_mps(
                self.basis.matrix @ problem.independent_targets.noise @ self.basis.matrix.T, mp
            )
        self.tolerance = mp.mpf(10) ** (2 - self.aim)
        self.seen: dict[tuple[object, ...], Part] = {}

    def run(self) -> Polished:
        mp = self.mp
        if self.guide.mesh is None:
            points = self.model.points()
            change, scales = self._newton([self._tabulate(0, points)])
            means = dot(self.matrix, self._weighted(change, 0, points).sum(axis=1), mp)
        else:
            parts = self._gauss_parts()
            change, scales = self._newton(list(parts.values()))
            allowed = scales * self.tolerance / len(parts)
            means = np.sum([self._check(*pair, change, allowed) for pair in parts.items()], axis=0)
        targets = self.targets
        if self.noise is not None:
            targets, scales = (
                targets + dot(self.noise, change, mp),
                scales + abs(self.noise).sum(axis=1),
            )
        residual = (abs(means - targets) / scales).max()
        if not residual <= 2 * self.tolerance:
            raise ConvergenceError(
                f"The checking quadrature does not confirm {self.digits} digits: it finds a"
                f" residual of {mp.nstr(residual, 3)}. Ask for fewer digits."
            )
        weights = np.frompyfunc(from_mp, 1, 1)(self.start + dot(self.matrix.T, change, mp))
        return Polished(self.problem, self.guide, weights, self.digits, mp.dps, from_mp(residual))

    def _tabulate(self, anchor: int, offsets: Objects) -> Part:
        key = anchor, offsets[0], offsets[-1]
        if key not in self.seen:
            logs, functions = self.model.density(self.start, anchor, offsets)
            terms = zip(self.matrix, self.basis.matrix != 0, strict=True)
            table = np.array([dot(functions[used].T, row[used], self.mp) for row, used in terms])
            self.seen[key] = logs, table
        return self.seen[key]

    def _gauss_parts(self) -> dict[Panel, Part]:
        def leverage(nodes: Nodes) -> Floats:
            return np.log(abs(self.basis.table(nodes)).max(axis=0)) + 50

        def integrand(anchor: int, offsets: Objects) -> Objects:
            logs, table = self._tabulate(anchor, offsets)
            return table * self.model.exp(logs)

        assert self.guide.mesh is not None
        panels = cover(self.guide, self.guide.mesh, self.aim + 20, leverage)
        shares, weights, _ = gauss_rule(self.mp, self.aim)
        parts = {}
        for panel in resolve(panels, integrand, self.mp, self.aim)[0]:
            offsets, rates = panel.place(shares, self.mp)
            logs, table = self._tabulate(panel.anchor, offsets)
            parts[panel] = logs + np.frompyfunc(self.mp.log, 1, 1)(weights * rates), table
        return parts

    def _newton(self, parts: list[Part]) -> tuple[Objects, Objects]:
        """The change of the exponent in the basis, and E|φ_j|."""
        mp, exp = self.mp, self.model.exp
        log_mass = np.concatenate([logs for logs, _ in parts])
        held = log_mass > mp.mpf(-1e15)
        log_mass, table = log_mass[held], np.hstack([table for _, table in parts])[:, held]
        scales = dot(abs(table), exp(log_mass), mp)
        change = np.full(len(table), mp.zero, dtype=object)
        if self.problem.size:
            plain = LambdifiedDual(np.vstack([log_mass, table[1:]]), self.targets[1:], mp)
            dual = plain if self.noise is None else NoisyDual(plain, self.noise[1:, 1:])
            tolerance = mp.mpf(10) ** -(self.aim // 2 + 2)
            settings = Settings(tolerance, max_steps=60, length_weight=1, epsilon=mp.eps)
            minimise(dual, change[1:], scales[1:], settings)
        change[0] = mp.log(mp.fsum(exp(log_mass - dot(table.T, change, mp))))
        return change, scales

    def _weighted(self, change: Objects, anchor: int, offsets: Objects) -> Objects:
        """f·(1, h), evaluated afresh from the final weights."""
        weights = self.start + dot(self.matrix.T, change, self.mp)
        logs, functions = self.model.density(weights, anchor, offsets)
        return functions * self.model.exp(logs)

    def _check(self, panel: Panel, part: Part, change: Objects, allowed: Objects) -> Objects:
        """The panel's integrals by tanh-sinh: the first estimate that agrees, or the finest."""
        mp, (logs, table) = self.mp, part
        expected = dot(table, self.model.exp(logs - dot(table.T, change, mp)), mp)
        for sums in tanh_sinh(panel, lambda *at: self._weighted(change, *at), mp, self.aim + 2):
            found = dot(self.matrix, sums, mp)
            if (abs(found - expected) <= allowed).all():
                break
        return found


def _cancellation(problem: Problem, basis: Basis, nodes: Nodes, logs: Floats) -> int:
    """The digits that are lost between the constraints and the basis."""
    mp = context(15)
    log_mass = logs + nodes.log_weight
    with np.errstate(all="ignore"):
        telling = nodes.take((np.log(abs(basis.table(nodes))) + log_mass / 2).argmax(axis=1))
    model = Model(problem, nodes.anchors, mp)
    matrix, most = abs(to_mps(basis.matrix, mp)), mp.one
    for row, anchor, offset in zip(matrix, telling.anchor, telling.offset, strict=True):
        functions = model.functions(anchor, np.array([mp.mpf(offset)], dtype=object))
        most = max(most, mp.fdot(row, abs(functions[:, 0])))
    return int(mp.log10(most)) + 1


def _made_plain(found: Polished) -> Polished:
    """The same density, for the problem whose plain values are the means that it has."""
    problem, model = found.problem, found.model
    formulas = problem.stated_formulas
    table = problem.settled(found.weights @ problem.span.matrix).targets.table.copy()
    for r in np.flatnonzero(~problem.span.matrix.any(axis=0)):
        means, _ = found.integrate(
            lambda anchor, offsets, _, r=r: model.evaluate(formulas[r - 1 : r], anchor, offsets),  # type: ignore[misc]
            lambda nodes: np.log(abs(formula_table(formulas, nodes)).max(axis=0)) + 50,
        )
        table[r, 0] = from_mp(model.mp.convert(means[0]))
    return replace(
        found, problem=problem.with_targets(table=table, bounds=(), noise=None, measured=None)
    )


def _meets(problem: Problem, found: Polished) -> bool:
    """Whether the density has the values of all the problem's constraints, to every digit."""
    model = replace(found.model, problem=problem)
    means, sizes = found.integrate(
        lambda anchor, offsets, _: model.functions(anchor, offsets),
        lambda nodes: np.log(abs(formula_table(problem.formulas, nodes)).max(axis=0)) + 50,
    )
    gaps = abs(means - to_mps(problem.independent_targets.values, model.mp))
    return bool((gaps <= sizes * model.mp.mpf(10) ** -(found.digits + 1)).all())


def _require_decay(found: Polished) -> None:
    """A multiplier of 1e-30 may turn the density up again only very far out."""
    model, mesh = found.model, found.guide.mesh
    mp, support = model.mp, found.problem.support
    assert mesh is not None
    for anchor, end, side in (
        (0, support.lower, -1),
        (len(mesh.anchors.points) - 1, support.upper, 1),
    ):
        room = abs(to_mp(end - mesh.anchors.points[anchor], mp))
        step = mp.mpf((mesh.stop - mesh.start).min())
        offsets = np.array([step * mp.mpf(1.5) ** n for n in range(20 * found.digits + 500)])
        offsets = side * offsets[offsets < room]
        logs = found.logs(anchor, offsets) if len(offsets) else np.zeros(0)
        faint = np.flatnonzero(logs < -3 * found.digits - 200)
        if len(faint) and logs[-1] > 0 and mp.isinf(room):
            raise NoMaximumError(
                "To float precision these values are those of a limit case, but their further"
                " digits put them where the entropy has no maximum. Give the values exactly, ask"
                " for fewer digits, or leave out the last constraint."
            )
        if len(faint) and logs[faint[0] :].max() > -3 * found.digits - 100:
            raise ConvergenceError(
                "These values are so near a limit case that the density has a peak further out"
                " than floats can find. Give the values exactly, or ask for fewer digits."
            )
