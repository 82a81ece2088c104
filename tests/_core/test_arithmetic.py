"""The compiled exp, log and pair arithmetic, against mpmath and exact rationals."""

import math
from fractions import Fraction

import mpmath
import numba
import pytest
from hypothesis import given
from hypothesis import strategies as st

from symme._core.jit import exp, fma, log, pair_add, pair_multiply, two_sum

compiled_log = numba.njit(lambda x: log(x))
compiled_fma = numba.njit(lambda a, b, c: fma(a, b, c))
numbers = st.floats(1e-100, 1e100) | st.floats(-1e100, -1e-100)


def ulps_off(value, function, x):
    with mpmath.workdps(40):
        return float(abs(value - function(mpmath.mpf(x)))) / math.ulp(value)


def pair(high, share):
    return high, share * math.ulp(high)


def exact(parts):
    return sum(map(Fraction, parts))


pairs = st.builds(pair, numbers, st.floats(-0.5, 0.5))


@given(st.floats(-707, 708.9))
def test_exp_is_within_three_ulps(x):
    assert ulps_off(exp(x), mpmath.exp, x) <= 3


@pytest.mark.parametrize("x", [-707.1, -1e4, -1e300, -math.inf])
def test_exp_flushes_to_zero(x):
    assert exp(x) == 0


@given(st.floats(1, 1e308))
def test_log_is_within_three_ulps(x):
    assert ulps_off(compiled_log(x), mpmath.log, x) <= 3


@given(numbers, numbers, numbers)
def test_fma_rounds_once(a, b, c):
    expected = float(Fraction(a) * Fraction(b) + Fraction(c))
    assert compiled_fma(a, b, c) == fma(a, b, c) == expected


@given(numbers, numbers)
def test_two_sum_is_exact(a, b):
    total, error = two_sum(a, b)
    assert total == a + b and exact([total, error]) == exact([a, b])


@given(pairs, pairs)
def test_pairs_keep_thirty_one_digits(a, b):
    x, y = exact(a), exact(b)
    assert abs(exact(pair_add(a, b)) - (x + y)) <= (abs(x) + abs(y)) / 10**31
    assert abs(exact(pair_multiply(a, b)) - x * y) <= abs(x * y) / 10**31
