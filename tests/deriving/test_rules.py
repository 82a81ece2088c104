"""Each rule against mpmath's quadrature and sums, at random parameters."""

import functools
import itertools
import random
from math import inf

import mpmath
import pytest
import sympy

import symme
from derivations import families
from symme.symbolic.notation import Indicator

HALF, COUNTS = families.HALF, families.COUNTS
# Branches of the rules that the table does not reach.
VARIANTS = {
    "gamma, upper part": (["x", "log(x)"], {"support": (2, inf)}),
    "gamma, middle part": (["x**2", "log(x)"], {"support": (1, 2)}),
    "inverse gamma, lower part": (["1/x", "log(x)"], {"support": (0, 2)}),
    "gamma, reflected": (["x", "log(3 - x)"], {"support": (-inf, 3)}),
    "normal, left part": (["x", "x**2"], {"support": (-inf, 1)}),
    "parabolic, with a power": (["x", "x**2", "log(x)"], HALF),
    "power": (["log(2*x)"], {"support": (0, "b")}),
    "power, middle part": (["log(5 - x)"], {"support": (1, 2)}),
    "beta, between symbols": (["log(x - a)", "log(a + 2 - x)"], {"support": ("a", "a + 2")}),
    "beta prime": (["log(x)", "log(3 + 2*x)"], HALF),
    "beta prime, upper part": (["log(x)", "log(1 + x)"], {"support": (1, inf)}),
    "Burr": (["log(x)", "log(1 + x**3)"], HALF),
    "hyperbolic secant": (["log(cosh(x))"], {}),
    "kink and mean": (["x", "abs(x - 1)"], {}),
    "log-Laplace": (["abs(log(x))"], HALF),
    "histogram": (["x < 1", "1/2 < x < 2"], {"support": (0, 3)}),
    "two levels": (["x"], {"points": ["a", "a + b"]}),
    "a spin in a field": (["x"], {"points": ["-h", 0, "h"]}),
    "Bessel, of whole order": (["x", "1/x"], HALF),
    "long die": (["x"], {"points": range(2, 30)}),
    "zero-truncated Poisson": (["x"], {"points": [1, ...], "prior": "1/factorial(x)"}),
    "hypergeometric": (["x"], {**COUNTS, "prior": "1/factorial(x)**2"}),
    "terminating": (["x"], {"points": range(21), "prior": "binomial(20, x)**2"}),
    "Hurwitz": (["log(x + 2)"], COUNTS),
    "Zipf": (["log(x)"], {"points": range(1, 40)}),
    "polylogarithm": (["x", "log(x)"], {"points": [1, ...]}),
}
NAMED = """Bernoulli Cauchy Dirichlet Gumbel Laplace Lomax Maxwell Pareto Poisson Rayleigh Weibull
    Binomial Logistic Lognormal Zeta Boltzmann"""
KINKS = (0, 0.5, 1, 2)
LONG_RUN = 100
"""Past this, the Euler-Maclaurin formula gives the rest of a sum."""
MARGIN = 0.8
"""How far inside its conditions a draw is, so that tails and singular ends are mild."""


def draw(symbols, condition, rng, margin=0):
    """Fractions at which the condition holds. Symbols other than multipliers are positive."""
    for _ in range(2000):
        at = {
            free: sympy.Rational(rng.randint(-300 * free.name.startswith("lambda"), 400), 101)
            for free in sympy.ordered(symbols)
        }
        at |= {free: sympy.Integer(rng.randint(3, 9)) for free in at if free.name == "n"}
        bounds = [] if condition == sympy.true else sympy.And.make_args(condition)
        gaps = [(bound.gts - bound.lts).xreplace(at) for bound in bounds]
        if all(value != 0 for value in at.values()) and all(gap > margin for gap in gaps):
            return at
    raise AssertionError(f"No draw meets {condition}.")


def flushed_exp(x):
    """mpmath would take hours over exp(-exp(10**9))."""
    return mpmath.exp(x) if x > -(10**30) else mpmath.mpf(0)


def numerical(expression, variables):
    plain = expression.replace(Indicator, lambda case: sympy.Piecewise((1, case), (0, True)))
    return sympy.lambdify(variables, plain, [{"exp": flushed_exp}, "mpmath"])


def total(term, axis, at):
    """The integral or sum of a function of mpmath numbers, with no help from the rules."""
    lower, upper = (mpmath.mpf(float(end.xreplace(at))) for end in (axis.lower, axis.upper))
    if axis.listed:
        return sum(term(mpmath.mpf(float(point.xreplace(at)))) for point in axis.listed)
    if axis.discrete:
        head = sum(map(term, mpmath.arange(lower, min(upper + 1, LONG_RUN))))
        return head + (mpmath.sumem(term, [LONG_RUN, inf]) if upper == inf else 0)
    kinks = [*KINKS, *(float(value) for free, value in at.items() if free.name == "mu")]
    cuts = sorted({lower, upper, *(kink for kink in kinks if lower < kink < upper)})
    return mpmath.quad(term, cuts).real  # A node may round past an end.


@functools.cache
def derivation_of(name):
    if name in VARIANTS:
        return symme.derive(VARIANTS[name][0], **VARIANTS[name][1])
    return families.derived(name)


def close(found, expected):
    return complex(sympy.N(found)) == pytest.approx(complex(expected), rel=1e-7, abs=1e-9)


SINGLE = [name for name in families.TABLE if name not in ("Dirichlet", "Multivariate normal")]


