import math
from fractions import Fraction
from math import inf

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from symme import Moments
from symme.feasibility.hankel import first_failure, infeasible
from symme.problem.statement import state

SUPPORTS = [(0, 1), (0, inf), (-inf, 1), (-inf, inf)]
TINY = Fraction(1, 10**40)


def refusal(constraints, support=None, points=None):
    problem = state(constraints, support, points)
    failure = first_failure(problem)
    return failure and infeasible(problem, *failure)


def moments_of(masses, order):
    total = sum(masses.values())
    return [sum(Fraction(m, total) * p**r for p, m in masses.items()) for r in range(order + 1)]


atoms = st.dictionaries(
    st.integers(0, 12).map(lambda n: Fraction(n, 12)), st.integers(1, 9), min_size=1, max_size=5
)


@given(atoms, st.sampled_from(SUPPORTS))
def test_point_masses_are_found_again(masses, support):
    # Karlin and Studden's index: an atom counts twice inside the support and once at an end.
    order = sum(1 if point in support else 2 for point in masses)
    moments = moments_of(masses, order + 2)
    assert refusal(moments[:order], support) is None
    error = refusal(moments, support)
    assert error.order == order
    assert float(moments[order]) in error.allowed
    assert error.points == pytest.approx(sorted(masses), abs=1e-12)
    expected = [masses[point] / sum(masses.values()) for point in sorted(masses)]
    assert error.masses == pytest.approx(expected, abs=1e-10)
    inside, outside = sorted(
        (refusal([*moments[:order], moments[order] + step], support) for step in (TINY, -TINY)),
        key=bool,
    )
    assert inside is None
    assert (outside.order, outside.points) == (order, None)


@pytest.mark.parametrize("order", range(1, 9))
def test_the_range_is_where_the_hankel_determinants_vanish(order):
    last = sympy.Symbol("last")
    m = [*(sympy.Rational(6, (r + 2) * (r + 3)) for r in range(order)), last]  # Beta(2, 2)
    differences = [m[r] - m[r + 1] for r in range(order)]
    bounds = []
    for entries in (m[1:], differences) if order % 2 else (m, differences[1:]):
        size = (len(entries) + 1) // 2
        hankel = sympy.Matrix(size, size, lambda i, j, entries=entries: entries[i + j])
        bounds += map(float, sympy.solve(hankel.det(), last))
    for wrong in (-1, 2):
        error = refusal([*m[:-1], wrong], (0, 1))
        assert error.order == order
        assert error.allowed == pytest.approx(bounds, rel=1e-15)


@pytest.mark.parametrize("support", SUPPORTS)
def test_a_density_passes_at_the_highest_order(support):
    assert refusal([Fraction(1, r + 1) for r in range(41)], support) is None


@pytest.mark.parametrize(
    ("constraints", "support", "order", "allowed", "words"),
    [
        ([1, 2], (0, 1), 1, (0, 1), "between 0 and 1"),
        ([1, -1], (0, inf), 1, (0, inf), "above 0"),
        ([1, 1], (-inf, 0), 1, (-inf, 0), "below 0"),
        ([1, 2, 3], None, 2, (4, inf), "raw, not central"),
        ([1, "0.5", "0.6", 7], (0, 1), 2, (0.25, 0.5), "order 2"),
        ([1, 1, 2, 3], (0, inf), 3, (4, inf), "above 4"),
        ([1, -1, 2, -3], (-inf, 0), 3, (-inf, -4), "below -4"),
        ([1, 0, 1, 2, 4], None, 4, (5, inf), "above 5"),  # kurtosis > skewness² + 1
        ({"x": 1, "(x - 1)**2": -1}, None, 2, (1, inf), "order 2"),
    ],
)
def test_the_refusal_names_the_order_and_the_range(constraints, support, order, allowed, words):
    error = refusal(constraints, support)
    assert (error.order, error.allowed) == (order, allowed)
    assert words in str(error)


def test_floats_within_rounding_of_the_boundary_are_not_called_impossible():
    error = refusal([1, 0.1, 0.1 * 0.1], (0, 1))
    assert "within rounding" in str(error)
    assert (error.points, error.masses) == (pytest.approx([0.1]), [1])
    assert refusal([1, 0.1, 0.01 + 1e-15], (0, 1)) is None


def test_central_floats_keep_what_raw_floats_lose():
    moments = Moments.from_standardized(1e9, 1.0, 0.0, excess_kurtosis=-0.5)
    assert refusal(moments) is None
    assert refusal(moments.raw()).order == 2


def test_a_sample_with_few_values_is_told_so():
    error = refusal(Moments.from_samples([1, 2, 2, 4], 8), (0, 5))
    assert error.order == 6
    assert error.points == pytest.approx([1, 2, 4])
    assert "distinct values" in str(error)


def test_points_are_judged_by_their_hull():
    assert refusal([1, math.pi], points=range(1, 7)) is None
    assert refusal([1, 7], points=range(1, 7)).allowed == (1, 6)
