"""Expectations under a density, refined until two rules agree."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from symme.arithmetic import Floats, Mask
from symme.errors import ConvergenceError
from symme.numerics.mesh import MAIN, Mesh, Nodes
from symme.numerics.refinement import COUNT, LogDensity
from symme.numerics.rules import Rule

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
        if not (finite := np.isfinite(terms[:, :COUNT]).all(axis=1)).all():
            nodes = mesh.take(~finite).nodes()
            lost = np.exp(log_at(nodes) + nodes.log_weight)
            if lost[np.isnan(terms[~finite, :COUNT]).ravel()].sum() > _ACCEPTED:
                return math.nan
            if lost.sum() > _ACCEPTED:
                raise _unsettled("is infinite in floats where the density has mass")
            mesh, terms = within(mesh, finite), terms[finite]
        size = abs(terms[:, :COUNT]).sum()
        ends = np.flatnonzero(mesh.cut)
        beyond = [_beyond(mesh.take(np.array([p])), terms[p, :COUNT], size) for p in ends]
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


def within(mesh: Mesh, kept: Mask) -> Mesh:
    """The kept panels, with a cut wherever one borders on a panel that is left out."""
    cut = mesh.cut.copy()
    cut[:-1][~kept[1:]] = 1
    cut[1:][~kept[:-1]] = -1
    return replace(mesh, cut=cut).take(kept)


def _beyond(panel: Mesh, terms: Floats, size: float) -> float:
    """The integral past a cut, where the integrand must be negligible or a power of the offset."""
    nodes, side = panel.nodes(), int(panel.cut[0])
    edge = (panel.stop if side > 0 else panel.start)[0]
    chosen = [0, COUNT // 2, COUNT - 1][::side]
    offsets = nodes.offset[chosen]
    # The integrand per unit of log|offset|, against that logarithm counted outwards.
    logs = np.log(abs(terms[chosen])) - nodes.log_weight[chosen] + np.log(abs(offsets))
    places = np.log(offsets / edge) * np.sign(side * edge)
    inner, outer = np.diff(logs) / np.diff(places)
    if not abs(terms).sum() > 1e-4 * _TOLERANCE * size:
        return 0.0
    sign = math.copysign(1, terms[chosen[-1]])
    if outer > -1e-9 and outer > inner - 1e-7 and abs(math.log10(abs(edge) or 1)) > 2:
        return sign * math.inf
    rest = np.exp(logs[-1] - outer * places[-1]) / -outer
    # A slope that drifts by d for each unit changes the rest by about d / slope² of itself.
    drift = abs(outer - inner) / (places[-1] - places[0]) * 2
    if outer < 0 and rest * min(drift / outer**2, 1) <= _ACCEPTED * size:
        return sign * float(rest)
    if abs(terms).sum() <= 1e-3 * _ACCEPTED * size and not outer > 0:
        return 0.0
    raise _unsettled("has not died away where floats give out")


def _unsettled(reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"The expectation could not be confirmed: the integrand {reason}."
        " It may diverge. Try expect with lb and ub that leave out the difficult part."
    )
