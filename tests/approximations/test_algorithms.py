"""The fast approximations against their own evaluation in mpmath, singular data included."""

import functools
from fractions import Fraction
from math import comb

import numpy as np
import pytest

import symme
from tests.approximations.oracle import evaluate, moments_of, mp, number

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
U = np.linspace(0, 1, 11)
SHAPES = {
    "hyperbolic": lambda x: 1 / (x + 0.1),
    "two humps": lambda x: mp.exp(-60 * (x - 0.25) ** 2) + mp.exp(-40 * (x - 0.7) ** 2),
    "uniform": lambda x: mp.one,
    "exponential": lambda x: mp.exp(-3 * x),
    "normal": lambda x: mp.exp(-20 * (x - 0.4) ** 2),
    "symmetric": lambda x: x * (1 - x),
    "mean of a half": lambda x: 1 + (6 * x**2 - 6 * x + 1) / 2 + mp.legendre(3, 2 * x - 1) / 3,
}
SINGULAR = list(SHAPES)[2:]
CYCLIC = [(1, 2), (2, 3), (3, 4), (1, 4)]
readings = pytest.mark.parametrize("mass_row", [True, False])


@functools.cache
def moments(shape, order=4, nudge=0):
    """The shape's moments, after mixing in a share of the hyperbolic density."""
    own, other = (moments_of(SHAPES[name], order) for name in (shape, "hyperbolic"))
    return [a + Fraction(nudge) * (b - a) for a, b in zip(own, other, strict=True)]


def floats(values):
    return [float(value) for value in values]


def gap(found, expected):
    return abs(found - expected).max() / abs(expected).max()


@readings
@pytest.mark.parametrize("algorithm", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("order", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("shape", ["hyperbolic", "two humps"])
def test_agrees_with_mpmath(shape, order, algorithm, mass_row):
    given = moments(shape, order)
    betas, expected = evaluate(given, algorithm, U, mass_row=mass_row)
    for form in (given, floats(given)):
        found = symme.approximate(form, (0, 1), algorithm, mass_row=mass_row)
        assert gap(found.pdf(U), expected) < 1e-9
    padding = (0, 0) if mass_row else (0, 1) if algorithm == 1 else (1, 0)
    assert gap(found.coefficients, np.pad(betas, padding)) < 1e-7
    for r in range(not mass_row, order + 1):
        assert found.moment(r) == pytest.approx(float(given[r]), abs=1e-11)


@readings
@pytest.mark.parametrize(
    "pairs", [CYCLIC, [(2, 4), (2,), (1, 3), (1, 2)], [(4,), (1, 4), (3,), (2, 3)], [(1, 2), (2,)]]
)
def test_chosen_pairs(pairs, mass_row):
    given = moments("hyperbolic", len(pairs))
    betas, expected = evaluate(given, 3, U, pairs, mass_row)
    found = symme.approximate(floats(given), (0, 1), pairs=pairs, mass_row=mass_row)
    assert gap(found.pdf(U), expected) < 1e-9
    assert gap(found.coefficients[not mass_row :], betas) < 1e-7


@readings
@pytest.mark.parametrize("algorithm, pairs", [(2, None), (3, None), (4, None), (3, CYCLIC)])
@pytest.mark.parametrize("shape", SINGULAR)
def test_singular_data_get_their_limit(shape, algorithm, pairs, mass_row):
    for nudge in (1e-3, 1e-6, 1e-9, 1e-12, 1e-15, 0):
        # From 1e-15 to the limit, the answer moves by far less than the tolerance.
        near = moments(shape, nudge=nudge or 1e-15)
        expected = evaluate(near, algorithm, U, pairs, mass_row)[1]
        given = moments(shape, nudge=nudge)
        for form in (given, floats(given)):
            found = symme.approximate(form, (0, 1), algorithm, pairs=pairs, mass_row=mass_row)
            assert gap(found.pdf(U), expected) < 1e-9, nudge


@pytest.mark.parametrize("algorithm", [2, 3])
def test_literal_coefficients_at_a_mean_of_a_half(algorithm):
    betas, _ = evaluate(moments("mean of a half", nudge=1e-15), algorithm, U, mass_row=False)
    found = symme.approximate(moments("mean of a half"), (0, 1), algorithm, mass_row=False)
    assert gap(found.coefficients[1:], betas) < 1e-8


def test_literal_reading_refuses_data_with_no_limit():
    """With two uniform basis functions, the answer depends on the side that they come from."""
    given = moments_of(lambda x: 1 + mp.legendre(3, 2 * x - 1) / 3, 3)
    sides = [[*given[:2], given[2] + Fraction(step), given[3]] for step in (1e-15, -1e-15)]
    for side in sides:
        side[1] += Fraction(1e-15)
    assert gap(*(evaluate(side, 2, U, mass_row=False)[1] for side in sides)) > 0.01
    with pytest.raises(symme.ConvergenceError, match="dependent"):
        symme.approximate(floats(given), (0, 1), 2, mass_row=False)
    found = symme.approximate(floats(given), (0, 1), 2)
    assert gap(found.pdf(U), evaluate(sides[0], 2, U)[1]) < 1e-9


@readings
@pytest.mark.parametrize("seed", range(6))
def test_random_data_under_shift_and_scale(seed, mass_row):
    random = np.random.default_rng(seed)
    order, algorithm = int(random.integers(3, 6)), 1 + seed % 3
    sample = random.beta(*random.uniform(1, 4, 2), 200)
    unit = [Fraction(np.mean(sample**r)) for r in range(order + 1)]
    expected = evaluate(unit, algorithm, U, mass_row=mass_row)[1]
    for lower, width in [(0, 1), (-3, 5), (10**6, 10), (0, Fraction(1, 2**30))]:
        moved = [
            sum(comb(r, i) * lower ** (r - i) * width**i * unit[i] for i in range(r + 1))
            for r in range(order + 1)
        ]
        for form in [moved, floats(moved)][: 1 + (lower < 10)]:
            support = lower, float(lower + width)
            found = symme.approximate(form, support, algorithm, mass_row=mass_row)
            assert gap(found.pdf(lower + float(width) * U) * float(width), expected) < 1e-8


def test_areas_agree_with_a_fine_grid():
    x = (np.arange(200_000) + 0.5) / 200_000
    found = symme.approximate(moments("normal"), (0, 1), 2)
    values = found.pdf(x)
    assert found.negative_mass == pytest.approx(-np.minimum(values, 0).mean(), abs=1e-8)
    assert found.negative_mass > 0.01
    assert found.distance() == pytest.approx(abs(values - found.exact.pdf(x)).mean(), abs=1e-8)
    assert found.cdf(0.3) == pytest.approx(values[:60_000].sum() / len(x), abs=1e-8)
    first, second = map(number, moments("normal")[1:3])
    assert found.std() == pytest.approx(float(mp.sqrt(second - first**2)), rel=1e-11)
