import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev, legendre
from sympy import Integral, exp, log, oo

from symme._core.numbers import context
from symme.solvers.duals import evaluate_table
from symme.symbolic.jaynes import Jaynes, generic, multiplier_symbols
from symme.symbolic.lambdified import LambdifiedDual

x = sympy.Symbol("x", real=True)
f = sympy.Function("f", positive=True)(x)
a = sympy.Symbol("a", positive=True)


def jaynes(functions, total, prior=sympy.S.One):
    return Jaynes(
        functions, (a,) * len(functions), multiplier_symbols(len(functions)), f, total, prior
    )


def test_the_variation_gives_the_exponential_family():
    problem = generic(2)
    (l0, l1, l2), (g1, g2), (a1, a2) = problem.multipliers, problem.functions, problem.values
    assert sympy.expand(problem.variation) == -log(f) - l0 - l1 * g1 - l2 * g2
    assert problem.density == exp(-l0 - l1 * g1 - l2 * g2)
    assert problem.partition == problem.total(exp(-l1 * g1 - l2 * g2))
    assert sympy.expand(problem.dual - log(problem.partition)) == a1 * l1 + a2 * l2


def test_the_gradient_is_a_residual_and_the_hessian_a_covariance():
    problem = generic(2)
    g = problem.functions

    def mean(function):
        return problem.total(function * problem.kernel) / problem.partition

    def vanishes(expression):
        names = {integral: sympy.Dummy() for integral in expression.atoms(Integral)}
        return sympy.expand(expression.xreplace(names)) == 0

    for r in range(2):
        assert vanishes(problem.gradient[r] - problem.values[r] + mean(g[r]))
        assert vanishes(problem.equations[r].lhs - mean(g[r]))
        for s in range(2):
            assert vanishes(problem.hessian[r, s] - mean(g[r] * g[s]) + mean(g[r]) * mean(g[s]))


@pytest.mark.parametrize(
    ("function", "lower", "prior", "multiplier", "variance", "entropy"),
    [
        (x, 0, sympy.S.One, 1 / a, a**2, 1 + log(a)),
        (x**2, -oo, sympy.S.One, 1 / (2 * a), 2 * a**2, log(2 * sympy.pi * sympy.E * a) / 2),
        (x, 0, x, 2 / a, a**2 / 2, 2 + 2 * log(a / 2)),
    ],
    ids=["exponential", "normal", "gamma"],
)
def test_known_families_are_stationary(function, lower, prior, multiplier, variance, entropy):
    problem = jaynes((function,), lambda integrand: Integral(integrand, (x, lower, oo)), prior)

    def at_solution(expression):
        return float(expression.subs(problem.multipliers[1], multiplier).subs(a, 3).doit())

    assert at_solution(problem.gradient[0]) == pytest.approx(0, abs=1e-14)
    assert at_solution(problem.hessian[0, 0]) == pytest.approx(at_solution(variance), rel=1e-14)
    assert at_solution(problem.dual) == pytest.approx(at_solution(entropy), rel=1e-14)


def test_a_sum_over_a_fair_die():
    problem = jaynes((x,), lambda term: sympy.Sum(term, (x, 1, 6)))
    fair = {problem.multipliers[1]: 0}
    assert problem.gradient[0].doit().subs(fair) == a - sympy.Rational(7, 2)
    assert problem.hessian[0, 0].doit().subs(fair) == sympy.Rational(35, 12)


def evaluate(dual, multipliers):
    size = len(multipliers)
    gradient, hessian = np.empty(size, multipliers.dtype), np.empty((size, size), multipliers.dtype)
    return dual(multipliers, gradient, hessian), gradient, hessian


def draw(seed, size, nodes, spread):
    """A table of general functions, one of Chebyshev polynomials, targets and multipliers."""
    random = np.random.default_rng(seed)
    u, weights = legendre.leggauss(nodes)
    general = np.vstack([np.log(weights), random.uniform(-1, 1, (size, nodes))])
    folded = np.vstack([np.log(weights), chebyshev.chebvander(u, 2 * size).T[1:]])
    return general, folded, random.uniform(-1, 1, size), random.normal(0, spread, size)


seeds = st.integers(0, 2**32)


@given(seeds, st.integers(1, 12), st.integers(2, 100), st.sampled_from([0, 0.3, 3, 300]))
def test_the_compiled_kernel_agrees_with_sympy(seed, size, nodes, spread):
    general, folded, targets, multipliers = draw(seed, size, nodes, spread)
    tolerance = 1e-14 * (1 + abs(multipliers).sum())
    for table in (general, folded):
        dual = np.ascontiguousarray(table), targets, np.empty(nodes), np.empty(len(table))
        compiled = evaluate(lambda *given, dual=dual: evaluate_table(dual, *given), multipliers)
        derived = evaluate(LambdifiedDual(table[: size + 1], targets), multipliers)
        for got, expected in zip(compiled, derived, strict=True):
            assert got == pytest.approx(expected, rel=0, abs=tolerance)


@settings(max_examples=20)
@given(seeds, st.integers(1, 4))
def test_the_lambdified_derivatives_agree_with_differences(seed, size):
    mp = context(60)
    table, _, targets, multipliers = map(np.frompyfunc(mp.mpf, 1, 1), draw(seed, size, 9, 2))
    dual, step = LambdifiedDual(table, targets, mp), mp.mpf("1e-20")
    value, gradient, hessian = evaluate(dual, multipliers)
    partition = mp.fsum(map(mp.exp, table[0] - multipliers @ table[1:]))
    assert abs(value - mp.log(partition) - multipliers @ targets) < 1e-55
    for r, direction in enumerate(np.eye(size, dtype=object)):
        above, below = (evaluate(dual, multipliers + direction * side) for side in (step, -step))
        assert abs((above[0] - below[0]) / (2 * step) - gradient[r]) < 1e-37
        assert abs((above[1] - below[1]) / (2 * step) - hessian[r]).max() < 1e-37
