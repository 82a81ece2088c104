"""The records of the fast approximations."""

import functools
from collections.abc import Callable

from symme._core.numbers import Floats
from symme.approximations.combination import Combination
from symme.approximations.moment_system import DIRECTIONS, EXPONENTS, VECTORS, WEIGHTS, empty_fit
from symme.approximations.schemes import LEVELS, Subsets, subset_table
from symme.distributions.maxent import Density, MaximumEntropy
from symme.problem.domains import Interval
from symme.problem.limits import MAX_ORDER
from symme.problem.problem import Problem
from symme.problem.records import PROBLEM
from symme.storage.fields import (
    FLAG,
    Field,
    Getter,
    floats,
    listed,
    need,
    need_shape,
    optional,
    record,
    whole,
)
from symme.storage.stored import Stored, stored

_Basis = tuple[Subsets, Floats, Floats]
"""The subsets, and the planes EXPONENTS and DIRECTIONS."""


def sum_record(make: Callable[..., Stored]) -> Field:
    """The record of the class `make`, which is `SumApproximation`."""
    basis = record(
        _checked_basis,
        orders=(listed(listed(whole(1, MAX_ORDER)), 2, MAX_ORDER + 1), "subsets"),
        exponents=_plane(EXPONENTS),
        directions=_plane(DIRECTIONS),
    )
    return record(
        functools.partial(_build_sum, make),
        problem=PROBLEM,
        algorithm=whole(1),
        mass_row=(FLAG, "combination.mass_row"),
        weights=(floats(1), "combination.weights"),
        level=(whole(0, LEVELS - 1), "combination.level"),
        basis=(optional(basis), lambda own: own.combination if own.combination.subsets else None),
    )


def exact_record(make: Callable[[int, int, Density], Stored]) -> Field:
    """The record of the class `make`, which is `ExactApproximation`."""

    def build(algorithm: int, index: int, density: MaximumEntropy) -> Stored:
        need(isinstance(density, Density), "the density must be on an interval")
        assert isinstance(density, Density)
        need(index <= density.problem.size, "the index is past the last basis function")
        return make(algorithm, index, density)

    return record(
        build,
        algorithm=whole(1),
        index=(whole(0), "_index"),
        density=(stored(MaximumEntropy), "exact"),
    )


def _build_sum(
    make: Callable[..., Stored],
    problem: Problem,
    algorithm: int,
    mass_row: bool,
    weights: Floats,
    level: int,
    basis: _Basis | None,
) -> Stored:
    domain, size = problem.domain, problem.size + 1
    need(isinstance(domain, Interval) and domain.bounded, "the support must be bounded")
    need(problem.has_power_moments and size > 1, "the constraints must be powers")
    need_shape("weights", weights, size)
    need((basis is None) == (algorithm == 1), "all but Algorithm 1 have a basis")
    fit, subsets = empty_fit(problem.size), None
    fit[VECTORS, WEIGHTS, :size] = weights
    if basis is not None:
        subsets, exponents, directions = basis
        need(len(subsets) == size, "the basis is of another problem")
        fit[EXPONENTS, :size, :size], fit[DIRECTIONS, :size, :size] = exponents, directions
    combination = Combination(fit, problem.size, subsets, level, mass_row)
    return make(algorithm, combination, problem.support.floats(), problem.itself)


def _checked_basis(orders: Subsets, exponents: Floats, directions: Floats) -> _Basis:
    size = len(orders)
    need_shape("exponents", exponents, size, size)
    need_shape("directions", directions, size, size)
    need(all(r < size for subset in orders for r in subset), "an order is too high")
    need(all(list(each) == sorted(set(each)) for each in orders), "the orders must increase")
    orphans = subset_table(orders)[:, 0] < 0
    need(not directions[orphans].any(), "a function has a direction but no parent")
    return orders, exponents, directions


def _plane(index: int) -> tuple[Field, Getter]:
    return floats(2), lambda found: found.fit[index, : found.order + 1, : found.order + 1]
