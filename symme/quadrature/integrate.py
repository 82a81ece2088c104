"""Expectations under a density, refined until two rules agree."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from symme._core.numbers import Floats
from symme.errors import ConvergenceError
from symme.quadrature.mesh import MAIN, LogDensity, Mesh, Nodes
from symme.quadrature.refinement import COUNT
from symme.quadrature.rules import Rule

Integrand: TypeAlias = Callable[[Nodes], Floats]

_TOLERANCE = 1e-14
_ACCEPTED = 1e-9
"""The error, relative to E|g|, that is accepted when rounding in g stops the refinement."""
_MOST_PANELS = 20_000
_MOST_ROUNDS = 300


def _lobatto(count: int) -> Rule:
    """A rule that all but touches both ends, so that no jump hides outside its nodes."""
    legendre = np.polynomial.legendre.Legendre.basis(count - 1)
    inner = legendre.deriv().roots().real
    inner -= legendre.deriv()(inner) / legendre.deriv(2)(inner)
    x = np.concatenate([[-1], inner, [1]])
    weights = 1 / legendre(x) ** 2
    return Rule(np.clip((1 + x) / 2, 1e-14, 1 - 1e-14), weights / weights.sum())


_BOTH = Rule(*map(np.concatenate, zip(MAIN, _lobatto(15), strict=True)))


def integrate(mesh: Mesh, log_at: LogDensity, function: Integrand, power: int = 1) -> float:
    """∫ g**power·f over the mesh and past its cuts; ±inf or NaN where that diverges."""

    def terms_on(part: Mesh) -> Floats:
        nodes = part.nodes(_BOTH)
        values, logs = function(nodes), log_at(nodes) + nodes.log_weight
        terms = np.sign(values) ** power * np.exp(power * np.log(abs(values)) + logs)
        return np.where(np.isfinite(logs) & ((logs > -800) | np.isfinite(terms)), terms, 0).reshape(
            len(part), len(_BOTH.nodes)
        )

    with np.errstate(all="ignore"):
        terms = terms_on(mesh)
        if not (finite := np.isfinite(abs(terms[:, :COUNT]).max(axis=1))).all():
            nodes = mesh.take(~finite).nodes()
            lost = np.exp(log_at(nodes) + nodes.log_weight)
            if lost[np.isnan(terms[~finite, :COUNT]).ravel()].sum() > _ACCEPTED:
                return math.nan
            if lost.sum() > _ACCEPTED:
                raise _unsettled("is infinite in floats where the density has mass")
            mesh, terms = mesh.keep(finite), terms[finite]
        size = abs(terms[:, :COUNT]).sum()
        ends = np.flatnonzero(mesh.cut)
        beyond = [_beyond(mesh.take(np.array([p])), log_at, terms[p, :COUNT], size) for p in ends]
        if not math.isfinite(sum(beyond)):
            return sum(beyond)
        for _ in range(_MOST_ROUNDS):
            terms[~np.isfinite(terms)] = 0
            sums, size = terms[:, :COUNT].sum(axis=1), abs(terms[:, :COUNT]).sum()
            errors = sums - terms[:, COUNT:].sum(axis=1)
            coarse = (abs(errors) > _TOLERANCE * size) & mesh.divisible()
            if not coarse.any() or len(mesh) > _MOST_PANELS:
                break
            pieces = 1 + 2 * coarse
            mesh, fresh = mesh.split(pieces), coarse.repeat(pieces)
            terms = terms.repeat(pieces, axis=0)
            terms[fresh] = terms_on(mesh.take(fresh))
    if not math.hypot(*errors) <= _ACCEPTED * size:
        raise _unsettled("is too rough or too singular")
    return math.fsum([*sums, *beyond])


def _beyond(panel: Mesh, log_at: LogDensity, terms: Floats, size: float) -> float:
    """The integral past a cut: negligible, or that of a power of the offset or its logarithm."""
    if not abs(terms).sum() > 1e-4 * _TOLERANCE * size:
        return 0.0
    side = int(panel.cut[0])
    edge = (panel.stop if side > 0 else panel.start)[0]
    chosen = [0, COUNT // 2, COUNT - 1][::side]
    nodes = panel.nodes().take(chosen)
    # Against t = log|offset|, counted outwards from the edge, a power is exp(slope·t).
    places = np.log(nodes.offset / edge) * np.sign(side * edge)
    whole = np.log(abs(terms[chosen])) - nodes.log_weight + np.log(abs(nodes.offset))
    density = log_at(nodes) + np.log(abs(nodes.offset))

    def slopes(values: Floats) -> tuple[float, float]:
        inner, outer = np.diff(values) / np.diff(places)
        return outer, (outer - inner) / (places[-1] - places[0]) * 2

    slope, bend = slopes(whole)
    if slope > -1e-9 and bend > -1e-7 and abs(math.log10(abs(edge) or 1)) > 2:
        return math.copysign(math.inf, terms[chosen[-1]])
    for logs in (whole, density):
        # The integrand as exp(logs) times a factor that is linear in t.
        factors = np.sign(terms[chosen]) * np.exp(whole - logs)
        (rate, drift), (growth, curve) = slopes(logs), slopes(factors)
        mass = np.exp(logs[-1] - rate * places[-1]) / -rate
        mean = factors[-1] - growth * (places[-1] + 1 / rate)
        doubt = mass * (abs(mean) * min(abs(drift) / rate**2, 1) + abs(curve) / rate**2)
        if rate < 0 and doubt <= _ACCEPTED * size:
            return float(mass * mean)
    if abs(terms).sum() <= 1e-3 * _ACCEPTED * size and not slope > 0:
        return 0.0
    raise _unsettled("has not died away where floats give out")


def _unsettled(reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"The expectation could not be confirmed: the integrand {reason}."
        " It may diverge. Try expect with lb and ub that leave out the difficult part."
    )
