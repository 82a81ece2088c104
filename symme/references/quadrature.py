"""Quadrature in one variable at any precision.

`cover` chooses panels from the float solution, and `resolve` refines them under Gauss–Legendre's
rule. mpmath's tanh-sinh rule and Fejér's rule, which share no node with it, check the result.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.numbers import Context, Exact, Floats, Objects, exact_array, to_mp, to_mps
from symme._core.products import dot
from symme.errors import ConvergenceError
from symme.quadrature.estimate import PairedRules
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.rules import gauss, legendre_pair
from symme.solvers.solution import UnivariateSolution

Integrand: TypeAlias = Callable[[int, Objects], Objects]
"""From an anchor and offsets, a row of values for each function."""
Leverage: TypeAlias = Callable[[Nodes], Floats]
"""The logarithm of the size of what is integrated against the density."""

BITS_PER_DIGIT, DIGITS_PER_BIT = 3.33, 0.302
"""Both are rounded up, so that no conversion loses precision."""

_MAX_PANELS = 3000
_MAX_LINEAR_RATIO = 4
"""A panel whose ends differ by a greater factor has nodes that are even in their logarithms."""
_ERROR_MARGIN = 1000
"""A panel's error is only an estimate, and many add up, so each must be this far within bounds."""
_MAX_DECADES_PER_DIGIT = 400
"""A tail that takes more decades of x than this to fall by one digit is too slow to sum."""
_FLOAT_RANGE = 1e300
"""A tail that is still level this far out is taken to diverge."""

_MAX_COVER_ROUNDS, _MAX_COVER_PANELS = 30, 2000
_SPARE_DEPTH, _VANISHING_DEPTH = 10, 30
"""E-folds of safety: for a panel that is left out, and for a zero of the prior to hide in."""
_MAX_LOG_RANGE = 1000
"""Past this fall of log f within a panel, and four times the depth, its nodes may miss the mass."""
_LOG_ZERO, _LOG_INFINITY = -1e300, 1e200
"""Finite stand-ins for logarithms, so that their sums are never NaN."""
_MAX_JOINED = 8
"""The precise rule has many more nodes than the float one, so it can span this many panels."""
_SAME_OFFSET = 1e-15
"""Offsets that differ by less than this share differ only by rounding."""


class DivergenceError(ConvergenceError):
    """An integrand does not decay at an open end."""


@dataclass(frozen=True)
class Panel:
    """The offsets from an anchor between `start` and `stop`."""

    anchor: int
    start: Exact
    stop: Exact
    cut: int = 0
    """-1 or 1 if the support goes on past that end, towards infinity or a singular point."""

    @property
    def logarithmic(self) -> bool:
        if self.start * self.stop <= 0:
            return False
        return max(self.stop / self.start, self.start / self.stop) > _MAX_LINEAR_RATIO

    def place(self, shares: Objects, mp: Context) -> tuple[Objects, Objects]:
        """The offsets at these shares of the way along, and their derivatives by the share."""
        start = to_mp(self.start, mp)
        if not self.logarithmic:
            width = to_mp(self.stop - self.start, mp)
            return shares * width + start, np.full(len(shares), width, dtype=object)
        span = mp.log(to_mp(self.stop / self.start, mp))
        offsets = np.frompyfunc(mp.exp, 1, 1)(shares * span) * start
        return offsets, offsets * span

    def halves(self) -> list["Panel"]:
        middle = (self.start + self.stop) / 2
        if self.logarithmic:
            middle = mpq(gmpy2.sqrt(mpfr(self.start * self.stop))) * gmpy2.sign(self.start)
        return [
            Panel(self.anchor, self.start, middle, min(self.cut, 0)),
            Panel(self.anchor, middle, self.stop, max(self.cut, 0)),
        ]

    def onward(self) -> "Panel":
        """The next panel past the cut, twice as long in the logarithm."""
        inner, outer = (self.start, self.stop) if self.cut > 0 else (self.stop, self.start)
        further = mpq(mpfr(outer * (outer / inner) ** 2))
        return Panel(self.anchor, min(outer, further), max(outer, further), self.cut)


def leverage_of(table: Callable[[Nodes], Floats]) -> Leverage:
    """The leverage of the functions that are this table's rows."""
    return lambda nodes: np.log(abs(table(nodes)).max(axis=0))


