"""`check_solver` passes a plain solver, and by default catches each fault that is planted in it."""

import math

import numpy as np
import pytest
from numpy.polynomial import chebyshev, legendre

import symme
from symme.testing import check_solver, infeasible_moments, problems

RULES = {count: legendre.leggauss(count) for count in (12, 200)}


def plain(moments, support, nodes=200, stop=1e-14, steps=200, bound=np.inf, ridge=0.0):
    """Damped Newton on Chebyshev polynomials. It takes the moments as floats."""
    lower, upper = support
    centre, half, order = (lower + upper) / 2, (upper - lower) / 2, len(moments) - 1
    scaled = [float(m) / half**r for r, m in enumerate(moments)]
    powers = [
        sum(math.comb(r, j) * scaled[j] * (-centre / half) ** (r - j) for j in range(r + 1))
        for r in range(order + 1)
    ]
    targets = np.array(
        [chebyshev.cheb2poly([0] * r + [1]) @ powers[: r + 1] for r in range(order + 1)]
    )
    t, weights = RULES[nodes]
    basis, series = chebyshev.chebvander(t, order), np.zeros(order + 1)
    for _ in range(steps):
        masses = weights * np.exp(basis @ series)
        residual = targets - masses @ basis - ridge * series
        if abs(residual).max() < stop:
            break
        step = np.linalg.solve(basis.T * masses @ basis, residual)
        series = np.clip(series + step / max(1, (basis @ step).max()), -bound, bound)

    def pdf(x):
        t = np.clip((x - centre) / half, -1, 1)
        return np.exp(chebyshev.chebval(t, series)) / half * ((lower <= x) & (x <= upper))

    return pdf


def with_settings(**settings):
    return lambda moments, support: plain(moments, support, **settings)


def with_moments(change):
    return lambda moments, support: plain(change(moments), support)


def with_density(change):
    """`change` takes the right density, the points, and the ends."""

    def solver(moments, support):
        pdf = plain(moments, support)
        return lambda x: change(pdf, x, *support)

    return solver


def bump(x, a, b):
    return np.exp(-(((x - a) / (b - a) - 0.54) ** 2) / 0.003**2) / (b - a)


def assumes_symmetric_ends(moments, support):
    half = (support[1] - support[0]) / 2
    return plain(moments, (-half, half), steps=5)


FAULTY = {
    "too few nodes": with_settings(nodes=12),
    "stops early": with_settings(stop=1e-5),
    "runs out of steps": with_settings(steps=6),
    "bounds the multipliers": with_settings(bound=5),
    "regularises": with_settings(ridge=1e-6),
    "drops the fourth moment": with_moments(lambda m: m[:4]),
    "perturbs the moments": with_moments(
        lambda m: [x * (1 + 2**-24 * (-1) ** r) for r, x in enumerate(m)]
    ),
    "assumes symmetric ends": assumes_symmetric_ends,
    "forgets the width": with_density(lambda f, x, a, b: f(x) * (b - a) / 2),
    "mirrors the density": with_density(lambda f, x, a, b: f(a + b - x)),
    "adds an absolute epsilon": with_density(lambda f, x, a, b: f(x) * (b - a) / (b - a + 1e-12)),
    "cuts the tails": with_density(lambda f, x, a, b: f(x) * (f(x) * (b - a) > 1e-4)),
    "floors the tails": with_density(
        lambda f, x, a, b: np.where(f(x) > 0, np.maximum(f(x), 1e-6 / (b - a)), 0)
    ),
    "goes on outside the support": with_density(lambda f, x, a, b: f(np.clip(x, a, b))),
    "is NaN outside the support": with_density(lambda f, x, a, b: np.where(f(x) > 0, f(x), np.nan)),
    "has stray mass": with_density(lambda f, x, a, b: f(x) + 0.01 * bump(x, a, b)),
}
HIDDEN_ON_THE_UNIT_BOX = {
    "assumes symmetric ends",
    "forgets the width",
    "adds an absolute epsilon",
}


def test_a_plain_solver_passes():
    check_solver(plain)


@pytest.mark.parametrize("fault", FAULTY)
def test_the_default_check_catches_a_fault_and_shrinks_it(fault):
    with pytest.raises(AssertionError, match="The multipliers are") as caught:
        check_solver(FAULTY[fault])
    assert ("support=(-1.0, 1.0)" in str(caught.value)) != (fault in HIDDEN_ON_THE_UNIT_BOX)


def test_a_right_solver_passes_as_an_object_or_a_function():
    check_solver(symme.solve, problems() | infeasible_moments(), examples=20)
    check_solver(lambda *given: symme.solve(*given).pdf, examples=5)


def test_an_answer_to_impossible_moments_is_caught():
    with pytest.raises(AssertionError, match="order 1"):
        check_solver(lambda moments, support: np.ones_like, infeasible_moments())


def crashes_as_it_refuses(moments, support):
    try:
        return symme.solve(moments, support)
    except symme.InfeasibleError as error:
        return error.no_such_attribute


@pytest.mark.parametrize(
    ("solver", "bug"),
    [
        (lambda: 0, TypeError),
        (lambda moments, support: moments[99], IndexError),
        (lambda moments, support: np.ones(2) + np.ones(3), ValueError),
        (crashes_as_it_refuses, AttributeError),
    ],
)
def test_a_programming_error_is_no_refusal(solver, bug):
    with pytest.raises(bug):
        check_solver(solver, infeasible_moments())


def test_a_crash_on_a_solvable_problem_passes_up():
    with pytest.raises(ZeroDivisionError):
        check_solver(lambda moments, support: 1 / 0)


def test_the_seed_fixes_the_problems():
    def tried(seed):
        seen = []
        check_solver(lambda *given: seen.append(given) or plain(*given), examples=5, seed=seed)
        return seen

    first, again, other = map(tried, [1, 1, 2])
    assert first == again != other
