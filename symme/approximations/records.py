"""The records of the fast approximations and of their projections."""

from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.approximations.approximation import Approximation, Whole
from symme.approximations.moment_system import DIRECTIONS, EXPONENTS, VECTORS, WEIGHTS, empty_fit
from symme.approximations.piecewise import Piecewise
from symme.approximations.projection import Projection
from symme.approximations.schemes import LEVELS, Subsets, subset_table
from symme.distributions.maxent import Density, MaximumEntropy
from symme.problem.domains import Interval, read_interval
from symme.problem.limits import MAX_ORDER
from symme.problem.problem import Problem
from symme.problem.records import PROBLEM
from symme.storage.fields import (
    FINITE,
    FLAG,
    floats,
    listed,
    need,
    need_shape,
    optional,
    record,
    whole,
)
from symme.storage.stored import stored


def _approximation(
    problem: Problem, algorithm: int, mass_row: bool, weights: Floats, level: int, basis: Any
) -> Approximation:
    support, size = problem.support, problem.size + 1
    need(isinstance(support, Interval) and support.bounded, "the support must be bounded")
    need(problem.has_power_moments and size > 1, "the constraints must be powers")
    need_shape("weights", weights, size)
    need((basis is None) == (algorithm == 1), "all but Algorithm 1 have a basis")
    fit, subsets = empty_fit(size - 1), None
    fit[VECTORS, WEIGHTS, :size] = weights
    if basis is not None:
        subsets, planes = basis
        need(len(subsets) == size, "the basis is of another problem")
        fit[[EXPONENTS, DIRECTIONS], :size, :size] = planes
    parts = algorithm, fit, size - 1, subsets, level, mass_row
    return Approximation(*parts, support.floats()[0], support.floats()[1], problem.itself)


def _basis(orders: Subsets, exponents: Floats, directions: Floats) -> tuple[Subsets, Any]:
    size = len(orders)
    need_shape("exponents", exponents, size, size)
    need_shape("directions", directions, size, size)
    need(all(r < size for subset in orders for r in subset), "an order is too high")
    need(all(list(each) == sorted(set(each)) for each in orders), "the orders must increase")
    orphans = subset_table(orders)[:, 0] < 0
    need(not directions[orphans].any(), "a function has a direction but no parent")
    return orders, (exponents, directions)


def _plane(index: int) -> Any:
    return floats(2), lambda found: found.fit[index, : found.order + 1, : found.order + 1]


def _whole(algorithm: int, index: int, density: Any) -> Whole:
    need(isinstance(density, Density), "the density must be on an interval")
    order = density.problem.size
    need(index <= order, "the index is past the last basis function")
    return Whole(algorithm, order, index, density)


def _projection(lower: float, upper: float, edges: Floats, series: Floats) -> Projection:
    read_interval((lower, upper))
    rising = len(edges) > 1 and (np.diff(edges) > 0).all()
    need(rising and (edges[0], edges[-1]) == (0, 1), "the edges must increase from 0 to 1")
    need_shape("series", series, 20, len(edges) - 1)
    return Projection(Piecewise(edges, series), lower, upper)


_BASIS = record(
    _basis,
    orders=(listed(listed(whole(1, MAX_ORDER)), 2, MAX_ORDER + 1), "subsets"),
    exponents=_plane(EXPONENTS),
    directions=_plane(DIRECTIONS),
)
APPROXIMATION = record(
    _approximation,
    problem=PROBLEM,
    algorithm=whole(1),
    mass_row=(FLAG, "combination.mass_row"),
    weights=(floats(1), "combination.weights"),
    level=(whole(0, LEVELS - 1), "combination.level"),
    basis=(optional(_BASIS), lambda found: found.combination.subsets and found.combination),
)
EXACT_APPROXIMATION = record(
    _whole,
    algorithm=whole(1),
    index=(whole(0), lambda found: found.coefficients.argmax()),
    density=(stored(MaximumEntropy), "exact"),
)
PROJECTION = record(
    _projection,
    lower=(FINITE, lambda found: found.support()[0]),
    upper=(FINITE, lambda found: found.support()[1]),
    edges=(floats(1), lambda found: found.parts[0].edges),
    series=(floats(2), lambda found: found.parts[0].series),
)
