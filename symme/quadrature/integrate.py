"""Expectations under a density, refined until two rules agree."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from symme._core.numbers import Floats
from symme.errors import ConvergenceError, Wording
from symme.quadrature.mesh import CHECK, MAIN, LogDensity, Mesh, Nodes
from symme.quadrature.refinement import COUNT
from symme.quadrature.rules import Rule, lobatto

Integrand: TypeAlias = Callable[[Nodes], Floats]
"""A function g at nodes."""

_TOLERANCE = 1e-14
"""A panel is split while its two rules differ by more than this, relative to E|g|."""
_ACCEPTED = 1e-9
"""The error, relative to E|g|, that is accepted when rounding in g stops the refinement."""
_MAX_PANELS, _MAX_ROUNDS = 20_000, 300
"""Limits on the work spent on an integrand that is rough everywhere, or singular at a point."""
_PIECES = 3
"""The number of pieces into which a panel is split."""
_LOG_UNDERFLOW = -800
"""A node whose log mass is under this has no mass in floats, so g may overflow there."""
_LARGEST_PANEL = 1e290
"""Where the sum overflows, a panel over this counts as overflowing too."""
_NEGLIGIBLE_TAIL = 1e-4 * _TOLERANCE
"""Nothing is added past a cut panel that holds less than this share of E|g|."""
_SMALL_TAIL = 1e-3 * _ACCEPTED
"""Past a cut panel with less than this share, a falling tail that fits no power is left out."""
_FLAT_SLOPE, _FLAT_BEND = 1e-9, 1e-7
"""The slope and curvature of a log-log plot that rounding alone can give to a level tail."""
_MIN_DECADES = 2
"""A level tail shows divergence only at a cut this many powers of ten from an offset of 1."""

_OVERFLOW = "is infinite in floats where the density has mass"

_WITH_LOBATTO, _WITH_GAUSS = (
    Rule(*map(np.concatenate, zip(MAIN, check, strict=True))) for check in (lobatto(15), CHECK)
)
"""The nodes that give the integral, and then those that check it. Only Lobatto's see every jump."""


def integrate(
    mesh: Mesh, log_at: LogDensity, function: Integrand, power: int = 1, may_jump: bool = True
) -> float:
    """∫ g**power·f over the mesh and past its cuts; ±inf or NaN where that diverges.

    Without `may_jump`, g must be smooth within each panel.
    """
    both = _WITH_LOBATTO if may_jump else _WITH_GAUSS

    def terms_on(part: Mesh) -> Floats:
        """The terms of both rules, with a row for each panel."""
        nodes = part.nodes(both)
        values, logs = function(nodes), log_at(nodes) + nodes.log_weight
        terms = np.sign(values) ** power * np.exp(power * np.log(abs(values)) + logs)
        counted = np.isfinite(logs) & ((logs > _LOG_UNDERFLOW) | np.isfinite(values))
        return np.where(counted, terms, 0).reshape(len(part), len(both.nodes))

    with np.errstate(all="ignore"):
        terms = terms_on(mesh)
        sizes = abs(terms[:, :COUNT]).sum(axis=1)
        finite = np.isfinite(sizes)
        if sizes[finite].sum() == math.inf:
            finite = sizes < _LARGEST_PANEL
        overflows = False
        if not finite.all():
            nodes = mesh.take(~finite).nodes()
            lost = np.exp(log_at(nodes) + nodes.log_weight)
            if lost[np.isnan(terms[~finite, :COUNT]).ravel()].sum() > _ACCEPTED:
                return math.nan
            overflows = lost.sum() > _ACCEPTED
            if overflows and not (~finite & (mesh.cut * mesh.start > 0)).any():
                raise _unconfirmed(_OVERFLOW)
            mesh, terms = mesh.keep(finite), terms[finite]
        size = abs(terms[:, :COUNT]).sum()
        tails = [
            _past_cut(mesh.take(np.array([p])), log_at, terms[p, :COUNT], size)
            for p in np.flatnonzero(mesh.cut)
        ]
        if not math.isfinite(sum(tails)):
            return sum(tails)
        if overflows:
            raise _unconfirmed(_OVERFLOW)
        for _ in range(_MAX_ROUNDS):
            terms[~np.isfinite(terms)] = 0
            sums, size = terms[:, :COUNT].sum(axis=1), abs(terms[:, :COUNT]).sum()
            errors = sums - terms[:, COUNT:].sum(axis=1)
            coarse = (abs(errors) > _TOLERANCE * size) & mesh.divisible()
            if not coarse.any() or len(mesh) > _MAX_PANELS:
                break
            pieces = np.where(coarse, _PIECES, 1)
            mesh, fresh = mesh.split(pieces), coarse.repeat(pieces)
            terms = terms.repeat(pieces, axis=0)
            terms[fresh] = terms_on(mesh.take(fresh))
    if not math.hypot(*errors) <= _ACCEPTED * size:
        raise _unconfirmed("is too rough or too singular")
    return math.fsum([*sums, *tails])


