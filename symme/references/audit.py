"""Measuring an answer against the reference: on points, as multipliers, or as a function."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from mpmath import mpf

from symme._core.numbers import Floats, Objects, to_mp, to_mps
from symme._core.products import dot
from symme.errors import ConvergenceError, InputError
from symme.problem.constraints import formula_table
from symme.problem.domains import Points
from symme.quadrature.integrate import Integrand, integrate
from symme.quadrature.mesh import Mesh, Nodes
from symme.references.candidates import Candidate, Pdf
from symme.references.univariate import Reference

if TYPE_CHECKING:
    import sympy

LOG_UNDERFLOW = -700.0
"""Floats cannot hold the exponential of much less than this, nor of much more than its negative."""

_LOG_TINY, _LOG_HUGE = -1e5, 1e6
"""Logarithms are held within these, far past any digit that is checked, to keep mpmath quick."""
_LOG_RATIO_LIMIT = 1000
"""Past this |log(p/f)|, the smaller of the two adds nothing to their difference in floats."""

_FARTHEST = 1e150
_FIRST_RATIO, _MAX_RATIO = 4.0, 1e30
"""An open end is followed to `_FARTHEST`, on panels whose ends differ by ever greater factors."""

_ARRAY_PANELS, _SCALAR_PANELS = 4096, 512
"""On which a function is scanned: fewer if it must be called for one x at a time."""
_CENTRAL_MASS, _SCANNED_MASS = 0.98, 1 - 1e-9
"""The masses of the interval that sets the scale of errors, and of that which is scanned evenly."""
_WORST_POINTS, _SPREAD_POINTS, _LEAST_HEIGHT = 50, 300, 1e-6
"""The reference is evaluated at the worst points, and at some across where f is not negligible."""


class Findings(NamedTuple):
    """How an answer p differs from the solution f, in mpmath numbers or floats."""

    residuals: Objects
    """∫ g·p - a, for 1 and each constraint."""
    scales: Objects
    """E|g|, for the same functions."""
    negative_mass: mpf
    entropy_gap: mpf
    distance: mpf
    settled: bool = True


def audit(reference: Reference, answer: Candidate) -> Findings:
    """Measure an answer in one variable."""
    auditor = _Auditor(reference)
    if isinstance(reference.problem.domain, Points):
        return auditor.on_points(answer)
    if answer.pdf is not None:
        return auditor.of_function(answer.pdf)
    assert answer.multipliers is not None
    return auditor.of_multipliers(answer.multipliers)


class _Difference(NamedTuple):
    """p - f for an answer with multipliers, at one node or at each of many."""

    log_size: Any
    sign: Any
    entropy_factor: Any
    """p·log(p/q) - f·log(f/q), over p - f."""
    log_error: Any
    """log of |p - f| / max(f, h), where h is the typical height."""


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
        self.mp = self.model.mp
        self.targets = to_mps(self.problem.targets.values, self.mp)
        # -∫ f·log(f/q) = Σ λ·a
        entropy = self.polished.weights @ self.problem.independent_targets.values
        self.entropy = to_mp(entropy, self.mp)
        self.means, self.scales = self.polished.means(self.problem.constraints.stated)
        self.settled = True

    def on_points(self, answer: Candidate) -> Findings:
        model, mp, support = self.model, self.mp, self.problem.support
        assert isinstance(support, Points)
        points = model.points()
        stated = model.table(self.problem.constraints.stated, 0, points)
        log_priors = model.log_prior(0, points) + 0 * points
        if answer.pdf is None:
            logs = log_priors - dot(stated.T, to_mps(answer.multipliers, mp), mp)
            masses = model.exp(np.minimum(logs, _LOG_HUGE))
        else:
            function, _ = _vectorised(answer.pdf, support.values)
            masses = to_mps(function(support.values), mp)
        true = model.exp(self.polished.logs(0, points))
        terms = (p * (mp.log(p) - log) for p, log in zip(masses, log_priors, strict=True) if p > 0)
        return self._findings(
            residuals=dot(stated, masses, mp) - self.targets,
            negative_mass=mp.fsum(-p for p in masses if p < 0),
            entropy_gap=self.entropy + mp.fsum(terms),
            distance=self._worst(abs(masses - true)) / true.max(),
        )

    def of_multipliers(self, multipliers: Objects) -> Findings:
        """Integrates p - f, which floats hold to many digits of its own size, however small."""
        model, mp, problem = self.model, self.mp, self.problem
        change = to_mps(self.polished.multipliers - multipliers, mp)
        weights, log_height = to_mps(self.polished.weights, mp), mp.log(self._height())
        seen: dict[tuple[int, float], _Difference] = {}

        def difference(anchor: int, offset: float) -> _Difference:
            at = np.array([mp.mpf(offset)], dtype=object)
            exponent = mp.fdot(model.table(problem.functions, anchor, at)[:, 0], weights)
            log_f = (model.log_prior(anchor, at) + 0 * at)[0] - exponent
            log_ratio = mp.fdot(model.table(problem.constraints.stated, anchor, at)[:, 0], change)
            rise = max(log_ratio, 0)
            if not (log_ratio and log_f + rise > _LOG_TINY):
                return _Difference(-math.inf, 0.0, 0.0, -math.inf)
            # |p - f| is this share of max(p, f).
            share = -mp.expm1(-min(abs(log_ratio), _LOG_RATIO_LIMIT))
            log_size = log_f + rise + mp.log(share)
            factor = rise - exponent + abs(log_ratio) * (1 - share) / share
            log_error = log_size - max(log_f, log_height)
            return _Difference(*map(float, (log_size, mp.sign(log_ratio), factor, log_error)))

        def table(nodes: Nodes) -> _Difference:
            keys = list(zip(nodes.anchor.tolist(), nodes.offset.tolist(), strict=True))
            seen.update({key: difference(*key) for key in keys if key not in seen})
            return _Difference(*np.array([seen[key] for key in keys]).T)

        mesh = self._extended_mesh()
        log_unit = table(mesh.nodes()).log_error.max()
        if log_unit > -LOG_UNDERFLOW:
            return self._findings(self.targets * mp.nan, 0, mp.nan, mp.inf)
        log_unit = max(log_unit, _LOG_TINY)

        def total(function: Integrand) -> mpf:
            """∫ function·(p - f)"""
            scaled = self._integral(
                mesh,
                lambda nodes: table(nodes).log_size - log_unit,
                lambda nodes: table(nodes).sign * function(nodes),
            )
            return mp.exp(log_unit) * scaled

        residuals = self.means - self.targets + np.array([total(g) for g in self._constraints()])
        gap = total(lambda nodes: table(nodes).entropy_factor)
        distance = mp.exp(min(max(each.log_error for each in seen.values()), _LOG_HUGE))
        return self._findings(residuals, 0, gap, distance)

    def of_function(self, pdf: Pdf) -> Findings:
        guide, mp = self.guide, self.mp
        function, takes_arrays = _vectorised(pdf, self.reference.density.ppf([0.3, 0.5, 0.7]))
        seen: dict[bytes, _Sample] = {}

        def sample(nodes: Nodes) -> _Sample:
            if (key := nodes.offset.tobytes() + nodes.anchor.tobytes()) not in seen:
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

        mesh = self._scanning_mesh(_ARRAY_PANELS if takes_arrays else _SCALAR_PANELS)
        if not (sample(mesh.nodes()).log_size < np.inf).all():
            return self._findings(self.targets * mp.nan, mp.nan, mp.nan, mp.inf)
        residuals = np.array([total(g) for g in self._constraints()]) - self.targets
        negative = abs(total(lambda nodes: (sample(nodes).p < 0).astype(np.float64)))
        # The shift by 1 keeps the tolerance above rounding where p is the prior itself.
        mass = residuals[0] + self.targets[0]
        gap = self.entropy + total(lambda nodes: log_over_prior(nodes) + 1) - mass
        distance = self._distance(_Sample(*np.hstack(list(seen.values()))))
        return self._findings(residuals, negative, gap, distance)

    def _findings(
        self, residuals: Objects, negative_mass: mpf, entropy_gap: mpf, distance: mpf
    ) -> Findings:
        return Findings(residuals, self.scales, negative_mass, entropy_gap, distance, self.settled)

    def _distance(self, sample: _Sample) -> mpf:
        """The greatest error. Floats find where it is; the reference says how large."""
        height, f = self._height(), np.exp(np.fmax(sample.log_f, -np.inf))
        errors = np.nan_to_num(abs(sample.p - f) / np.maximum(f, height), nan=1)
        worst = np.argsort(np.where(np.isfinite(f), errors, 0))[-_WORST_POINTS:]
        # The float solution has errors of its own, which the answer may share.
        order = np.argsort(sample.x)
        order = order[(f[order] > _LEAST_HEIGHT * height) & np.isfinite(f[order])]
        chosen = np.concatenate([worst, order[:: 1 + len(order) // _SPREAD_POINTS], order[-1:]])
        exact = np.array([self.mp.convert(value) for value in self.reference.pdf(sample.x[chosen])])
        return self._worst(abs(exact - sample.p[chosen]) / np.maximum(exact, height))

    def _worst(self, errors: Objects) -> mpf:
        return max(self.mp.inf if self.mp.isnan(error) else error for error in errors)

    def _height(self) -> float:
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
            nodes = mesh.nodes()
            masses = np.exp(log_at(nodes) + nodes.log_weight)
            return float(np.where(masses > 0, function(nodes) * masses, 0).sum())

    def _extended_mesh(self) -> Mesh:
        """The reference's panels, carried far along any open end, where an answer may rise."""
        mesh, support = self.guide.mesh, self.problem.support
        assert mesh is not None
        panels = list(zip(mesh.anchor, mesh.start, mesh.stop, mesh.cut, strict=True))
        for side, end, outermost in ((-1, support.lower, 0), (1, support.upper, -1)):
            ratio = _FIRST_RATIO
            while end == side * math.inf:
                anchor, start, stop, _ = panels[outermost]
                edge = stop if side > 0 else start
                if not 0 < side * edge < _FARTHEST:
                    break
                panels[outermost] = anchor, start, stop, 0
                further = anchor, min(edge, edge * ratio), max(edge, edge * ratio), side
                panels.insert(len(panels) if side > 0 else 0, further)
                ratio = min(ratio**1.5, _MAX_RATIO)
        return Mesh.from_panels(mesh.anchors, panels)

    def _scanning_mesh(self, count: int) -> Mesh:
        """About `count` panels, spread evenly by panel and by length, to catch narrow faults."""
        mesh = self._extended_mesh()
        lower, upper = self.problem.support.floats()
        if not math.isfinite(upper - lower):
            lower, upper = self.reference.density.interval(_SCANNED_MASS)
        origins = mesh.anchors.pairs[mesh.anchor, 0]
        start, stop = (np.clip(end + origins, lower, upper) for end in (mesh.start, mesh.stop))
        shares = (1 / len(mesh) + np.nan_to_num((stop - start) / (upper - lower))) / 2
        return mesh.split(np.where(mesh.cut, 1, np.ceil(count * shares).astype(np.int64)))


def _vectorised(pdf: Pdf, trial: Floats) -> tuple[Callable[[Floats], Floats], bool]:
    """The function on arrays, and whether it takes them itself."""

    def whole(x: Floats) -> Floats:
        if np.iscomplexobj(values := pdf(x.copy())):
            raise InputError("The pdf gave complex numbers. Return their real part.")
        return np.array(values, dtype=np.float64).reshape(x.shape)

    def one(x: float) -> float:
        try:
            value = pdf(x)
        except ArithmeticError:
            return math.nan
        try:
            return float(value.item() if isinstance(value, np.generic) else value)
        except (TypeError, ValueError):
            raise InputError(f"The pdf gave {value!r:.60} at {x}, not a real number.") from None

    try:
        whole(trial)
    except (TypeError, ValueError, AttributeError, LookupError):
        return lambda x: np.array([one(each) for each in x.tolist()]), False
    return whole, True
