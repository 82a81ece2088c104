import html
import re
from math import inf

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, stats

import symme

RANDOM = np.random.default_rng(0)
SAMPLES = RANDOM.gamma(3, size=500)
MOMENTS = [1, 0.3, 0.11, 0.046, 0.021]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def density():
    return symme.fit(SAMPLES, 4, (0, 15))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_bars_hold_their_share_of_all_the_weight(density, ax):
    assert density.plot(SAMPLES, ax, weights=SAMPLES, limits=(1, 5)) is ax
    heights, edges, _ = ax.patches[0].get_data()
    inside = SAMPLES[(SAMPLES >= 1) & (SAMPLES <= 5)].sum() / SAMPLES.sum()
    assert_allclose(heights @ np.diff(edges), inside)
    assert f"{100 * (1 - inside):.0f}% out of view" in legend(ax)[0]
    x, y = ax.lines[0].get_data()
    assert_allclose(y, density.pdf(x))


def test_rounded_samples_give_no_comb(ax):
    symme.solve([1], (-0.5, 36.5)).plot(np.arange(37).repeat(30), ax)
    assert_allclose(ax.patches[0].get_data().values, 1 / 37)


@pytest.mark.parametrize(
    ("constraints", "support", "seen", "widest"),
    [
        ([1, 10**9, 10**18 + 1], None, (1e9 - 3, 1e9 + 3), 10),
        ([1, 500, 250001], (0, 1000), (497, 503), 10),
        ({"log(1 + x**2)": "log(4)"}, None, (-10, 10), 60),
        ({"log(x)": 2}, (1, inf), (1, 90), 200),
        ([1, 0.4], (0, 1), (0, 1), 1.2),
    ],
)
def test_default_ranges(constraints, support, seen, widest, ax):
    lower, upper = symme.solve(constraints, support).plot(ax=ax).get_xlim()
    assert lower <= seen[0] and seen[1] <= upper and upper - lower < widest


def test_poles_are_cut_and_marked(ax):
    symme.solve({"log(x)": "-log(4)", "log(1 - x)": "-log(4)"}, (0, 1)).plot(ax=ax)
    assert 2 < ax.get_ylim()[1] < 10
    assert_allclose(ax.lines[1].get_xdata(), [0, 1], atol=1e-9)


def test_discrete_and_reference(ax):
    die = symme.reference({"x": "4.5"}, points=range(1, 7), digits=20)
    die.plot([1, 6, 6, 6], ax)
    assert_allclose(ax.lines[0].get_ydata(), die.density.probabilities)
    assert_allclose([bar[1] for bar in ax.collections[0].get_segments()], [[1, 0.25], [6, 0.75]])


def test_cdf_and_qq_follow_the_weights(ax):
    uniform, options = symme.solve([1], (0, 1)), {"weights": [1, 3]}
    uniform.plot([0.9, 0.2], ax, kind="cdf", **options)
    assert_allclose(ax.lines[0].get_xydata(), [[0, 0], [0.2, 0.75], [0.9, 1], [1, 1]])
    uniform.plot([0.9, 0.2], ax, kind="qq", **options)
    assert_allclose(ax.lines[2].get_xydata(), [[0.375, 0.2], [0.875, 0.9]])


def test_a_large_qq_keeps_its_extremes(density, ax):
    x = density.rvs(100_000, 0)
    shown = density.plot(x, ax, kind="qq").lines[0].get_ydata()
    assert len(shown) <= 2000
    assert_allclose(shown[-20:], np.sort(x)[-20:])


def test_approximations_share_the_exact_curve(ax):
    for algorithm in (1, 3):
        symme.approximate(MOMENTS, (0, 1), algorithm).plot(ax=ax)
    assert legend(ax).count("exact") == 1
    x, y = ax.collections[0].get_paths()[0].vertices.T
    area = symme.approximate(MOMENTS, (0, 1), 1).negative_mass
    assert_allclose(abs(np.trapezoid(y, x)), area, 1e-3)


def test_convergence_shows_the_l1_change(ax):
    first, second = (symme.solve(MOMENTS[:n], (0, 1)) for n in (4, 5))
    wanted = integrate.quad(lambda x: abs(first.pdf(x) - second.pdf(x)), 0, 1, limit=200)[0]
    assert_allclose(second.plot(ax=ax, kind="convergence").lines[0].get_ydata()[-1], wanted, 1e-4)


@pytest.mark.parametrize("covariance", ["spherical", "diagonal", "full"])
def test_clusters_and_history(covariance, ax):
    rows = stats.norm.rvs(size=(200, 3), random_state=0) + np.repeat([[0], [8]], [150, 50], axis=0)
    mixture = symme.fit_mixture(rows, 2, covariance=covariance, search="em", random_state=0)
    mixture.plot(pl.DataFrame(rows, schema=["a", "b", "c"]), ax)
    assert [len(dots.get_offsets()) for dots in ax.collections[:2]] == [150, 50]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert_allclose(mixture.plot(ax=ax, kind="convergence").lines[-1].get_ydata(), mixture.history)


def test_contours_enclose_their_mass(ax):
    symme.Mixture([1], [[0, 0]], [1]).plot(ax=ax)
    radii = [np.hypot(*path.vertices.T).mean() for path in ax.collections[0].get_paths()]
    assert_allclose(stats.rayleigh.cdf(radii), [0.99, 0.9, 0.5], atol=0.01)


def test_components_sum_to_the_mixture(ax):
    whole, *parts = symme.Mixture([0.3, 0.7], [0, 3], [1, 0.25]).plot(ax=ax).lines
    assert_allclose(sum(part.get_ydata() for part in parts), whole.get_ydata())


def test_labels_are_not_mathtext(density, ax):
    text = r"_$\nonsense{$"
    density.plot(pd.Series(SAMPLES, name=text), ax, label=text, c="green")
    ax.figure.draw_without_rendering()
    for shown in (ax.get_xlabel(), legend(ax)[1]):
        assert shown.endswith(r"_\$\nonsense{\$")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "pie"}, "kind is one of"),
        ({"kind": "qq"}, "needs samples"),
        ({"samples": [1, np.nan]}, "Sample 1"),
        ({"samples": np.ones((3, 2))}, "shape"),
        ({"weights": [1]}, "no samples"),
        ({"limits": (2, 1)}, "limits"),
        ({"kind": "convergence", "samples": SAMPLES}, "cannot use samples"),
        ({"kind": "convergence", "limits": (0, 1)}, "cannot use limits"),
        ({"kind": "convergence", "names": "x"}, "cannot use names"),
        ({"ax": "left"}, "one matplotlib Axes"),
    ],
)
def test_refusals(density, options, words):
    with pytest.raises(symme.InputError, match=words):
        density.plot(**options)


def test_a_notebook_shows_the_formula_and_summary():
    text = symme.solve([1, 2], (0, inf))._repr_markdown_()
    assert r"f(x) = \exp\left(- 0.5 x - 0.6931472\right)" in text
    assert "| 2 | 2 | 0.0506356 to 7.37776 | 1.69315 |" in text


def test_a_notebook_escapes_users_text():
    name = "2*x*x*(x<1/2)*(x>1/8)"
    text = symme.solve({name: 0.1}, (0, 1))._repr_markdown_()
    row = re.sub("</?span>", "", text.splitlines()[-1])
    assert row.count("|") == 4 and not set("<>*") & set(row)
    assert name in html.unescape(row)
