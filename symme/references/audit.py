"""Measuring an answer against the reference: on points, as multipliers, or as a function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symme._core.numbers import Floats, Objects, to_mp, to_mps
from symme._core.products import dot
from symme.errors import ConvergenceError, InputError
from symme.problem.constraints import formula_table
from symme.problem.domains import Points
from symme.quadrature.integrate import Integrand, integrate
from symme.quadrature.mesh import Mesh, Nodes
from symme.references.reference import Reference

_REACH = 1e150
_UNDERFLOW = -700.0


@dataclass(frozen=True)
class Findings:
    """All in mpmath numbers or floats, for an answer p."""

    residuals: Objects
    """∫ g·p - a, for 1 and each constraint."""
    negative_mass: Any
    entropy_gap: Any
    distance: Any
    settled: bool = True


class Audit:
    def __init__(self, reference: Reference) -> None:
        self.reference, self.polished = reference, reference.polished
        self.problem, self.guide = reference.problem, reference.polished.guide
        self.model = self.polished.model
        self.mp = self.model.mp
        self.targets = to_mps(self.problem.targets.values, self.mp)
        # -∫ f·log(f/q) = Σ λ·a
        self.entropy = to_mp(
            self.polished.weights @ self.problem.independent_targets.values, self.mp
        )
        self.means, self.scales = self.polished.integrate(
            lambda anchor, offsets, _: self.model.stated(anchor, offsets),
            lambda nodes: np.log(abs(self._stated(nodes)).max(axis=0)) + 50,
        )
        self.settled = True

    def on_points(self, multipliers: Objects | None, pdf: Any) -> Findings:
        model, mp, support = self.model, self.mp, self.problem.support
        assert isinstance(support, Points)
        points = model.points()
        stated, priors = model.stated(0, points), model.log_prior(0, points) + 0 * points
        if pdf is None:
            logs = priors - dot(stated.T, to_mps(multipliers, mp), mp)
            masses = model.exp(np.minimum(logs, 1e6))
        else:
            masses = to_mps(_vectorised(pdf, support.values)[0](support.values), mp)
        true = model.exp(self.polished.logs(0, points))
        terms = (p * (mp.log(p) - q) for p, q in zip(masses, priors, strict=True) if p > 0)
        errors = [mp.inf if mp.isnan(error) else error for error in abs(masses - true)]
        return Findings(
            dot(stated, masses, mp) - self.targets,
            mp.fsum(-p for p in masses if p < 0),
            self.entropy + mp.fsum(terms),
            max(errors) / true.max(),
        )

    def of_multipliers(self, multipliers: Objects) -> Findings:
        """Integrates p - f, which floats hold to many digits of its own size, however small."""
        model, mp, polished = self.model, self.mp, self.polished
        change = to_mps(polished.multipliers - multipliers, mp)
        weights, floor = to_mps(polished.weights, mp), mp.log(self._height())
        seen: dict[tuple[int, float], tuple[float, ...]] = {}

        def measure(anchor: int, offset: float) -> tuple[float, ...]:
            """log|p - f|, its sign, the factor that makes it p·log(p/q) - f·log(f/q), log error."""
            at = np.array([mp.mpf(offset)], dtype=object)
            relative = -mp.fdot(model.functions(anchor, at)[:, 0], weights)
            log = (model.log_prior(anchor, at) + 0 * at)[0] + relative
            rise = mp.fdot(model.stated(anchor, at)[:, 0], change)
            if not (rise and log + max(rise, 0) > -1e5):
                return -math.inf, 0.0, 0.0, -math.inf
            share = -mp.expm1(-min(abs(rise), 1000))
            size = log + max(rise, 0) + mp.log(share)
            factor = relative + max(rise, 0) + abs(rise) * (1 - share) / share
            return float(size), float(mp.sign(rise)), float(factor), float(size - max(log, floor))

        def table(nodes: Nodes) -> Floats:
            keys = list(zip(nodes.anchor.tolist(), nodes.offset.tolist(), strict=True))
            seen.update({key: measure(*key) for key in keys if key not in seen})
            return np.array([seen[key] for key in keys]).T

        mesh = self._mesh()
        unit = table(mesh.nodes())[3].max()
        if unit > -_UNDERFLOW:
            return Findings(self.targets * mp.nan, 0, mp.nan, mp.inf)
        unit = max(unit, -1e5)

        def total(function: Integrand) -> Any:
            scaled = self._integral(
                mesh, lambda at: table(at)[0] - unit, lambda at: table(at)[1] * function(at)
            )
            return mp.exp(unit) * scaled

        residuals = self.means - self.targets + np.array([total(g) for g in self._constraints()])
        gap = total(lambda nodes: table(nodes)[2])
        distance = mp.exp(min(max(row[3] for row in seen.values()), 1e6))
        return Findings(residuals, 0, gap, distance, self.settled)

    def of_function(self, pdf: Callable[[Any], Any]) -> Findings:
        guide, mp = self.guide, self.mp
        function, quick = _vectorised(pdf, self.reference.density.ppf([0.3, 0.5, 0.7]))
        seen: dict[bytes, tuple[Floats, ...]] = {}

        def table(nodes: Nodes) -> tuple[Floats, ...]:
            """log|p| at the nodes; then the floats nearest to them, and p and log f at those."""
            if (key := nodes.offset.tobytes() + nodes.anchor.tobytes()) not in seen:
                x, anchors = nodes.x, nodes.anchors.pairs[nodes.anchor, 0]
                x = np.where(x == anchors, np.nextafter(x, np.copysign(np.inf, nodes.offset)), x)
                values, logs = function(x), guide.logpdf(x.copy())
                # Far out, a formula for a density may come to 0·inf.
                values[np.isnan(values) & ~(logs > _UNDERFLOW)] = 0
                # Between floats, as beside a singular point, p is taken to vary as f does.
                shift = np.where(logs > _UNDERFLOW, guide.log_at(nodes) - logs, 0)
                seen[key] = np.log(abs(values)) + np.nan_to_num(shift), x, values, logs
            return seen[key]

        def total(factor: Integrand) -> float:
            return self._integral(
                mesh, lambda at: table(at)[0], lambda at: np.sign(table(at)[2]) * factor(at)
            )

        def surprise(nodes: Nodes) -> Floats:
            logs, _, values, _ = table(nodes)
            return np.where(values > 0, logs - guide.problem.log_prior(nodes), 0)

        mesh = self._scanning_mesh(4096 if quick else 512)
        if not (table(mesh.nodes())[0] < np.inf).all():
            return Findings(self.targets * mp.nan, mp.nan, mp.nan, mp.inf)
        residuals = np.array([total(g) for g in self._constraints()]) - self.targets
        negative = abs(total(lambda nodes: (table(nodes)[2] < 0).astype(np.float64)))
        # The shift keeps the tolerance above rounding where p is the prior itself.
        mass = residuals[0] + self.targets[0]
        gap = self.entropy + total(lambda nodes: surprise(nodes) + 1) - mass
        distance = self._farthest(*np.hstack([rows[1:] for rows in seen.values()]))
        return Findings(residuals, negative, gap, distance, self.settled)

    def _farthest(self, x: Floats, values: Floats, logs: Floats) -> Any:
        """The greatest error. Floats find where it is; the reference says how large."""
        height = self._height()
        true = np.exp(np.fmax(logs, -np.inf))
        scales = np.maximum(true, height)
        errors = np.where(np.isfinite(true), np.nan_to_num(abs(values - true) / scales, nan=1), 0)
        # The float solution has errors of its own, which the answer may share.
        order = np.argsort(x)
        order = order[(true[order] > 1e-6 * height) & np.isfinite(true[order])]
        spread = order[:: 1 + len(order) // 300]
        chosen = np.concatenate([np.argsort(errors)[-50:], spread, order[-1:]])
        exact = np.array([self.mp.convert(f) for f in self.reference.pdf(x[chosen])])
        found = abs(exact - values[chosen]) / np.maximum(exact, height)
        return max(self.mp.inf if self.mp.isnan(error) else error for error in found)

    def _height(self) -> float:
        """The mean of f over its central 98%. Unlike the peak, it is always finite."""
        lower, upper = self.reference.density.interval(0.98)
        return 0.98 / max(upper - lower, np.spacing(abs(upper)))

    def _stated(self, nodes: Nodes) -> Floats:
        return formula_table(self.problem.stated_formulas, nodes)

    def _constraints(self) -> list[Integrand]:
        def row(formula: Any) -> Integrand:
            return lambda nodes: formula_table((formula,), nodes)[1]

        return [lambda nodes: np.ones(len(nodes.high)), *map(row, self.problem.stated_formulas)]

    def _integral(self, mesh: Mesh, log_at: Integrand, function: Integrand) -> float:
        try:
            return integrate(mesh, log_at, function)
        except ConvergenceError:
            # A rough answer is still to be judged, though by a plain sum.
            self.settled = False
            nodes = mesh.nodes()
            masses = np.exp(log_at(nodes) + nodes.log_weight)
            return float(np.where(masses > 0, function(nodes) * masses, 0).sum())

    def _mesh(self) -> Mesh:
        """The reference's panels, carried far along any open end, where an answer may rise."""
        mesh, support = self.guide.mesh, self.problem.support
        assert mesh is not None
        panels = list(zip(mesh.anchor, mesh.start, mesh.stop, mesh.cut, strict=True))
        for side, end in ((-1, support.lower), (1, support.upper)):
            ratio = 4.0
            while end == side * math.inf:
                anchor, start, stop, _ = panels[-(side > 0)]
                edge = stop if side > 0 else start
                if not 0 < side * edge < _REACH:
                    break
                panels[-(side > 0)] = anchor, start, stop, 0
                further = anchor, min(edge, edge * ratio), max(edge, edge * ratio), side
                panels.insert(len(panels) if side > 0 else 0, further)
                ratio = min(ratio**1.5, 1e30)
        return Mesh(mesh.anchors, *map(np.array, zip(*panels, strict=True)))

    def _scanning_mesh(self, count: int) -> Mesh:
        """About `count` panels, spread evenly by panel and by length, to catch narrow faults."""
        mesh = self._mesh()
        lower, upper = self.problem.support.floats()
        if not math.isfinite(upper - lower):
            lower, upper = self.reference.density.interval(1 - 1e-9)
        origins = mesh.anchors.pairs[mesh.anchor, 0]
        start, stop = (np.clip(end + origins, lower, upper) for end in (mesh.start, mesh.stop))
        shares = (1 / len(mesh) + np.nan_to_num((stop - start) / (upper - lower))) / 2
        return mesh.split(np.where(mesh.cut, 1, np.ceil(count * shares).astype(np.int64)))


def _vectorised(pdf: Any, trial: Floats) -> tuple[Callable[[Floats], Floats], bool]:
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
