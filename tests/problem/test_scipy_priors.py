"""SciPy's distributions as priors: the table of formulas, and those known only by their methods."""

import pickle
from math import inf

import mpmath
import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import stats

import symme
from symme.problem.formulas import X
from symme.problem.log_densities import FAMILIES
from symme.problem.priors import DistributionPrior

_SHAPES = {
    "truncnorm": (0.5, 2.5),
    "triang": (0.3,),
    "loguniform": (0.5, 4),
    "reciprocal": (0.5, 4),
    "randint": (2, 9),
    "binom": (12, 0.3),
    "betabinom": (12, 0.7, 2.5),
    "hypergeom": (30, 12, 9),
    "nbinom": (2.5, 0.3),
    "boltzmann": (0.4, 11),
    "erlang": (3,),
    **dict.fromkeys(("bernoulli", "geom", "logser"), (0.3,)),
}


def _member(name):
    family = getattr(stats, name)
    shapes = _SHAPES.get(name, (1.7, 2.6)[: family.numargs])
    if isinstance(family, stats.rv_discrete):
        return family(*shapes, loc=3)
    return family(*shapes, loc=0.3, scale=1.9)


def _disguised(distribution, cdf=True):
    """The same density, from a class that symme cannot know and that takes log(pdf)."""
    methods = {"_pdf": lambda _, x: distribution.pdf(x)}
    if cdf:
        methods |= {"_cdf": lambda _, x: distribution.cdf(x)}
    lower, upper = distribution.support()
    return type("Disguised", (stats.rv_continuous,), methods)(a=lower, b=upper)()


@pytest.mark.parametrize("name", FAMILIES)
def test_each_formula_is_scipys(name):
    given = _member(name)
    prior, x = DistributionPrior(given), given.ppf([0.001, 0.1, 0.4, 0.6, 0.9, 0.999])
    exact = given.logpmf if hasattr(given.dist, "pmf") else given.logpdf
    formula = sympy.lambdify(X, prior.log_formula, "mpmath")
    assert [float(formula(mpmath.mpf(at))) for at in x] == approx(exact(x), rel=1e-10, abs=1e-10)
    x = np.concatenate([x, x + 0.5, [-9, 14]])
    with np.errstate(all="ignore"):
        held = ~(exact(x) < -600) | (x < given.support()[0]) | (x > given.support()[1])
        assert prior.logs(x)[held] == approx(exact(x)[held], rel=1e-10, abs=1e-10)


@pytest.mark.parametrize(
    "given", [stats.Normal(mu=1, sigma=2), stats.Normal(), stats.Uniform(a=-1, b=3), stats.expon]
)
def test_newer_classes_and_unfrozen_families_have_formulas(given):
    assert float(DistributionPrior(given).log_formula.subs(X, 0.5)) == approx(given.logpdf(0.5))


def test_a_family_is_not_known_by_its_name():
    class Ramp(stats.rv_continuous):
        def _pdf(self, x):
            return 2 * x

    with pytest.raises(symme.InputError, match="float precision"):
        symme.reference({"x": "0.5"}, (0, 1), prior=Ramp(a=0, b=1, name="uniform")())


def test_a_tilt_past_underflow():
    d = symme.solve({"x": 900}, prior=stats.laplace(1, 0.5))
    assert d.std() == approx(symme.solve({"x": 900}, prior="exp(-2*abs(x - 1))").std(), rel=1e-8)
    d = symme.solve({"x": 1500}, points=range(3000), prior=stats.poisson(2))
    assert d.pmf(1450) == approx(stats.poisson(1500).pmf(1450), rel=1e-8)


@pytest.mark.parametrize(
    "given", [stats.dgamma(0.4, loc=-1.1), stats.beta(0.2, 0.3, 0.1, 0.7), stats.triang(0.37)]
)
def test_poles_and_corners(given):
    d = symme.solve({"x": given.mean()}, prior=given)
    x = given.ppf([0.1, 0.45, 0.8])
    assert d.cdf(x) == approx(given.cdf(x), rel=1e-8)
    assert pickle.loads(pickle.dumps(d)).std() == approx(given.std(), rel=1e-9)