def _past_cut(panel: Mesh, log_at: LogDensity, terms: Floats, size: float) -> float:
    """The integral past a panel's cut, extrapolated from its terms. `size` is E|g|.

    The tail is taken as a power of the offset, or as such a power times the offset's logarithm.
    """
    if not abs(terms).sum() > _NEGLIGIBLE_TAIL * size:
        return 0.0
    side = int(panel.cut[0])
    edge = panel.stop[0] if side > 0 else panel.start[0]
    outwards = [0, COUNT // 2, COUNT - 1][::side]
    nodes = panel.nodes().take(outwards)
    # Against t = log|offset|, counted outwards from the edge, a power is exp(slope·t).
    t = np.log(nodes.offset / edge) * np.sign(side * edge)
    log_integrand = np.log(abs(terms[outwards])) - nodes.log_weight + np.log(abs(nodes.offset))
    log_density = log_at(nodes) + np.log(abs(nodes.offset))

    def derivatives(values: Floats) -> tuple[float, float]:
        """The first and second derivatives in t, by differences."""
        inner, outer = np.diff(values) / np.diff(t)
        return outer, (outer - inner) / (t[-1] - t[0]) * 2

    slope, bend = derivatives(log_integrand)
    is_far = abs(math.log10(abs(edge) or 1)) > _MIN_DECADES
    # Nearer in, the integrand's logarithm must rise and be convex in the offset itself.
    inner, outer = np.diff(log_integrand - t) / np.diff(nodes.offset / edge)
    is_convex = side * edge > 0 and outer > -_FLAT_SLOPE and outer > inner - _FLAT_SLOPE
    if is_convex or (slope > -_FLAT_SLOPE and bend > -_FLAT_BEND and is_far):
        return math.copysign(math.inf, terms[outwards[-1]])
    for logs in (log_integrand, log_density):
        # The integrand as exp(logs) times a factor that is linear in t.
        factors = np.sign(terms[outwards]) * np.exp(log_integrand - logs)
        (rate, drift), (growth, curve) = derivatives(logs), derivatives(factors)
        mass = np.exp(logs[-1] - rate * t[-1]) / -rate
        mean = factors[-1] - growth * (t[-1] + 1 / rate)
        error = mass * (abs(mean) * min(abs(drift) / rate**2, 1) + abs(curve) / rate**2)
        if rate < 0 and error <= _ACCEPTED * size:
            return float(mass * mean)
    if abs(terms).sum() <= _SMALL_TAIL * size and not slope > 0:
        return 0.0
    raise _unconfirmed("has not died away where floats give out")


def _unconfirmed(reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"The expectation could not be confirmed: the integrand {reason}. It may diverge.",
        Wording(" Try expect with lb and ub that leave out the difficult part.", ""),
    )
