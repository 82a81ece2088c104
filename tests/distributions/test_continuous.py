"""Distribution functions and moments of known densities, with no solver involved."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from gmpy2 import mpq
from numpy.testing import assert_allclose
from scipy import special, stats

from symme import ConvergenceError
from symme.distributions.continuous import Continuous
from symme.quadrature.mesh import Anchors, Mesh

inf = math.inf
OUT = np.concatenate([np.arange(0, 10.0), 10.0 ** np.arange(1, 121, 7)])
IN = np.concatenate([10.0 ** np.arange(-300, -4, 5), [1e-3, 0.1, 0.5]])
TAILS = np.array([0.4, 0.1, 1e-3, 1e-7, 1e-15, 1e-40, 1e-120, 1e-200, 1e-299])


class Known(Continuous):
    """`pieces` are (anchor, edges of offsets, log f of the offset, cut below, cut above)."""

    def __init__(self, support, *pieces):
        self.__dict__.update(ends=tuple(map(float, support)), pieces=pieces)

    def support(self):
        return self.ends

    @property
    def _mesh(self):
        rows = [
            (index, a, b, -1 if below and a == edges[0] else int(above and b == edges[-1]))
            for index, (_, edges, _, below, above) in enumerate(self.pieces)
            for a, b in itertools.pairwise(edges)
        ]
        anchors = Anchors(tuple(mpq(p[0]) for p in self.pieces), (None,) * len(self.pieces))
        return Mesh.from_panels(anchors, rows)

    def _log_at(self, nodes):
        with np.errstate(all="ignore"):
            return np.choose(nodes.anchor, [piece[2](nodes.offset) for piece in self.pieces])

    def _log_inside(self, x):
        return self._log_at(self._mesh.anchors.locate(x))


def line(log, centre=0.0, scale=1.0):
    edges = np.concatenate([-OUT[:0:-1], OUT]) * scale
    return Known((-inf, inf), (centre, edges, lambda t: log(t / scale) - math.log(scale), 1, 1))


def normal(centre=0.0, scale=1.0):
    return line(lambda z: -z * z / 2 - math.log(2 * math.pi) / 2, centre, scale)


def pareto(shape):
    return Known((1, inf), (1, OUT, lambda t: math.log(shape) - (shape + 1) * np.log1p(t), 0, 1))


def gamma(shape):
    edges = np.concatenate([IN, OUT[1:]])
    return Known(
        (0, inf), (0, edges, lambda t: (shape - 1) * np.log(t) - t - math.lgamma(shape), 1, 1)
    )


def beta(a, b):
    def log(t, a, b):
        return (a - 1) * np.log(t) + (b - 1) * np.log1p(-t) - special.betaln(a, b)

    return Known(
        (0, 1), (0, IN, lambda t: log(t, a, b), 1, 0), (1, -IN[::-1], lambda t: log(-t, b, a), 0, 1)
    )


def test_normal_tails_keep_relative_accuracy():
    d, x = normal(), np.linspace(-37, 37, 1001)
    exact = np.array([float(mpmath.ncdf(mpmath.mpf(value))) for value in x])
    assert_allclose(d.cdf(x), exact, rtol=5e-13)
    assert_allclose(d.sf(-x), exact, rtol=5e-13)
    assert_allclose(d.ppf(TAILS), special.ndtri(TAILS), rtol=1e-14)
    assert_allclose(d.isf(TAILS), -special.ndtri(TAILS), rtol=1e-14)


def test_log_tails_outlast_underflow():
    x = np.array([-30, -5, 0, 5, 38, 39, 50, 100, 1e4, 1e10, 1e130])
    assert_allclose(normal().logsf(x), special.log_ndtr(-x), rtol=1e-12)
    assert_allclose(normal().logcdf(-x), special.log_ndtr(-x), rtol=1e-12)
    assert_allclose(pareto(3).logsf([1e110, 1e300]), -3 * np.log([1e110, 1e300]), rtol=1e-12)
    assert_allclose(gamma(3).logcdf([1e-200, 1e-305]), 3 * np.log([1e-200, 1e-305]) - math.log(6))


@pytest.mark.parametrize(("centre", "scale"), [(1e9, 1), (0.3, 1e-6), (0, 1e12), (0, 1e-9)])
def test_any_place_and_scale(centre, scale):
    d = normal(centre, scale)
    x = centre + scale * np.linspace(-20, 20, 101)
    assert_allclose(d.cdf(x), special.ndtr((x - centre) / scale), rtol=3e-13)
    mean, variance, skewness, kurtosis = d.stats("mvsk")
    assert_allclose([(mean - centre) / scale, skewness, kurtosis], 0, atol=1e-13)
    assert_allclose(variance, scale**2, rtol=1e-14)
    assert_allclose(d.entropy(), stats.norm(0, scale).entropy(), rtol=1e-14)


@pytest.mark.parametrize(
    ("d", "peer"),
    [
        (gamma(1), stats.expon()),
        (gamma(0.1), stats.gamma(0.1)),
        (gamma(0.01), stats.gamma(0.01)),
        (gamma(3.5), stats.gamma(3.5)),
        (beta(0.1, 0.1), stats.beta(0.1, 0.1)),
        (beta(2, 0.5), stats.beta(2, 0.5)),
        (pareto(4.5), stats.lomax(4.5, loc=1)),
        (pareto(1.05), stats.lomax(1.05, loc=1)),
        (line(lambda t: -abs(t) - math.log(2)), stats.laplace()),
    ],
)
def test_closed_forms(d, peer):
    x = np.concatenate([peer.ppf(TAILS[:6]), peer.isf(TAILS[:6]), [-inf, 0, 1, inf]])
    for name in ("cdf", "sf", "logcdf", "logsf"):
        assert_allclose(getattr(d, name)(x), getattr(peer, name)(x), rtol=1e-12, err_msg=name)
    assert_allclose(d.pdf(x[:-1]), peer.pdf(x[:-1]), rtol=1e-12)
    # A quantile may be off by its own rounding, and by what 1e-12 of its probability moves it.
    exact = peer.ppf(TAILS[:4])
    slack = 1e-12 * TAILS[:4] / peer.pdf(exact) + 2 * np.spacing(abs(exact))
    assert (abs(d.ppf(TAILS[:4]) - exact) <= slack).all()
    assert_allclose(d.stats(), peer.stats(), rtol=1e-11, atol=1e-15)
    assert_allclose(d.entropy(), peer.entropy(), rtol=1e-11)
    if d.support()[1] == inf:
        assert_allclose(d.sf(d.isf(TAILS)), TAILS, rtol=1e-12)
        assert_allclose(peer.sf(d.isf(TAILS)), TAILS, rtol=1e-12)


def test_divergent_moments():
    assert pareto(0.9).stats() == (inf, inf)
    assert pareto(2).var() == pareto(3).moment(3) == pareto(3).expect(lambda x: x**3) == inf
    assert gamma(1).expect(np.exp) == gamma(1).expect(math.exp) == inf
    assert gamma(1).expect(lambda x: 1 / x) == inf
    cauchy = line(lambda t: -np.log1p(t * t) - math.log(math.pi))
    assert np.isnan(cauchy.stats("mvsk")).all()
    assert cauchy.moment(2) == inf


def test_expect():
    d = normal()
    assert_allclose(d.moment(40), float(mpmath.fac2(39)), rtol=1e-13)
    assert_allclose(d.expect(math.cos), math.exp(-0.5), rtol=1e-13)
    assert_allclose(d.expect(lambda x: np.exp(20 * x)), math.exp(200), rtol=1e-12)
    assert_allclose(d.expect(lambda x: 1), 1, rtol=1e-14)
    for edge in (0.3, 1.00001, 20.1):
        assert_allclose(d.expect(lambda x, e=edge: x > e), special.ndtr(-edge), rtol=1e-11)
    assert_allclose(d.expect(lb=1), stats.norm.pdf(1), rtol=1e-13)
    hazard = float(mpmath.npdf(50) / mpmath.ncdf(-50))
    assert_allclose(d.expect(lb=50, conditional=True), hazard, rtol=1e-12)
    assert_allclose(gamma(0.5).expect(np.log), special.digamma(0.5), rtol=1e-13)
    assert math.isnan(d.expect(np.log))


def test_expect_refuses_what_it_cannot_confirm():
    with pytest.raises(ConvergenceError):
        beta(1, 0.1).expect(lambda x: np.log(1 - x) ** 2)
    with pytest.raises(ConvergenceError):
        normal().expect(lambda x: 1 / abs(x - 0.3))


def test_tiny_far_bump():
    def log(t):
        return np.logaddexp(stats.norm.logpdf(t), stats.norm.logpdf(t, 300, 2) + math.log(1e-60))

    x = np.array([10, 100, 295, 300, 320])
    exact = special.ndtr(-x) + 1e-60 * special.ndtr((300 - x) / 2)
    assert_allclose(line(log).sf(x), exact, rtol=1e-12)
    assert_allclose(line(log).isf(0.5e-60), 300, rtol=1e-13)


def test_jump_and_gap():
    steps = np.array([0.0, 1, 2, 3])
    d = Known((0, 3), (0, steps, lambda t: np.log(0.25 * (t < 1) + 0.75 * (t > 2)), 0, 0))
    assert_allclose(d.cdf([0.5, 1, 1.5, 2, 2.5]), [0.125, 0.25, 0.25, 0.25, 0.625], rtol=1e-14)
    assert_allclose(d.ppf([0.125, 0.625]), [0.5, 2.5], rtol=1e-14)


def test_shortest_interval():
    assert_allclose(normal().shortest_interval(0.95), stats.norm.interval(0.95), rtol=1e-13)
    assert_allclose(gamma(1).shortest_interval(0.9), (0, math.log(10)), rtol=1e-13, atol=1e-14)
    lower, upper = gamma(3.5).shortest_interval([0.5, 0.99])
    assert_allclose(stats.gamma.pdf(lower, 3.5), stats.gamma.pdf(upper, 3.5), rtol=1e-11)
    assert_allclose(stats.gamma.cdf(upper, 3.5) - stats.gamma.cdf(lower, 3.5), [0.5, 0.99])
