"""Where to cut the range of a batch, so that a quantity is smooth on every piece."""

import math
from collections.abc import Callable

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats, to_float
from symme.distributions.expectation import probe, probe_counts
from symme.errors import InputError
from symme.problem.domains import Interval
from symme.problem.quantity import Quantity
from symme.quadrature.mesh import Anchors, Mesh

_MAX_EDGES, _MAX_PROBED_PIECES = 400, 200_000
"""Past these, it is faster to take each row on its own."""

_GRADING = 8.0 ** -np.arange(1, 13)
"""The edges beside a singular point, as shares of the range. They resolve a logarithm."""
_LEAST_GAP = 1e-11
"""This near a singular point, for its size, rounding would put nodes on the point."""

_AGREEMENT = 1e-13
"""A plain function is smooth on a piece if the probes change its mean by less than this share."""
_LEAST_COUNT = 3


def edges_of(
    quantity: Quantity, lower: float, upper: float, peak: Callable[[], float]
) -> Floats | None:
    """None if there would be too many. `peak` gives a bound on the density of every row."""
    if quantity.formula is None:
        edges = _probed_edges(quantity, lower, upper, peak())
    else:
        edges = _formula_edges(quantity, lower, upper)
    if edges is None or len(edges := edges[(lower < edges) & (edges < upper)]) > _MAX_EDGES:
        return None
    return edges


def _formula_edges(quantity: Quantity, lower: float, upper: float) -> Floats | None:
    from symme.problem.breakpoints import find_breaks
    from symme.problem.features import feature_edges

    formulas = (quantity.formula,)
    try:
        interval, breaks = find_breaks(formulas, Interval(mpq(lower), mpq(upper)))
        edges = [feature_edges(formulas, interval)]
    except InputError:  # too many over all the rows, though perhaps not for any one
        return None
    for each in breaks:
        x = to_float(each.point)
        gaps = (upper - lower) * _GRADING if each.origin is not None else np.empty(0)
        gaps = gaps[gaps > _LEAST_GAP * abs(x)]
        edges += [np.array([x]), x - gaps, x + gaps]
    return np.unique(np.concatenate(edges))


def _probed_edges(quantity: Quantity, lower: float, upper: float, peak: float) -> Floats | None:
    """Halve each piece on which dense probes see more than its own nodes do."""
    width = upper - lower
    if not (count := probe_counts(np.array([peak * width]))[0]) < _MAX_PROBED_PIECES:
        return None
    # An anchor outside the range keeps every panel's nodes evenly spread.
    anchors = Anchors((mpq(lower) - mpq(width),), (None,))
    mesh, edges = Mesh.from_edges(anchors, [np.array([width, 2 * width])]), np.empty(0)
    while len(mesh) and len(edges) <= _MAX_EDGES:
        counts = np.full(len(mesh), max(count, _LEAST_COUNT))
        gaps, sizes = probe(lambda nodes: quantity(nodes.x.clip(lower, upper)), mesh, counts)
        mesh = mesh.take(~(gaps <= _AGREEMENT * sizes) & mesh.divisible())
        mesh, count = mesh.split(np.full(len(mesh), 2)), math.ceil(count / 2)
        edges = np.append(edges, lower + (mesh.stop[::2] - width))
    return np.unique(edges)