@pytest.mark.parametrize("name", [*SINGLE, *VARIANTS])
def test_a_closed_form_agrees_with_mpmath(name):
    derivation, rng = derivation_of(name), random.Random(name)
    closed, statement = derivation.closed_form, derivation.statement
    (axis,) = statement.axes
    level, *unknowns = derivation.multipliers
    if closed.multipliers and name not in VARIANTS:
        for _ in range(2000):
            at = draw(statement.parameters, closed.assumptions & closed.admissible, rng)
            at |= {unknown: closed.multipliers[unknown].xreplace(at) for unknown in unknowns}
            bounds = closed.conditions.atoms(sympy.Rel)
            widths = [axis.upper - axis.lower for axis in statement.axes]
            if all(gap.xreplace(at) > 0.45 for gap in [*(b.gts - b.lts for b in bounds), *widths]):
                break
    else:
        at = draw(
            [*statement.shaping, *unknowns], closed.assumptions & closed.conditions, rng, MARGIN
        )
    kernel = numerical(statement.jaynes.kernel.xreplace(at), derivation.variables)
    z = total(kernel, axis, at)
    assert close(closed.partition.xreplace(at), z)

    means = []
    for function, mean, value in zip(
        derivation.functions, closed.means, derivation.values, strict=True
    ):
        g = numerical(function.xreplace(at), derivation.variables)
        means.append(total(lambda x, g=g: g(x) * kernel(x), axis, at) / z)
        if value.is_Symbol:
            at.setdefault(value, sympy.Float(means[-1]))
        assert close(mean.xreplace(at), means[-1]) and close(value.xreplace(at), means[-1])

    at[level] = sympy.Float(mpmath.log(z))
    assert closed.necessary.xreplace(at) == sympy.true
    assert closed.admissible is None or closed.admissible.xreplace(at) == sympy.true
    solution = closed.reduced or closed
    if closed.reduced:
        at |= {free: meaning.xreplace(at) for free, meaning in closed.reduced.unknowns.items()}
        for equation in (*closed.reduced.equations, *closed.remaining):
            assert close(equation.lhs.xreplace(at), sympy.N(equation.rhs.xreplace(at)))
    for unknown, value in (*solution.multipliers.items(), *closed.solved.items()):
        assert close(value.xreplace(at), sympy.N(at[unknown]))
    lower, upper = (end.xreplace(at) for end in (axis.lower, axis.upper))
    x = (
        lower
        if axis.discrete
        else sympy.Max(lower, sympy.Min(upper - 1, 0)) + sympy.Rational(1, 999)
    )
    entropy = at[level] + sum(
        at[unknown] * mean for unknown, mean in zip(unknowns, means, strict=True)
    )
    for form in (closed, solution):
        assert close(
            form.density.xreplace(at | {axis.variable: x}), kernel(mpmath.mpf(float(x))) / z
        )
        assert close(form.relative_entropy.xreplace(at), sympy.N(entropy))


@pytest.mark.parametrize("name", NAMED.split())
def test_a_family_has_its_usual_name(name):
    assert families.derived(name).closed_form.family.lower() == name.lower()


@pytest.mark.parametrize("name", ["kink and mean", "histogram", "two levels", "a spin in a field"])
def test_an_elementary_inversion_is_found(name):
    assert derivation_of(name).closed_form.multipliers


def test_the_dirichlet_agrees_with_mpmath():
    derivation, quad = families.derived("Dirichlet"), mpmath.fp.quad
    a, b, c = (random.Random(seed).uniform(0.5, 3) for seed in range(3))
    at = dict(zip(derivation.multipliers[1:], (-a, -b, -c), strict=True))

    def across(x):
        return quad(lambda y: x**a * y**b * abs(1 - x - y) ** c, [0, 1 - x])

    assert close(derivation.closed_form.partition.subs(at) / quad(across, [0, 1]), 1)


@pytest.mark.parametrize("size", [2, 3])
def test_the_multivariate_normal_agrees_with_its_moments(size):
    rng, xs = random.Random(size), sympy.symbols("x y z", real=True)[:size]
    root = sympy.Matrix(size, size, lambda *_: rng.randint(-3, 3))
    covariance, mean = root * root.T + sympy.eye(size), sympy.Matrix(rng.sample(range(1, 6), size))
    constraints = {2 * x + 1: 2 * m + 1 for x, m in zip(xs, mean, strict=True)}
    for i, j in itertools.combinations_with_replacement(range(size), 2):
        constraints[(xs[i] - 1) * xs[j]] = covariance[i, j] + (mean[i] - 1) * mean[j]
    derivation = symme.derive(constraints, {str(x): None for x in xs})
    closed, gap = derivation.closed_form, sympy.Matrix(xs) - mean
    scale = sympy.sqrt((2 * sympy.pi) ** size * covariance.det())
    at = closed.multipliers | dict(zip(xs, rng.sample(range(1, 6), size), strict=False))
    expected = (sympy.exp(-gap.dot(covariance.inv() * gap) / 2) / scale).xreplace(at)
    assert close(closed.density.xreplace(at) / expected, 1)
    assert close(derivation.density.xreplace(at) / expected, 1)
    assert close(sympy.log(closed.partition.xreplace(at)), sympy.N(at[derivation.multipliers[0]]))
    assert close(closed.entropy, sympy.N(derivation.entropy.xreplace(at)))
    assert [each.xreplace(at) for each in closed.means] == list(derivation.values)