def cover(solution: UnivariateSolution, mesh: Mesh, digits: int, leverage: Leverage) -> list[Panel]:
    """Few panels that hold all but 10**-digits of the integral, and hide no peak."""
    depth, prior = math.log(10) * digits + _SPARE_DEPTH, solution.problem.prior
    with np.errstate(all="ignore"):
        for _ in range(_MAX_COVER_ROUNDS):
            grid = PairedRules(mesh, prior.log_at if prior else None)
            logs = np.fmax(solution.log_at(grid.nodes), _LOG_ZERO)
            sizes = np.fmin(np.fmax(leverage(grid.nodes), _LOG_ZERO), _LOG_INFINITY)
            terms = logs + grid.nodes.log_weight + sizes
            # By how many e-folds each node is too light to matter.
            shortfall = terms.max() - depth - terms
            by_panel = logs.reshape(len(mesh), -1)
            hidden_rise = grid.summits(logs).max(axis=1) - by_panel.max(axis=1)
            needed = shortfall.reshape(len(mesh), -1).min(axis=1) < hidden_rise
            steep = (hidden_rise > 1) | (np.ptp(by_panel, axis=1) > 4 * depth + _MAX_LOG_RANGE)
            may_vanish = grid.may_vanish(np.maximum(shortfall, 0) + _VANISHING_DEPTH)
            doubtful = np.where(needed, steep, may_vanish) & mesh.divisible()
            if not doubtful.any() or len(mesh) > _MAX_COVER_PANELS:
                break
            mesh = mesh.split(np.where(doubtful, 4, 1))
    return _joined(grid.mesh.take(needed))


def _joined(mesh: Mesh) -> list[Panel]:
    """The mesh's panels with exact ends, and neighbours of like width joined."""
    points, origins = mesh.anchors.points, mesh.anchors.origins
    panels: list[Panel] = []
    narrowest = math.inf
    for anchor, start, stop, cut in zip(mesh.anchor, mesh.start, mesh.stop, mesh.cut, strict=True):
        panel = _snapped(Panel(int(anchor), mpq(start), mpq(stop), int(cut)), points)
        narrowest = min(narrowest, stop - start)
        if panels and start:
            last = panels[-1]
            shift = points[anchor] - points[last.anchor]
            joined = Panel(last.anchor, last.start, panel.stop + shift)
            plain = not (last.cut or cut or last.logarithmic or panel.logarithmic)
            regular = not shift or origins[anchor] is origins[last.anchor] is None
            touching = last.stop == panel.start + shift
            short = joined.stop - joined.start <= _MAX_JOINED * narrowest
            if plain and regular and touching and short:
                panels[-1] = joined
                continue
        panels.append(panel)
        narrowest = stop - start
    return panels


def _snapped(panel: Panel, anchors: tuple[Exact, ...]) -> Panel:
    """The panel, with an end that is half way to the next anchor put there exactly."""
    ends = [panel.start, panel.stop]
    for side, other in ((0, panel.anchor - 1), (1, panel.anchor + 1)):
        if 0 <= other < len(anchors):
            half = (anchors[other] - anchors[panel.anchor]) / 2
            if abs(ends[side] - half) <= _SAME_OFFSET * abs(half):
                ends[side] = half
    return Panel(panel.anchor, ends[0], ends[1], panel.cut)


class _Estimate(NamedTuple):
    """What Gauss's rule finds on one panel, for each function."""

    integrals: Objects
    sizes: Objects
    """The integrals of the absolute values."""
    errors: Objects
    at_cut: Objects
    """The absolute value of the integrand at the node nearest to the cut."""


def resolve(
    panels: list[Panel], integrand: Integrand, mp: Context, digits: int
) -> tuple[dict[Panel, Objects], Objects]:
    """Split and extend panels until each ∫ g is right to 10**-digits of ∫ |g|.

    Returns the integrals on each panel, and each ∫ |g| over them all.
    """
    shares, weights, probes = gauss_rule(mp, digits)
    tolerance = mp.mpf(10) ** -digits

    def estimate(panel: Panel) -> _Estimate:
        offsets, rates = panel.place(shares, mp)
        values = integrand(panel.anchor, offsets) * rates
        if not all(map(mp.isfinite, sizes := dot(abs(values), weights, mp))):
            raise ConvergenceError("An integrand is not finite on the support.")
        tail = abs(dot(values, probes[0], mp)) + abs(dot(values, probes[1], mp))
        # The rule is exact to twice the degree at which the Legendre series has fallen to `tail`.
        errors = np.array([t * t / s if s else s for t, s in zip(tail, sizes, strict=True)])
        at_cut = abs(values[:, -1 if panel.cut > 0 else 0])
        return _Estimate(dot(values, weights, mp), sizes, errors, at_cut)

    estimates = {panel: estimate(panel) for panel in panels}
    while len(estimates) <= _MAX_PANELS:
        scales = np.sum([found.sizes for found in estimates.values()], axis=0)
        replaced = {}
        for panel, found in estimates.items():
            if panel.cut and (found.at_cut > scales * tolerance).any():
                _require_convergence(panel, found, digits)
                replaced[panel] = [replace(panel, cut=0), panel.onward()]
            elif (found.errors * _ERROR_MARGIN > scales * tolerance).any():
                replaced[panel] = panel.halves()
        if not replaced:
            return {panel: found.integrals for panel, found in estimates.items()}, scales
        for panel, parts in replaced.items():
            del estimates[panel]
            estimates |= {part: estimate(part) for part in parts}
    raise ConvergenceError(
        f"{_MAX_PANELS} panels did not resolve an integral; ask for fewer digits."
    )


