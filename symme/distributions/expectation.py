"""The integral of a formula or a function against a density on a mesh.

A formula shows its kinks, singular points and narrow features, and panels are put on them. A plain
function is probed evenly in probability, and panels are split where the probes see something new.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import EPSILON, Exact, Floats, Integers, rational, to_float
from symme.problem.constraints import formula_table
from symme.problem.domains import Interval
from symme.problem.quantity import Quantity
from symme.quadrature.integrate import Integrand, integrate
from symme.quadrature.mesh import MAIN, Anchors, LogDensity, Mesh, Nodes
from symme.quadrature.refinement import SAMPLES
from symme.quadrature.rules import lobatto

if TYPE_CHECKING:
    import sympy

_LEAST_FOUND_MASS = 1e-4
"""A window or peak of a plain function is found if it holds this share of the mass."""
_PROBES = lobatto(17)
"""These nodes reach the ends of each piece, so that no jump lies outside them."""
_WIDEST_GAP = 1.1 * np.diff(_PROBES.nodes).max()
"""The share of a panel between two of its nodes, with a margin for the density's bend."""
_PROBE_AGREEMENT = 1e-13
"""The probes see nothing new on a panel if they change its integral by this share of the whole."""

_RUNGS = 2.0 ** -np.array([990, 700, 450, 280, 170, 100, 60, 35, 20, 10, 5, 2, 0])
"""The edges of the panels beside a singular point, as shares of their reach."""
_LEAST_OFFSET = 1e-305
"""The nodes of a panel nearer to its anchor would be subnormal."""
_CLOSE_BREAKS = 1e-4
"""Breaks that are this near, relative to their size, are not rounded to floats."""

_LEAST_STEP = 1e-30
"""A function's growth at an end of 0 is measured from this offset."""
_BOUNDED_POWER, _POWER_AGREEMENT = 1e-3, 1e-6
"""A function is singular at an end if it has a power under the first, steady to the second."""
_POWER_ROUNDING = 1e-11
"""A smaller power is what rounding makes of a logarithm."""


class Site(NamedTuple):
    """A point that needs an anchor, and panels of every size beside it."""

    point: Exact
    origin: "sympy.Expr | None"


class Weighted(NamedTuple):
    """A density on a mesh. It has mass only between `ends`, where the mesh may stop short."""

    mesh: Mesh
    log_at: LogDensity
    ends: tuple[float, float]

    def integrals(self, quantity: Quantity, *factors: Integrand) -> Floats:
        """∫ g·f, or ∫ g·h·f for each factor h, which is smooth on the panels."""
        with np.errstate(all="ignore"):
            is_formula = quantity.formula is not None
            mesh, values = self._for_formula(quantity) if is_formula else self._probed(quantity)
        own = _on_anchors(self.mesh.anchors, mesh.anchors)

        def integral(factor: Integrand | None) -> float:
            def integrand(nodes: Nodes) -> Floats:
                return values(nodes) if factor is None else values(nodes) * factor(own(nodes))

            return integrate(
                mesh, lambda nodes: self.log_at(own(nodes)), integrand, may_jump=not is_formula
            )

        return np.array([integral(factor) for factor in factors or [None]])

    def _for_formula(self, quantity: Quantity) -> tuple[Mesh, Integrand]:
        from symme.problem.breakpoints import find_breaks
        from symme.problem.features import feature_edges

        formulas, mesh = (quantity.formula,), self.mesh
        sites: list[Site] = []
        if not quantity.is_polynomial:
            reach, breaks = find_breaks(formulas, self._reach())
            x = np.array([to_float(each.point) for each in breaks])
            gaps = np.diff(x, prepend=-math.inf, append=math.inf)
            close = np.minimum(gaps[:-1], gaps[1:]) < _CLOSE_BREAKS * abs(x)
            for each, is_close in zip(breaks, close, strict=True):
                if each.origin is not None or is_close:
                    origin = rational(each.point) if each.origin is None else each.origin
                    sites.append(Site(each.point, origin))
            mesh = mesh.split_at(np.append(x, feature_edges(formulas, reach)))
        mesh = _graded(mesh, sites, self.ends)
        return mesh, lambda nodes: formula_table(formulas, nodes)[1]

    def _reach(self) -> Interval:
        """An interval that holds the mesh. Round ends let many densities share what is found."""
        mesh = self.mesh
        first, last = _positions(mesh)[[0, -1], [0, 1]]
        size = 2.0 ** math.ceil(math.log2(min(max(abs(first), abs(last), 1), 1e300)))
        return Interval(mpq(max(self.ends[0], -size)), mpq(min(self.ends[1], size)))

    def _probed(self, quantity: Quantity) -> tuple[Mesh, Integrand]:
        def plain(nodes: Nodes) -> Floats:
            # Rounding must not carry a node past a bound, where the function may be undefined.
            return quantity(np.clip(nodes.x, *self.ends))

        mesh = self.mesh.split(_pieces_for(plain, self.mesh, self.log_at))
        sides = zip(self.ends, (1, -1), strict=True)
        poles = [pole for end, side in sides if (pole := _pole_at(quantity, end, side, self.ends))]
        if not poles:
            return mesh, plain

        def continued(nodes: Nodes) -> Floats:
            values = plain(nodes)
            for pole in poles:
                beside = nodes.anchors.pairs[nodes.anchor, 0] == pole.end
                values[beside] = pole.values(quantity, nodes.offset[beside])
            return values

        return _graded(mesh, [Site(mpq(pole.end), None) for pole in poles], self.ends), continued


