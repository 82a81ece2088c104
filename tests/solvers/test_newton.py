"""`minimise` on its own, in each arithmetic and on each kind of dual."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from symme._core.ldl import factorise, substitute
from symme.solvers.duals import TableDual
from symme.solvers.newton import Settings, minimise
from symme.symbolic.lambdified import LambdifiedDual

FACES = np.arange(1.0, 7)
DIE = np.array([np.zeros(6), FACES])
TIGHT = Settings(tolerance=1e-9, max_steps=100)
DUALS = [TableDual.on, LambdifiedDual]


@pytest.mark.parametrize("dual_on", DUALS)
@given(st.integers(0, 2**32), st.integers(1, 5), st.floats(0, 30))
def test_it_finds_planted_multipliers_from_a_far_start(dual_on, seed, size, distance):
    random = np.random.default_rng(seed)
    table, planted = random.normal(size=(size + 1, 40)), random.normal(size=size) / 2
    mass = np.exp(table[0] - planted @ table[1:])
    targets = table[1:] @ mass / mass.sum()
    multipliers = distance * random.normal(size=size)
    found = minimise(dual_on(table, targets), multipliers, np.ones(size), TIGHT)
    assert multipliers == approx(planted, abs=1e-10) and found.last_step <= TIGHT.tolerance
    assert found.value == approx(math.log(mass.sum()) + planted @ targets)


@pytest.mark.parametrize("dual_on", DUALS)
def test_it_stops_at_the_floor_when_nothing_fits(dual_on):
    settings = TIGHT._replace(floor=-1.0)
    found = minimise(dual_on(DIE, np.array([6.5])), np.zeros(1), np.ones(1), settings)
    assert found.last_step == math.inf and found.value < -1 and found.steps < 10


def test_it_keeps_to_its_limit_on_steps():
    dual = TableDual.on(DIE, np.array([5.99]))
    found = minimise(dual, np.zeros(1), np.ones(1), TIGHT._replace(max_steps=2))
    assert found.steps == 2 and found.last_step > 1e-3


def test_it_leaves_the_hessian_factorised():
    hessian, solution = np.empty((1, 1)), np.ones(1)
    minimise(TableDual.on(DIE, np.array([3.5])), np.zeros(1), np.ones(1), TIGHT, hessian)
    substitute(hessian, solution)
    assert solution == approx([1 / FACES.var()])


def test_it_gives_fifty_digits_in_mpmath():
    mp = mpmath.MPContext()
    mp.dps = 60
    precise = np.frompyfunc(mp.mpf, 1, 1)
    multipliers, dual = precise(np.zeros(1)), LambdifiedDual(precise(DIE), precise([4.5]), mp)
    minimise(dual, multipliers, np.ones(1), Settings(1e-28, 100, epsilon=mp.eps))
    ratio = mp.exp(-multipliers[0])
    assert abs(sum((face - 4.5) * ratio**face for face in range(1, 7))) < 1e-50


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_the_factorisation_solves_a_positive_definite_system(seed, size):
    random = np.random.default_rng(seed)
    root, vector = random.normal(size=(size, 3 * size)), random.normal(size=size)
    matrix = root @ root.T
    expected = np.linalg.solve(matrix, vector)
    factorise(matrix, 2.0**-52)
    substitute(matrix, vector)
    assert vector == approx(expected, rel=1e-9)
