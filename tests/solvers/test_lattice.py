"""Several discrete variables."""

import itertools
import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import symme
from symme import InfeasibleError, InputError

TWO = {"a": [2, 0, 1], "b": [-1, 1]}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.integers(2, 7),
    st.sampled_from([(-1, 1), (0, 1), (2, -1, 0.5)]),
    st.sampled_from([None, "formula", "array"]),
)
def test_known_couplings_are_recovered(seed, count, values, kind):
    states = np.array(list(itertools.product(values, repeat=count)))
    terms = [term for size in (1, 2) for term in itertools.combinations(range(count), size)]
    table = np.array([states[:, term].prod(axis=1) for term in terms])
    couplings = np.random.default_rng(seed).normal(0, 0.3, len(terms))
    base = 1 + (kind is not None) * (states[:, 0] - states[:, 1]) ** 2
    masses = base * np.exp(-couplings @ table)
    masses /= masses.sum()
    priors = {"formula": "1 + (s0 - s1)**2", "array": base.reshape([len(values)] * count)}
    means = {
        "*".join(f"s{i}" for i in term): m for term, m in zip(terms, table @ masses, strict=True)
    }
    d = symme.solve(means, points={f"s{i}": values for i in range(count)}, prior=priors.get(kind))
    assert d.multipliers[1:] == approx(couplings, abs=1e-9)
    assert d.pmf(states) == approx(masses, rel=1e-9)
    assert d.probabilities.ravel() == approx(masses, rel=1e-9)


def test_a_potts_chain_with_every_share_stated():
    means = {f"{name} == {value}": "1/3" for name in "abc" for value in range(3)}
    d = symme.solve(means | {"a == b": 0.5, "b == c": 0}, points=dict.fromkeys("abc", range(3)))
    assert d.pmf([[0, 0, 1], [0, 1, 2], [0, 1, 1]]) == approx([1 / 12, 1 / 24, 0], abs=1e-14)


def test_the_methods_agree_with_the_table():
    d = symme.solve({"a*b": 0.4, "a": (1.2, 2)}, points=TWO, prior="1 + a")
    states, masses = np.array(list(itertools.product(*TWO.values()))), d.probabilities.ravel()
    assert d.mean() == approx(masses @ states) and d.means()[0] == approx(0.4)
    assert d.cov() == approx(np.cov(states.T, aweights=masses, ddof=0))
    assert d.expect(lambda b, a: a * b) == approx(0.4) == d.expect("a*b")
    assert d.entropy() == approx(stats.entropy(masses))
    assert d.relative_entropy() == approx(-masses @ np.log(masses / (1 + states[:, 0])))
    assert d.marginal("a").pmf([2, 0, 1]) == approx(d.probabilities.sum(axis=1))
    assert d.pmf({"b": 1, "a": [0, 3]}) == approx([d.probabilities[1, 1], 0])
    assert d.rvs(20_000, 0).mean(axis=0) == approx(d.mean(), abs=0.03)
    assert (pickle.loads(pickle.dumps(d)).probabilities == d.probabilities).all()
    assert symme.verify(d).digits >= 13


def test_a_reference_keeps_exact_points_and_priors():
    points = {"a": ["1/3", 1, 5], "b": [0, 1]}
    found = symme.reference({"a": "1/2", "a > 2": 0}, points=points, prior="1 + b/3", digits=30)
    with mpmath.workdps(40):
        assert abs(found.weights[0] - mpmath.mpf(9) / 28) < 1e-30


@pytest.mark.parametrize(
    ("constraints", "points", "error", "message"),
    [
        ({"a*b": 1.5, "a": 1}, TWO, InfeasibleError, "6 states of a, b"),
        ({"a": 0}, {f"a{i or ''}": [0, 1] for i in range(60)}, InputError, r"2\*\*60"),
        ({"a": 0}, {"a": [0, 0]}, InputError, "For a: "),
        ({"log(a)": 0}, TWO, InputError, "at a = 0, b = -1"),
        ({"c": 0}, TWO, InputError, "unknown name 'c'"),
    ],
)
def test_refusals(constraints, points, error, message):
    with pytest.raises(error, match=message):
        symme.solve(constraints, points=points)