def _pieces_for(function: Integrand, mesh: Mesh, log_at: LogDensity) -> Integers:
    """1 for a panel whose own nodes see all that dense probes do; else the probes' own pieces."""
    nodes = mesh.nodes(SAMPLES)
    heights = np.exp(log_at(nodes) + nodes.log_weight).reshape(len(mesh), -1)
    heights = np.nan_to_num(heights, posinf=0)
    peaks = np.nan_to_num(heights.max(axis=1) / (heights @ MAIN.weights).sum())
    pieces = probe_counts(peaks)
    if (probed := pieces > 1).any():
        gaps, sizes = probe(function, mesh.take(probed), pieces[probed])
        agrees = gaps * peaks[probed] <= _PROBE_AGREEMENT * np.nansum(sizes * peaks[probed])
        pieces[probed] = np.where(agrees, 1, pieces[probed])
    return pieces


def probe_counts(masses: Floats) -> Integers:
    """The pieces on which to probe a panel, given the mass that it would have at its peak."""
    return 1 + (masses * _WIDEST_GAP / _LEAST_FOUND_MASS).astype(np.int64)


def probe(function: Integrand, mesh: Mesh, counts: Integers) -> tuple[Floats, Floats]:
    """For each panel, how much probing these many pieces changes a mean of g, and that of |g|."""
    values = function(mesh.split(counts).nodes(_PROBES)).reshape(counts.sum(), -1)
    firsts, repeated = counts.cumsum() - counts, counts.repeat(counts)[:, None]
    shares = ((np.arange(counts.sum()) - firsts.repeat(counts))[:, None] + _PROBES.nodes) / repeated
    # A weight that rises across each panel keeps a wiggle from cancelling.
    terms = values * (1 + shares) / repeated * _PROBES.weights
    coarse = function(mesh.nodes()).reshape(len(mesh), -1) @ ((1 + MAIN.nodes) * MAIN.weights)
    gaps = abs(np.add.reduceat(terms.sum(axis=1), firsts) - coarse)
    sizes = np.add.reduceat(abs(terms).sum(axis=1), firsts)
    return np.where(np.isfinite(sizes), gaps, np.nan), np.nan_to_num(sizes, posinf=0)


class _Pole(NamedTuple):
    """Beside an end, a function goes as a + b·t**power, or a + b·log(t), at t steps from it."""

    end: float
    step: float
    rise: float
    """The function at two steps, less that at one."""
    power: float

    def values(self, quantity: Quantity, offsets: Floats) -> Floats:
        """The function at end + offset, continued from the nearest float that is not the end."""
        x = self.end + np.where(abs(offsets) > abs(self.step), offsets, self.step)
        held = (x - self.end) / self.step
        slope = self.rise / self._growth(2.0) * held**self.power
        return quantity(x) + slope * self._growth(offsets / self.step / held)

    def _growth(self, ratio: Floats | float) -> Floats:
        logs = np.log(ratio)
        return np.expm1(self.power * logs) / self.power if self.power else logs


