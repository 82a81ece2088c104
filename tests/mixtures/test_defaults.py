"""What the default objective, search and choice of covariance find."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import symme
from benchmarks.clusters import paper_sample
from symme import InputError, Mixture, fit_mixture

MEANS = [[0, 0, 0], [9, 9, 9], [-9, 9, 0]]
SLANTED = np.array([[2, 1.2, 0], [1.2, 1, 0], [0, 0, 1]])
TRUTHS = {
    "spherical": Mixture([0.4, 0.3, 0.3], [[0, 0], [9, 9], [-9, -9]], [1, 0.2, 3]),
    "diagonal": Mixture([0.4, 0.3, 0.3], MEANS, [[1, 4, 1], [3, 0.2, 1], [1, 1, 0.1]], "diagonal"),
    "tied": Mixture([0.4, 0.3, 0.3], MEANS, SLANTED, "tied"),
    "full": Mixture([0.4, 0.3, 0.3], MEANS, [SLANTED, SLANTED[::-1, ::-1], np.eye(3)], "full"),
}


@pytest.mark.parametrize("structure", TRUTHS)
def test_bic_chooses_the_covariance_in_any_units(structure, tmp_path):
    truth = TRUTHS[structure]
    x, d = truth.rvs(900, 0), truth.dimension
    units = np.array([1e6, 1e-3, 7])[:d]
    fit, scaled = (fit_mixture(rows, 3, random_state=0) for rows in (x, x * units))
    assert (fit.structure, fit.kind, fit.covariances.shape) == (structure, "full", (3, d, d))
    assert fit.free_parameters == truth.free_parameters
    assert fit.log_likelihood == pytest.approx(fit.logpdf(x).sum())
    assert_array_equal(scaled.predict(x * units), fit.predict(x))
    assert_allclose(scaled.deviations / units, fit.deviations, rtol=1e-6)
    fit.save(tmp_path / "fit.json")
    assert symme.load(tmp_path / "fit.json").bic == fit.bic


@pytest.mark.parametrize(("variances", "structure"), [([1, 1], "tied"), ([1, 9], "spherical")])
def test_one_dimension_keeps_its_variances_flat(variances, structure):
    fit = fit_mixture(Mixture([0.5, 0.5], [0, 9], variances).rvs(600, 0), 2, random_state=0)
    assert (fit.structure, fit.covariances.shape) == (structure, (2,))


@pytest.mark.parametrize("covariance", [None, "full"])
@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_seeds_agree_with_the_classes(load, covariance):
    x, classes = load(return_X_y=True)
    for seed in range(4):
        fit = fit_mixture(x, 3, covariance=covariance, random_state=seed)
        assert adjusted_rand_score(classes, fit.predict(x)) > 0.87


@pytest.mark.parametrize(
    ("groups", "d"), [([0.5, 0.5], 24), ([0.2, 0.8], 12), ([0.3, 0.3, 0.4], 8)]
)
@pytest.mark.parametrize("covariance", [None, "full"])
def test_clusters_that_differ_along_a_thin_direction(groups, d, covariance):
    random = default_rng(d)
    group, x = random.choice(len(groups), 1200, p=groups), 50 * random.normal(size=(1200, d))
    x[:, 0] = x[:, 0] / 500 + group
    x = x @ np.linalg.qr(random.normal(size=(d, d)))[0]
    fit = fit_mixture(x, len(groups), covariance=covariance, random_state=0)
    assert adjusted_rand_score(group, fit.predict(x)) > 0.99


@pytest.mark.parametrize("kind", ["spherical", "diagonal", "full"])
def test_an_outlier_gets_an_ordinary_width_and_ties_stay_narrow(kind):
    bulk = default_rng(0).normal(size=(200, 2))
    lone = fit_mixture(np.vstack([bulk, [40, 40]]), 2, covariance=kind, random_state=0)
    assert lone.deviations.min() > 0.5 and lone.deviations.max() < 2
    tied = fit_mixture(np.vstack([bulk, [[6, 6]] * 30]), 2, covariance=kind, random_state=0)
    assert tied.deviations[1].max() < 1e-3
    assert_allclose(tied.deviations[0], 1, rtol=0.1)


def test_ties_in_one_column_leave_the_other_alone():
    random = default_rng(0)
    x = np.c_[np.r_[np.zeros(300), random.normal(50, 9, 300)], random.normal(size=600)]
    fit = fit_mixture(x, range(1, 5), random_state=0)
    assert fit.components == 2
    assert_allclose(fit.deviations, [[0, 1], [9, 1]], rtol=0.1, atol=1e-3)


def test_narrow_clusters_keep_their_widths():
    truth = Mixture([0.45, 0.1, 0.45], [0, 5, 1e9], [1, 1e-8, 4])
    fit = fit_mixture(truth.rvs(1000, 0), 3, random_state=0)
    assert_allclose(fit.deviations, truth.deviations, rtol=0.2)


@pytest.mark.parametrize("step", [1e-9, 0.1, 0.5])
def test_rounding_makes_no_components(step):
    x = np.round(default_rng(1).normal(size=(400, 2)) / step) * step
    x[:3] += 1e-3
    assert fit_mixture(x, range(1, 5), random_state=0).components == 1


def test_small_counts_do_not_get_a_spike_each():
    x = default_rng(0).binomial(12, 0.5, 1000)
    assert fit_mixture(x, range(1, 7), random_state=0).components == 1


def test_tiny_clusters_stay_apart():
    x = np.array([0, 0.1, 10, 10.2, 20, 20.1])
    fit = fit_mixture(x, 3, random_state=0)
    assert fit.predict(x).tolist() == [0, 0, 1, 1, 2, 2]
    assert fit.deviations.max() < 0.2


def test_one_gaussian_has_the_samples_moments():
    x = TRUTHS["tied"].rvs(50, 0)
    assert_allclose(fit_mixture(x, 1, covariance="full").cov(), np.cov(x.T, bias=True))


def test_the_default_beats_em_on_the_papers_data():
    orders = np.array(list(itertools.permutations(range(3))))
    em = {"search": "em", "objective": "likelihood", "covariance": "spherical"}
    scores = []
    for seed in range(30):
        random = default_rng(seed)
        (x, sources), (fresh, _) = paper_sample(random), paper_sample(random, 300)
        for options in ({"patience": 6}, em):
            fit = fit_mixture(x, 3, random_state=seed, tolerance=1e-6, **options)
            correct = (orders[:, sources] == fit.predict(x)).mean(axis=1).max()
            scores.append([correct, fit.logpdf(fresh).mean()])
    assert (np.mean(scores[::2], axis=0) > np.mean(scores[1::2], axis=0)).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_read_by_name(frame, tmp_path):
    x = TRUTHS["full"].rvs(300, 0)
    table = frame(dict(zip(["a", "b c", "d"], x.T, strict=True)))
    fit_mixture(table, 3, random_state=0).save(tmp_path / "fit.json")
    fit = symme.load(tmp_path / "fit.json")
    for method in (fit.pdf, fit.predict, fit.predict_proba):
        assert_array_equal(method(table[["d", "a", "b c"]]), method(x))
    line = fit_mixture(table[["d"]], 2, random_state=0)
    assert_array_equal(line.pdf(table), line.pdf(table["d"]))
    with pytest.raises(InputError, match="names"):
        fit.pdf(frame({"d": x[:, 2], "e": x[:, 0], "a": x[:, 1]}))
