"""First attempts, and the usual mistakes in them."""

import json
import re
import shlex

import mpmath
import numpy as np
import pytest
from scipy import stats

import symme
from symme import InputError, Moments
from symme.cli import main
from symme.cli.notices import with_flags
from symme.feasibility.messages import PASS_EXACT


@pytest.fixture
def call(capsys):
    def call(line):
        code = main(shlex.split(line))
        return code, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(("mean", "std", "excess"), [(0, 1, 2), (10, 2, 6), (-1e3, 1e-3, 0.1)])
def test_the_advice_for_symmetric_heavy_tails_works(mean, std, excess):
    moments = Moments.from_standardized(mean, std, 0, excess_kurtosis=excess)
    with pytest.raises(symme.NoMaximumError, match="kurtosis") as refusal:
        symme.solve(moments)
    density = symme.solve(moments, prior=re.search(r'prior="(.*)"', str(refusal.value))[1])
    assert density.stats("mvsk") == pytest.approx((mean, std**2, 0, excess), abs=1e-6)
    draws = density.rvs(200_000, random_state=0)
    assert stats.kurtosis(draws) == pytest.approx(excess, rel=0.25)


def test_possible_moments_are_not_called_impossible_under_a_prior_far_from_zero():
    moments = Moments.from_standardized(-1e6, 1e-3, 0, excess_kurtosis=3)
    try:
        density = symme.solve(moments, prior="(1 + (x + 1e6)**2/2e-6)**(-5/2)")
    except symme.SymmeError as error:
        assert isinstance(error, symme.ConvergenceError)
    else:
        assert density.stats("k") == pytest.approx(3)


def test_a_shape_is_refused_in_its_own_words():
    with pytest.raises(symme.NoMaximumError, match="needs a kurtosis too"):
        symme.solve(Moments.from_standardized(5, 2, 1))
    with pytest.raises(symme.InfeasibleError, match=r"is 4 here .* skewness\*\*2 = 5\."):
        symme.solve(Moments.from_standardized(10, 3, 2, excess_kurtosis=1))
    with pytest.raises(symme.InfeasibleError) as refusal:
        symme.solve([1, 0, 1, 0, 5], (-2, 2))
    assert "Pearson" not in str(refusal.value)


def test_the_command_takes_statistics_by_name(call):
    code, text = call("solve mean=10 std=2 skewness=1 excess_kurtosis=2 --json")
    expected = symme.solve(Moments.from_standardized(10, 2, 1, pearson_kurtosis=5))
    assert code == 0 and json.loads(text)["multipliers"] == pytest.approx(expected.multipliers)
    assert call("verify mean=10 std=2")[0] == call("derive mean=10 std=2")[0] == 0


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("solve mean=0 std=1 skewness=0 excess_kurtosis=2", '--prior "(1 + x**2/2)**(-5/2)"'),
        ("solve mean=0 std=1 skewness=0 kurtosis=2", "two conventions"),
        ("solve mean=0 variance=1", "both mean= and std="),
        ("solve mean=0 std=1 x**3=0", "with them only"),
        ("solve x=0 skew=1", "give only mean=, std="),
        ("solve 0 1 0.5", '"1=MASS"'),
        ("derive x=0.2..0.3", "takes plain values"),
        ("derive x=0.25+-0.01", "takes plain values"),
    ],
)
def test_the_command_advises_in_its_own_terms(call, line, advice):
    code, text = call(line)
    assert code in (2, 3) and advice in text


def test_advice_on_exact_values_names_no_python_on_the_command_line():
    assert "Moments" not in with_flags(InputError(PASS_EXACT))


def test_the_help_of_derive_has_bare_formulas(capsys):
    with pytest.raises(SystemExit):
        main(["derive", "--help"])
    assert "bare formulas" in " ".join(capsys.readouterr().out.split())


def test_clusters_do_not_depend_on_the_units_of_a_column(call, tmp_path):
    random = np.random.default_rng(0)
    narrow = np.r_[random.normal(0, 0.1, 100), random.normal(1, 0.1, 100)]
    np.savetxt(tmp_path / "rows.csv", np.c_[narrow, random.normal(0, 50, 200)], delimiter=",")
    means = json.loads(call(f"cluster {tmp_path}/rows.csv --components 2 --json")[1])["means"]
    assert sorted(mean[0] for mean in means) == pytest.approx([0, 1], abs=0.05)


def test_a_residual_stands_beside_its_mean(call):
    assert re.search(r"x\*\*2 +\S+ +2e\+12 ", call("solve 1 1e6 2e12")[1])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: symme.solve({"x": "0.25+-0.01"}, (0, 1)), "errors="),
        (lambda: symme.solve({"mean": 0, "variance": 1}), "from_standardized"),
        (lambda: symme.solve([850, 740, 900]), "use fit"),
        (lambda: symme.derive({"x": (0.2, 0.3)}, (0, 1)), "plain values"),
        (lambda: symme.derive([1, (0.2, 0.3)], (0, 1)), "plain values"),
        (lambda: Moments([1, 0, 1]), "from_raw"),
        (lambda: symme.reference([1, 0, 1], digits=5).interval(95), "such as 0.95"),
    ],
)
def test_a_mistake_gets_advice(mistake, advice):
    with pytest.raises(InputError, match=advice):
        mistake()


def test_moments_may_come_in_a_frame_or_from_arrow():
    pandas, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    moments = [1, 0.4, 0.2]
    expected = symme.solve(moments, (0, 1)).pdf(0.3)
    for held in (pandas.DataFrame({"x": moments}), arrow.array(moments)):
        assert symme.solve(held, (0, 1)).pdf(0.3) == pytest.approx(expected, rel=1e-12)


def test_a_reference_has_an_interval_and_on_points_a_pmf():
    normal = symme.reference([1, 0, 1], digits=30)
    with mpmath.workdps(40):
        end = mpmath.sqrt(2) * mpmath.erfinv("0.95")
        lower, upper = normal.interval("0.95")
        assert max(abs(lower + end), abs(upper - end), abs(normal.median())) < 1e-29
    assert not hasattr(normal, "pmf")
    coin = symme.reference({"x": "1/4"}, points=[0, 1], digits=20)
    assert coin.pmf([0, 1, 2]) == pytest.approx([0.75, 0.25, 0])


def test_only_what_has_a_density_has_a_plot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert not hasattr(symme.MomentSketch(2), "plot") and not hasattr(symme.derive(["x"]), "plot")
    tracker = symme.Tracker(2, (0, 1), window=50)
    for x in np.random.default_rng(0).beta(2, 5, 50):
        tracker.update(x)
    x, y = tracker.plot().lines[0].get_data()
    pyplot.close()
    assert y[1:-1] == pytest.approx(tracker.density.pdf(x[1:-1]))


def test_an_automatic_fit_explains_its_terms():
    random = np.random.default_rng(0)
    density = symme.fit(np.r_[random.normal(size=200), random.normal(5, 1, 200)])
    assert "v = 2Q(x) - 1" in density._repr_markdown_() and "v = 2Q(x) - 1" in str(density.choice)
    assert "(400 samples)" in str(density.choice)
    weighted = symme.fit(random.normal(size=50), weights=random.random(50))
    assert "effective samples" in str(weighted.choice)


def test_every_error_has_one_home():
    errors = [getattr(symme, name) for name in symme.__all__ if name.endswith("Error")]
    assert {error.__module__ for error in errors} == {"symme.errors"}
