"""Measuring an answer against the reference: on points, as multipliers, or as a function."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr

from symme._core.numbers import Floats, Objects, to_floats
from symme.errors import ConvergenceError
from symme.problem.constraints import formula_table
from symme.problem.domains import FiniteDomain, Interval
from symme.quadrature.integrate import Integrand, integrate
from symme.quadrature.mesh import Mesh, Nodes
from symme.references.arithmetic import exp, expm1, from_mpmath, log, precision, to_mpfrs
from symme.references.candidates import Candidate, real_part
from symme.references.panels import Panel
from symme.references.polished import STATES, beside
from symme.references.quantities import FLOAT_DIGITS, PreciseQuantity
from symme.references.scanning import emptied_points, extended_mesh, scanning_mesh, vectorised
from symme.references.univariate import Reference

if TYPE_CHECKING:
    import sympy

LOG_UNDERFLOW = -700.0
"""Floats cannot hold the exponential of much less than this, nor of much more than its negative."""

_LOG_TINY = -1e5
"""A difference with a lower logarithm is far past any digit that is checked."""
_FLOAT_ERROR = 1e-10
"""A precise answer with a greater error is measured in floats, by the adaptive rule."""

TRIAL_LEVELS = [0.3, 0.5, 0.7]
"""The quantiles at which a function is first tried, to see what it takes."""
_CENTRAL_MASS = 0.98
"""The mass of the interval that sets the scale of errors."""
_WORST_POINTS, _SPREAD_POINTS, _LEAST_HEIGHT = 50, 300, 1e-6
"""The reference is evaluated at the worst points, and at some across where f is not negligible."""


class Findings(NamedTuple):
    """How an answer p differs from the solution f, in gmpy2's floats or plain ones."""

    residuals: Objects
    """∫ g·p - a, for 1 and each constraint."""
    scales: Objects
    """E|g|, for the same functions."""
    negative_mass: mpfr
    entropy_gap: mpfr
    distance: mpfr
    settled: bool = True


def audit(reference: Reference, answer: Candidate) -> Findings:
    """Measure an answer in one variable, or on a finite domain."""
    with precision(reference.polished.working):
        auditor = _Auditor(reference)
        if isinstance(reference.problem.domain, FiniteDomain):
            return auditor.on_states(answer)
        empty = emptied_points(answer.problem.support, reference.problem.support)
        if answer.precise is not None:
            found = auditor.of_precise(answer.precise)
            strays = real_part(answer.precise.at(to_mpfrs(empty)))
        elif answer.pdf is not None:
            function, cheap = vectorised(answer.pdf, reference.density.ppf(TRIAL_LEVELS))
            found = auditor.of_function(function, cheap)
            strays = to_mpfrs(function(empty) if len(empty) else empty)
        else:
            assert answer.multipliers is not None
            return auditor.of_multipliers(answer.multipliers)
        errors = abs(strays[strays == strays]) / auditor.height()
        return found._replace(distance=_worst(np.append(errors, found.distance)))


class _Difference(NamedTuple):
    """p - f at some nodes, for an answer that has every digit. Floats hold its own first digits."""

    log_size: Floats
    sign: Floats
    entropy_factor: Floats
    """p·log(p/q) - f·log(f/q), over p - f."""
    negative_factor: Floats
    """|p| where p < 0, over p - f."""
    log_error: Floats
    """log of |p - f| / max(f, h), where h is the typical height."""


_Compare: TypeAlias = Callable[[Panel, Objects, Objects], tuple[Objects, Objects]]
"""From a panel, offsets on it and log f there, p and log(p/f)."""


class _Sample(NamedTuple):
    """An answer that is a function, at some nodes."""

    log_size: Floats
    """log|p| at the nodes themselves."""
    x: Floats
    """The floats nearest to the nodes."""
    p: Floats
    log_f: Floats