def _pole_at(quantity: Quantity, end: float, side: int, ends: tuple[float, float]) -> _Pole | None:
    """How the function grows towards an end; None if it is bounded, or follows no such law."""
    step = side * max(math.ulp(end), _LEAST_STEP * min(ends[1] - ends[0], 1))
    x = end + step * np.array([1.0, 2.0, 4.0, 8.0])
    if not ends[0] < x[-1] < ends[1]:
        return None
    values = quantity(x)
    rises = np.diff(values)
    inner, outer = np.log2(rises[1:] / rises[:-1])
    is_steep = abs(rises[0]) > _POWER_AGREEMENT * abs(values[0])
    if not (is_steep and inner < _BOUNDED_POWER and abs(inner - outer) < _POWER_AGREEMENT):
        return None
    return _Pole(end, step, rises[0], inner if abs(inner) > _POWER_ROUNDING else 0.0)


def _positions(mesh: Mesh) -> Floats:
    """The ends of each panel, as floats."""
    high, low = mesh.anchors.pairs[mesh.anchor].T
    return np.column_stack([high + (low + mesh.start), high + (low + mesh.stop)])


def _graded(mesh: Mesh, sites: list[Site], ends: tuple[float, float]) -> Mesh:
    """The mesh with an anchor at each site within it, and a ladder of panels down to each."""
    places = np.array([to_float(site.point) for site in sites])
    for site, x in zip(sites, places, strict=True):
        mesh = _with_site(mesh, site, places[places != x], ends)
    return mesh


def _with_site(mesh: Mesh, site: Site, others: Floats, ends: tuple[float, float]) -> Mesh:
    x, anchors = to_float(site.point), mesh.anchors
    slack = 2 * EPSILON * abs(x)
    points, origins, anchor = list(anchors.points), list(anchors.origins), mesh.anchor
    is_same = abs(anchors.pairs[:, 0] - x) <= slack
    if is_same.any():
        index = int(is_same.argmax())
        has_ladder = origins[index] is not None
        points[index], origins[index] = site
    else:
        index, has_ladder = int(anchors.pairs[:, 0].searchsorted(x)), False
        points.insert(index, site.point)
        origins.insert(index, site.origin)
        anchor = anchor + (anchor >= index)
    moved = replace(mesh, anchors=Anchors(tuple(points), tuple(origins)), anchor=anchor)
    edges = _positions(moved)
    beside = (edges[:, 0] <= x + slack) & (x - slack <= edges[:, 1])
    if has_ladder or not beside.any():
        return moved
    # The ladders take over from the panels near the site, and keep their edges.
    gaps = abs(np.append(others, anchors.pairs[~is_same, 0]) - x)
    reach = min(gaps.min(initial=math.inf) / 2, np.diff(edges[beside]).max())
    reach = max(reach, min(gaps.min(initial=math.inf) / 2, _CLOSE_BREAKS * abs(x)))
    lower, upper = max(x - reach, ends[0], edges[0, 0]), min(x + reach, ends[1], edges[-1, 1])
    parts = [moved.clipped(-math.inf, lower), moved.clipped(upper, math.inf)]
    for side, end in (-1, lower), (1, upper):
        if abs(end - x) > slack:
            rungs = to_float(abs(mpq(end) - site.point)) * _RUNGS
            offsets = (side * rungs[rungs > _LEAST_OFFSET])[::side]
            own = [offsets if i == index else offsets[:0] for i in range(len(points))]
            ladder = Mesh.from_edges(moved.anchors, own, cut_below=side > 0, cut_above=side < 0)
            parts.insert(-1, ladder.split_at(edges[abs(edges - x) > slack]))
    arrays = ([p.anchor, p.start, p.stop, p.cut] for p in parts)
    return Mesh(moved.anchors, *map(np.concatenate, zip(*arrays, strict=True)))


def _on_anchors(own: Anchors, given: Anchors) -> Callable[[Nodes], Nodes]:
    """The conversion of nodes on the given anchors to nodes on the density's own."""
    if given is own:
        return lambda nodes: nodes
    places = given.pairs[:, 0]
    nearest = own.locate(places).anchor
    shifts = np.array(
        [to_float(p - own.points[i]) for p, i in zip(given.points, nearest, strict=True)]
    )
    shifts[abs(shifts) <= 2 * EPSILON * abs(places)] = 0
    return lambda nodes: nodes._replace(
        anchors=own, anchor=nearest[nodes.anchor], offset=nodes.offset + shifts[nodes.anchor]
    )