def test_references_and_code_share_the_formula():
    found = symme.reference({"x": 3}, (0, inf), prior=stats.chi2(3), digits=25)
    assert abs(found.multipliers[1]) < 1e-22
    found = symme.reference({"x": 4}, points=range(-2, 9), prior=stats.binom(8, 0.25), digits=25)
    assert float(found.multipliers[1]) == approx(-np.log(3), rel=1e-14)
    skewed = symme.reference({"x": 2}, prior=stats.skewnorm(2.5), digits=20)
    assert float(skewed.std()) == approx(symme.solve({"x": 2}, prior=stats.skewnorm(2.5)).std())
    space = {}
    exec(symme.solve({"x": 5}, prior=stats.gamma(2.5)).to_code(), space)
    assert space["density"](3.0) == approx(stats.gamma(2.5, scale=2).pdf(3), rel=1e-9)


@pytest.mark.parametrize(
    ("given", "mean"), [(stats.norm(), 3), (stats.gamma(2.5), 9), (stats.invgamma(6), 0.15)]
)
def test_a_tilt_that_stays_clear_of_underflow_is_solved(given, mean):
    d = symme.solve({"x": mean}, prior=_disguised(given))
    assert d.std() == approx(symme.solve({"x": mean}, prior=given).std(), rel=1e-8)


@pytest.mark.parametrize(
    ("given", "mean"),
    [(stats.laplace(), 60), (stats.norm(), 35), (stats.norm(), 80), (stats.lognorm(0.2), 1.1)],
)
def test_an_answer_that_rests_on_underflow_is_refused(given, mean):
    with pytest.raises((symme.PrecisionError, symme.NoMaximumError, symme.ConvergenceError)):
        symme.solve({"x": mean}, prior=_disguised(given))


def test_underflow_on_points():
    class Halving(stats.rv_discrete):
        def _pmf(self, k):
            return 0.5 ** (k + 1)

    d = symme.solve({"x": 9}, points=range(4000), prior=Halving()())
    assert d.var() == approx(90)
    with pytest.raises(symme.PrecisionError, match="underflow"):
        symme.solve({"x": 300}, points=range(4000), prior=Halving()())


def test_a_narrow_peak_of_the_prior_is_found():
    parts = [stats.Normal(mu=0, sigma=1), stats.Normal(mu=1.234, sigma=1e-5)]
    prior = stats.Mixture(parts, weights=[0.999, 0.001])
    d = symme.solve({"x": prior.mean()}, prior=prior)
    assert d.cdf([1.233, 1.235]) == approx(prior.cdf([1.233, 1.235]), rel=1e-8)


def test_a_density_with_jumps_is_a_prior():
    first = symme.solve({"0.3 < x < 0.3001": 0.2}, (0, 1))
    d = symme.solve({"x": first.mean()}, prior=first)
    assert d.cdf([0.3, 0.3001]) == approx(first.cdf([0.3, 0.3001]), rel=1e-8)


def test_a_histogram_keeps_its_edges():
    bins = ([1, 0, 2, 1], [0, 2, 5, 5.003, 50])
    prior = stats.rv_histogram(bins, density=False)(loc=1, scale=2)
    d = symme.solve({"x": prior.mean()}, prior=prior)
    assert d.cdf([5, 11, 11.006]) == approx([0.25, 0.25, 0.75], rel=1e-9)


@pytest.mark.parametrize(
    "given", [stats.gamma(1e7, scale=3), stats.beta(2e6, 5e6), stats.chi2(300)]
)
def test_large_shapes(given):
    d = symme.solve({"x": given.mean()}, prior=given)
    assert d.std() == approx(given.std(), rel=1e-9)
    x = given.ppf([1e-9, 0.4])
    assert DistributionPrior(given).logs(x) == approx(given.logpdf(x), abs=1e-6)
