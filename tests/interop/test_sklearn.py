import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import symme
from symme.interop.sklearn import GaussianMixture, MaximumEntropyDensity

RANDOM = np.random.default_rng(0)
X = np.r_[RANDOM.normal(size=(200, 2)) @ [[1, 0.6], [0, 1]], RANDOM.normal(6, 0.7, (100, 2))]
ATTRIBUTES = "weights", "means", "covariances", "precisions", "precisions_cholesky", "lower_bound"
MEANS = np.array([[6.0, 6], [0, 0]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [GaussianMixture(), GaussianMixture(2, search="em")], ids=str)
def test_check_estimator(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_it_stands_in_for_gaussian_mixture(kind, columns):
    rows = X[:, :columns]
    options = {"covariance_type": kind, "means_init": MEANS[:, :columns], "random_state": 0}
    options |= {"tol": 1e-13, "reg_covar": 0}
    ours = GaussianMixture(2, **options).fit(rows)
    theirs = mixture.GaussianMixture(2, **options).fit(rows)
    for name in ATTRIBUTES:
        found, wanted = getattr(ours, f"{name}_"), getattr(theirs, f"{name}_")
        assert_allclose(found, wanted, 1e-5, 1e-7, err_msg=name, strict=True)
    for name in ("score", "score_samples", "predict", "predict_proba", "aic", "bic"):
        found, wanted = getattr(ours, name)(rows), getattr(theirs, name)(rows)
        assert_allclose(found, wanted, 1e-5, 1e-6, err_msg=name, strict=True)
    draws, labels = ours.sample(4000)
    assert draws.shape == (4000, columns)
    assert_allclose([draws[labels == c].mean(axis=0) for c in (0, 1)], ours.means_, atol=0.1)


def test_a_start_is_taken_as_given():
    precisions = np.array([[[2, 0.5], [0.5, 1]]] * 2)
    start = {"weights_init": [0.3, 0.7], "means_init": MEANS, "precisions_init": precisions}
    model = GaussianMixture(2, search="em", max_iter=0, warm_start=True, **start).fit(X)
    assert_allclose(model.precisions_, precisions)
    assert_allclose(model.weights_, [0.3, 0.7])
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        scores = [model.set_params(max_iter=1).fit(X).score(X) for _ in range(2)]
    assert scores[0] < scores[1]


def test_more_starts_and_a_floor():
    def score(starts, seed):
        model = GaussianMixture(5, search="em", tol=1e-6, n_init=starts, random_state=seed)
        return model.fit(X).density_.history[-1] / len(X)

    gains = [score(8, seed) - score(1, seed) for seed in range(4)]
    assert min(gains) >= 0 and max(gains) > 1e-3
    floored = GaussianMixture(2, covariance_type="diag", reg_covar=0.8, random_state=0).fit(X)
    assert_allclose(floored.covariances_.min(), 0.8)
    with pytest.raises(symme.InputError, match="covariance_type is one of"):
        GaussianMixture(covariance_type="round").fit(X)


def test_the_density_in_a_grid_search():
    frame = pd.DataFrame({"size": np.random.default_rng(1).permutation(X[:, 0])})
    pipeline = make_pipeline(StandardScaler(), MaximumEntropyDensity(support=(-4, 4)))
    grid = {"maximumentropydensity__order": [1, 2, 6]}
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(frame)
    assert search.best_params_ == {"maximumentropydensity__order": 6}
    assert search.best_estimator_[-1].sample(5, 0).shape == (5, 1)


def test_the_density_is_that_of_fit():
    weights = np.arange(len(X))
    model = MaximumEntropyDensity(3, support=(-5, 9)).fit(X[:, :1], sample_weight=weights)
    wanted = symme.fit(X[:, 0], 3, (-5, 9), counts=weights).logpdf(X[:, 0])
    assert_array_equal(model.score_samples(X[:, :1]), wanted, strict=True)


def test_sample_weights_are_repeats_if_whole_and_otherwise_relative():
    x, whole = X[:, :1], 1 + np.arange(len(X)) % 3
    for keyword, weights in (("counts", whole), ("weights", whole / 7)):
        model = MaximumEntropyDensity().fit(x, sample_weight=weights)
        assert_array_equal(
            model.score_samples(x), symme.fit(x, **{keyword: weights}).logpdf(x[:, 0])
        )


def test_by_default_the_density_chooses_itself():
    model = MaximumEntropyDensity().fit(X[:, :1])
    assert_allclose(model.score(X[:, :1]), symme.fit(X[:, 0]).logpdf(X[:, 0]).mean())