def _require_convergence(panel: Panel, found: _Estimate, digits: int) -> None:
    remoteness = max(abs(panel.start), 1 / abs(panel.stop))
    level = (found.at_cut > found.sizes / 2).any()
    too_slow = remoteness > mpq(10) ** (_MAX_DECADES_PER_DIGIT * digits)
    if too_slow or (level and remoteness > _FLOAT_RANGE):
        raise DivergenceError("An integral diverges, or converges too slowly to sum.")


def tanh_sinh(panel: Panel, integrand: Integrand, mp: Context, digits: int) -> Iterator[Objects]:
    """Ever finer estimates of the integrals on a panel."""
    total = 0
    for level in range(1, digits.bit_length() + 3):
        shares, weights = _tanh_sinh_level(mp, digits, level)
        offsets, rates = panel.place(shares, mp)
        total = total + dot(integrand(panel.anchor, offsets), weights * rates, mp)
        yield total / 2 ** (level + 1)


@functools.lru_cache(maxsize=256)
def _tanh_sinh_level(mp: Context, digits: int, level: int) -> tuple[Objects, Objects]:
    from mpmath.calculus.quadrature import TanhSinh

    nodes = np.array(TanhSinh(mp).calc_nodes(level, int(BITS_PER_DIGIT * digits)), dtype=object)
    return (nodes[:, 0] + 1) / 2, nodes[:, 1]


@functools.lru_cache(maxsize=64)
def gauss_rule(mp: Context, digits: int) -> tuple[Objects, Objects, list[Objects]]:
    """`_exact_gauss` in mpmath, with two nodes for each three digits and 16 to spare."""
    parts = _exact_gauss(8 * (digits // 12 + 2), mp.prec)
    nodes, weights, *probes = (to_mps(part, mp) for part in parts)
    return nodes, weights, probes


@functools.lru_cache(maxsize=64)
def _exact_gauss(count: int, bits: int) -> list[Objects]:
    """Nodes in (0, 1), weights, and the weights that give the last two Legendre coefficients."""
    with gmpy2.context(precision=bits + 20):
        x = to_mpfrs(2 * gauss(count).nodes[: count // 2] - 1)
        # Each step of Newton's method doubles the 40 or more bits that the floats have right.
        for _ in range((bits // 40).bit_length() + 1):
            last, value, slope = legendre_pair(count, x)
            x = x - value / slope
        weights = 1 / ((1 - x) * (1 + x) * slope**2)
        before = (2 * count - 1) * x * last / (count - 1)
        parts = (
            (1 + _mirrored(x, -1)) / 2,
            _mirrored(weights),
            _mirrored(weights * last * count, -1),
            _mirrored(weights * before * count),
        )
        return list(map(exact_array, parts))


def legendre(count: int, bits: int) -> tuple[Objects, Objects]:
    """Gauss–Legendre's nodes in (0, 1) and their weights, as gmpy2's floats."""
    nodes, weights, *_ = _exact_gauss(count, bits)
    return to_mpfrs(nodes), to_mpfrs(weights)


@functools.lru_cache(maxsize=32)
def fejer(half: int, bits: int) -> tuple[Objects, Objects]:
    """Fejér's first rule, as gmpy2's floats. It takes twice the nodes to match Gauss's degree."""
    count = 2 * half
    cosines = np.array([gmpy2.cos(gmpy2.const_pi() * k / (2 * count)) for k in range(4 * count)])
    odd, j = 2 * np.arange(half) + 1, np.arange(1, half + 1)
    series = cosines[np.outer(odd, 2 * j) % (4 * count)] @ (2 / to_mpfrs(4 * j * j - 1))
    return (1 - _mirrored(cosines[odd], -1)) / 2, _mirrored((1 - series) / count)


def _mirrored(half: Objects, parity: int = 1) -> Objects:
    """The values at all nodes of a symmetric rule, from those at the first half."""
    return np.concatenate([half, parity * half[::-1]])


to_mpfrs = np.frompyfunc(lambda value: mpfr(value), 1, 1)
"""An array as gmpy2's floats, at the precision of its present context."""