class _Auditor:
    def __init__(self, reference: Reference) -> None:
        self.reference, self.polished = reference, reference.polished
        self.problem, self.guide = reference.problem, reference.polished.guide
        self.model = self.polished.model
        plain = self.problem.settled(self.polished.multipliers)
        # -∫ f·log(f/q) = Σ λ·a
        self.entropy = mpfr(self.polished.weights @ plain.independent_targets.values)
        self.means, self.scales = self.polished.means(self.problem.constraints.stated)
        # An answer is held to the solution's mean where the value is an interval or has an error.
        uncertain = self.problem.targets.uncertain
        self.targets = self.means if uncertain else to_mpfrs(plain.targets.values)
        self.settled = True

    def on_states(self, answer: Candidate) -> Findings:
        model, domain = self.model, self.problem.domain
        assert isinstance(domain, FiniteDomain)
        positions = model.positions()
        stated = model.table(self.problem.constraints.stated, STATES, positions)
        log_priors = model.log_prior(STATES, positions)
        if answer.precise is not None:
            masses = real_part(answer.precise.on_states(domain, positions))
        elif answer.pdf is not None:
            masses = to_mpfrs(vectorised(answer.pdf, domain.values)[0](domain.values))
        else:
            masses = exp(log_priors - to_mpfrs(answer.multipliers) @ stated)
        true, held = exp(self.polished.logs(STATES, positions)), masses > 0
        return self._findings(
            residuals=stated @ masses - self.targets,
            negative_mass=abs(masses[masses < 0].sum()),
            entropy_gap=self.entropy + masses[held] @ (log(masses[held]) - log_priors[held]),
            distance=_worst(abs(masses - true)) / true.max(),
        )

    def of_multipliers(self, multipliers: Objects) -> Findings:
        change = to_mpfrs(self.polished.multipliers - multipliers)

        def compare(panel: Panel, offsets: Objects, log_f: Objects) -> tuple[Objects, Objects]:
            log_ratio = change @ self.model.table(self.problem.constraints.stated, panel, offsets)
            return exp(log_f + log_ratio), log_ratio

        return self._of_difference(compare, extended_mesh(self.reference), self._integral)

    def of_precise(self, answer: PreciseQuantity) -> Findings:
        """A formula, or a function of mpmath numbers."""

        def values(panel: Panel, offsets: Objects) -> Objects:
            # Where the exponent overflows floats, mpmath might never finish exp(-exp(x)).
            nodes = self.guide.anchors.beside(panel.anchor, to_floats(offsets))
            safe = np.isfinite(self.guide.exponent.at(nodes)) | bool(answer.formulas)
            p = np.full(len(offsets), mpfr(0), dtype=object)
            p[safe] = real_part(answer.beside(self.model.origin(panel), offsets[safe]))
            # Far out, a formula for a density may come to 0·inf.
            p[~(p == p) & ~(self.guide.log_at(nodes) > LOG_UNDERFLOW)] = mpfr(0)
            return p

        def roughly(x: Floats) -> Objects:
            with precision(2 * FLOAT_DIGITS):
                return _by_anchor(values, self.guide.anchors.locate(x))

        def compare(panel: Panel, offsets: Objects, log_f: Objects) -> tuple[Objects, Objects]:
            return (p := values(panel, offsets)), log(p) - log_f

        support = self.problem.domain
        assert isinstance(support, Interval)
        edges = to_floats(np.array(answer.edges(support, None), dtype=object))
        mesh = scanning_mesh(self.reference, lambda x: to_floats(log(abs(roughly(x)))), False)
        found = self._of_difference(compare, mesh := mesh.split_at(edges), _plain_sum)
        errors = [found.distance, *(abs(found.residuals) / np.where(self.scales, self.scales, 1))]
        if all(error < _FLOAT_ERROR for error in errors):
            return found
        return self.of_function(lambda x: to_floats(roughly(x)), False, mesh)

    def _of_difference(
        self, compare: _Compare, mesh: Mesh, rule: Callable[[Mesh, Integrand, Integrand], float]
    ) -> Findings:
        """Integrates p - f, which floats hold to many digits of its own size, however small."""
        seen: dict[bytes, _Difference] = {}
        height = self.height()

        def on_panel(panel: Panel, offsets: Objects) -> Objects:
            log_f = self.polished.logs(panel, offsets)
            (p, log_ratio), f = compare(panel, offsets, log_f), exp(log_f)
            gap = np.where(abs(log_ratio) < 1, f * expm1(log_ratio), p - f)
            entropy = log_f - self.model.log_prior(panel, offsets)
            entropy = entropy + np.where(p > 0, p * log_ratio / gap, 0)
            error = abs(gap) / np.maximum(f, height)
            negative = np.where(p < 0, -p / gap, 0)
            return np.array([log(abs(gap)), gap / abs(gap), entropy, negative, log(error)]).T

        def table(nodes: Nodes) -> _Difference:
            if (key := _key(nodes)) not in seen:
                size, *factors, error = to_floats(_by_anchor(on_panel, nodes)).T
                size[size < _LOG_TINY] = -np.inf
                sign, entropy, negative = np.nan_to_num(factors, posinf=0, neginf=0)
                seen[key] = _Difference(size, sign, entropy, negative, error)
            return seen[key]

        log_unit = table(mesh.nodes()).log_error.max()
        if not log_unit < -LOG_UNDERFLOW:
            return self._no_density()
        log_unit = max(log_unit, _LOG_TINY)

        def total(function: Integrand) -> mpfr:
            """∫ function·(p - f)"""
            scaled = rule(
                mesh,
                lambda nodes: table(nodes).log_size - log_unit,
                lambda nodes: table(nodes).sign * function(nodes),
            )
            return gmpy2.exp(log_unit) * scaled

        residuals = self.means - self.targets + np.array([total(g) for g in self._constraints()])
        gap = total(lambda nodes: table(nodes).entropy_factor)
        negative = total(lambda nodes: table(nodes).negative_factor)
        distance = _worst(exp([each.log_error.max() for each in seen.values()]))
        return self._findings(residuals, abs(negative), gap, distance)

    def of_function(
        self, function: Callable[[Floats], Floats], cheap: bool, scanned: Mesh | None = None
    ) -> Findings:
        """An answer in floats, which is `cheap` if it takes whole arrays."""
        guide = self.guide
        seen: dict[bytes, _Sample] = {}

        def sample(nodes: Nodes) -> _Sample:
            if (key := _key(nodes)) not in seen:
                x, anchors = nodes.x, nodes.anchors.pairs[nodes.anchor, 0]
                x = np.where(x == anchors, np.nextafter(x, np.copysign(np.inf, nodes.offset)), x)
                p, log_f = function(x), guide.logpdf(x.copy())
                # Far out, a formula for a density may come to 0·inf.
                p[np.isnan(p) & ~(log_f > LOG_UNDERFLOW)] = 0
                # Between floats, as beside a singular point, p is taken to vary as f does.
                shift = np.where(log_f > LOG_UNDERFLOW, guide.log_at(nodes) - log_f, 0)
                seen[key] = _Sample(np.log(abs(p)) + np.nan_to_num(shift), x, p, log_f)
            return seen[key]

        def total(factor: Integrand) -> float:
            """∫ factor·p"""
            return self._integral(
                mesh,
                lambda nodes: sample(nodes).log_size,
                lambda nodes: np.sign(sample(nodes).p) * factor(nodes),
            )

        def log_over_prior(nodes: Nodes) -> Floats:
            found = sample(nodes)
            return np.where(found.p > 0, found.log_size - guide.problem.log_prior(nodes), 0)

        mesh = scanned or scanning_mesh(self.reference, lambda x: np.log(abs(function(x))), cheap)
        if not (sample(mesh.nodes()).log_size < np.inf).all():
            return self._no_density()
        residuals = np.array([total(g) for g in self._constraints()]) - self.targets
        negative = abs(total(lambda nodes: (sample(nodes).p < 0).astype(np.float64)))
        # The shift by 1 keeps the tolerance above rounding where p is the prior itself.
        mass = residuals[0] + self.targets[0]
        gap = self.entropy + total(lambda nodes: log_over_prior(nodes) + 1) - mass
        distance = self._distance(_Sample(*np.hstack(list(seen.values()))))
        return self._findings(residuals, negative, gap, distance)

    def _findings(
        self, residuals: Objects, negative_mass: mpfr, entropy_gap: mpfr, distance: mpfr
    ) -> Findings:
        return Findings(residuals, self.scales, negative_mass, entropy_gap, distance, self.settled)

    def _no_density(self) -> Findings:
        nan = gmpy2.nan()
        return self._findings(self.targets * nan, nan, nan, gmpy2.inf())

    def _distance(self, sample: _Sample) -> mpfr:
        """The greatest error. Floats find where it is; the reference says how large."""
        height, f = self.height(), np.exp(np.fmax(sample.log_f, -np.inf))
        errors = np.nan_to_num(abs(sample.p - f) / np.maximum(f, height), nan=1)
        worst = np.argsort(np.where(np.isfinite(f), errors, 0))[-_WORST_POINTS:]
        # The float solution has errors of its own, which the answer may share.
        order = np.argsort(sample.x)
        order = order[(f[order] > _LEAST_HEIGHT * height) & np.isfinite(f[order])]
        chosen = np.concatenate([worst, order[:: 1 + len(order) // _SPREAD_POINTS], order[-1:]])
        exact = np.array(list(map(from_mpmath, self.reference.pdf(sample.x[chosen]))))
        return _worst(abs(exact - sample.p[chosen]) / np.maximum(exact, height))

    def height(self) -> float:
        """The mean of f over its central 98%. Unlike the peak, it is always finite."""
        lower, upper = self.reference.density.interval(_CENTRAL_MASS)
        return _CENTRAL_MASS / max(upper - lower, np.spacing(abs(upper)))

    def _constraints(self) -> list[Integrand]:
        """1, and each constraint as stated."""

        def row(formula: "sympy.Expr") -> Integrand:
            return lambda nodes: formula_table((formula,), nodes)[1]

        return [lambda nodes: np.ones(len(nodes.high)), *map(row, self.problem.stated_formulas)]

    def _integral(self, mesh: Mesh, log_at: Integrand, function: Integrand) -> float:
        try:
            return integrate(mesh, log_at, function)
        except ConvergenceError:
            # A rough answer is still to be measured, though by a plain sum.
            self.settled = False
            return _plain_sum(mesh, log_at, function)


def _plain_sum(mesh: Mesh, log_at: Integrand, function: Integrand) -> float:
    nodes = mesh.nodes()
    masses = np.exp(log_at(nodes) + nodes.log_weight)
    return float(np.where(masses > 0, function(nodes) * masses, 0).sum())


def _by_anchor(function: Callable[[Panel, Objects], Objects], nodes: Nodes) -> Objects:
    """A function of offsets on a panel, at nodes. Its first axis runs over them."""
    anchors = np.unique(nodes.anchor).tolist()
    parts = [function(beside(a), to_mpfrs(nodes.offset[nodes.anchor == a])) for a in anchors]
    return np.concatenate(parts)[np.argsort(np.argsort(nodes.anchor, kind="stable"))]


def _key(nodes: Nodes) -> bytes:
    return nodes.offset.tobytes() + nodes.anchor.tobytes()


def _worst(errors: Objects) -> mpfr:
    return max(gmpy2.inf() if gmpy2.is_nan(error) else error for error in errors)
