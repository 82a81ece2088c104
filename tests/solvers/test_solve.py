"""Properties of `solve`, on problems of every family."""

from fractions import Fraction
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symme
from symme.testing import (
    FAMILIES,
    check_solver,
    feasible_moments,
    near_boundary_moments,
    problems,
    supports,
)
from symme.testing.cases import moved_moments

POWERS = ("bounded", "shifted", "multimodal", "narrow", "edge", "half_line", "real_line")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_density_comes_back_from_its_means(family):
    check_solver(symme.solve, problems(family, max_order=14), tolerance=1e-9, examples=25)


@settings(max_examples=50)
@given(problems("bounded", "multimodal", "points", "prior", max_order=6))
def test_the_multipliers_come_back(case):
    expected = np.array(case.multipliers, dtype=float)
    found = case.solve(symme.solve).multipliers[1:]
    assert found == pytest.approx(expected, abs=1e-6 * max(1, abs(expected).max()))


@settings(max_examples=40)
@given(feasible_moments(max_order=6) | near_boundary_moments(max_order=4))
def test_moments_come_back_from_the_density(case):
    lower, upper = map(Fraction, case.support)
    width = upper - lower
    expected = moved_moments(case.constraints, -lower / width, 1 / width)
    density = symme.solve(expected, (0, 1))
    found = [density.moment(r) for r in range(len(expected))]
    assert found == pytest.approx([float(m) for m in expected], rel=1e-9, abs=0)
    assert case.solve(symme.solve).std() == pytest.approx(density.std() * float(width), rel=1e-8)


@settings(max_examples=15)
@given(problems("far_bump"))
def test_a_far_bump_carries_its_share_of_the_kurtosis(case):
    central = moved_moments(case.constraints, -case.constraints[1], Fraction(1))
    expected = float(central[4] / central[2] ** 2 - 3)
    assert case.solve(symme.solve).stats("k") == pytest.approx(expected, rel=1e-9)


@settings(max_examples=40)
@given(problems("bounded", "multimodal", "half_line", "real_line"), supports(True), st.booleans())
def test_shifting_and_scaling_the_problem_does_the_same_to_the_density(case, interval, mirror):
    shift, scale = Fraction(interval[0]), Fraction(interval[1] - interval[0]) * (-1) ** mirror
    ends = [
        end * float(scale) if abs(end) == inf else shift + scale * Fraction(end)
        for end in case.support
    ]
    original = case.solve(symme.solve)
    moved = symme.solve(moved_moments(case.constraints, shift, scale), sorted(ends))
    assert moved.entropy() == pytest.approx(
        original.entropy() + np.log(abs(float(scale))), abs=1e-9
    )
    x = float(shift) + float(scale) * case.x
    back = np.array([float((Fraction(point) - shift) / scale) for point in x])
    assert moved.pdf(x) * abs(float(scale)) == pytest.approx(original.pdf(back), rel=1e-7, abs=0)


@settings(max_examples=25)
@given(problems("bounded", "shifted", "multimodal"))
def test_entropy_falls_as_constraints_are_added(case):
    orders = range(1, len(case.constraints) + 1)
    entropies = [symme.solve(case.constraints[:n], case.support).entropy() for n in orders]
    assert entropies[0] == pytest.approx(np.log(case.support[1] - case.support[0]))
    assert np.diff(entropies).max() < 1e-11


def test_floats_are_within_the_reported_sensitivity_and_seldom_refused():
    refused = []

    @settings(max_examples=120)
    @given(problems(max_order=14))
    def check(case):
        try:
            density = case.solve(symme.solve, floats=True)
        except symme.PrecisionError:
            refused.append(True)
            return
        refused.append(False)
        assert density.report.sensitivity <= 0.01
        allowed = 1e-9 + density.report.sensitivity
        assert abs(case.values(density) - case.pdf).max() <= allowed * case.pdf.max()

    check()
    # Floats do lose the answer on shifted supports and at high orders: in about one draw in seven.
    assert np.mean(refused) < 0.25


@settings(max_examples=40)
@given(problems("bounded", max_order=6))
def test_floats_of_low_order_on_a_plain_interval_are_never_refused(case):
    assert case.error(case.solve(symme.solve, floats=True)) < 1e-4


@settings(max_examples=40)
@given(problems(*POWERS, max_order=6))
def test_a_sequence_and_a_mapping_of_powers_agree(case):
    powers = {f"x**{r}": value for r, value in enumerate(case.constraints) if r}
    assert case.error(symme.solve(dict(reversed(powers.items())), case.support)) < 1e-9


@settings(max_examples=60)
@given(problems(), st.booleans(), st.data())
def test_values_that_a_density_has_are_never_called_impossible(case, floats, data):
    values = case.rounded() if floats else case.constraints
    count = data.draw(st.integers(1, len(values)))
    some = dict(list(values.items())[:count]) if isinstance(values, dict) else values[:count]
    try:
        symme.solve(some, case.support, points=case.points, prior=case.prior)
    except symme.PrecisionError:
        assert floats
    except symme.NoMaximumError:
        # Leaving out a constraint may free mass to escape, but only along an unbounded support.
        assert count < len(values) and inf in np.abs(case.support)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=2)
@given(st.data())
def test_the_reference_agrees(family, data):
    case = data.draw(problems(family, max_order=4))
    reference = case.solve(lambda *given, **more: symme.reference(*given, **more, digits=20))
    precise = [float(reference.pdf(x)) for x in case.x]
    assert precise == pytest.approx(case.pdf, rel=1e-14, abs=0)
    assert case.values(case.solve(symme.solve)) == pytest.approx(precise, rel=1e-9, abs=0)
