"""Estimators for scikit-learn."""

# ruff: noqa: E402
from symme._core.extras import require

require("sklearn", "symme.interop.sklearn")

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

import symme
from symme._core.numbers import Floats, Integers
from symme.distributions.methods import Seed
from symme.errors import InputError
from symme.mixtures.mixture import Mixture, shape_of
from symme.mixtures.settings import real_setting
from symme.problem.arguments import read_choice, read_count, read_floats, read_random
from symme.problem.samples import read_array, read_weights

if TYPE_CHECKING:
    from symme.fitting import Criterion, _Box, _Formulas
    from symme.problem.statement import IntervalLike

_KINDS = {"full": "full", "tied": "tied", "diag": "diagonal", "spherical": "spherical"}
_MATRIX_KINDS = ("full", "tied")
_Fitted = TypeVar("_Fitted", bound="symme.Density | symme.JointDensity | Mixture")


class _Estimator(DensityMixin, BaseEstimator, Generic[_Fitted]):
    """Holds symme's own result as `density_`."""

    density_: _Fitted

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log density of each row."""
        rows = self._rows(X)
        return self.density_.logpdf(rows).reshape(len(rows))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean())

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "density_")
        return validate_data(self, X, dtype=np.float64, reset=False)


class MaximumEntropyDensity(_Estimator["symme.Density | symme.JointDensity"]):
    """`symme.fit` as an estimator. The parameters are those of that function.

    Attributes
    ----------
    density_
        The fitted density.
    """

    def __init__(
        self,
        order: int | None = None,
        *,
        support: "IntervalLike | _Box | None" = None,
        criterion: "Criterion | None" = None,
        constraints: "_Formulas | None" = None,
    ) -> None:
        self.order = order
        self.support = support
        self.criterion = criterion
        self.constraints = constraints

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        weights = read_weights(sample_weight, len(rows))
        # In scikit-learn, a whole weight is a number of repeats.
        whole = weights is not None and not (weights % 1).any()
        counts, weights = (weights, None) if whole else (None, weights)
        self.density_ = symme.fit(
            rows, weights=weights, counts=counts, **self.get_params(deep=False)
        )
        return self

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Random rows."""
        check_is_fitted(self, "density_")
        count = read_count(n_samples, "n_samples", 1)
        return self.density_.rvs(count, random_state).reshape(count, -1)


class GaussianMixture(_Estimator[Mixture]):
    """`symme.fit_mixture`, with the names and shapes of `sklearn.mixture.GaussianMixture`.

    Parameters
    ----------
    n_components
        How many Gaussians; or several counts, from which BIC chooses.
    covariance_type
        "full", "tied", "diag" or "spherical".
    tol, max_iter
        The last climb's `tolerance` and `iterations`.
    reg_covar
        A least variance. It is a floor, and is not added. If it is given, the default objective is
        the plain likelihood, as in scikit-learn.
    n_init
        How many searches to run. The one that ends highest is kept.
    weights_init, means_init, precisions_init
        A start. Beside means, the others default to equal weights and the samples' variances.
    warm_start
        Whether to start from the last fit.
    random_state, verbose, objective, search
        As in `fit_mixture`, where `verbose` is `progress`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_
        As in scikit-learn.
    n_iter_
        The number of iterations and generations.
    lower_bound_
        The mean log-likelihood of the samples.
    density_
        The `symme.Mixture`.
    """

    def __init__(
        self,
        n_components: int | Iterable[int] = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-9,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        objective: str | None = None,
        search: str = "hybrid",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.objective = objective
        self.search = search

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        kind = _KINDS[read_choice("covariance_type", self.covariance_type, _KINDS)]
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        variance = 0 if self.reg_covar is None else real_setting("reg_covar", self.reg_covar, 0)
        random, start = read_random(self.random_state), self._start(rows, kind)
        objective = self.objective or (None if self.reg_covar is None else "likelihood")
        fits = [
            symme.fit_mixture(
                rows,
                self.n_components,
                objective=objective,
                search=self.search,
                covariance=kind,
                random_state=random,
                start=start,
                iterations=self.max_iter,
                tolerance=self.tol,
                floor=math.sqrt(variance) or None,
                progress=bool(self.verbose),
            )
            for _ in range(read_count(self.n_init, "n_init", 1))
        ]
        chosen = len(fits[0].candidates) > 1
        best = max(fits, key=lambda fit: -fit.bic if chosen else fit.history[-1])
        self.density_ = best
        self.weights_, self.means_, self.covariances_ = best.weights, best.means, best.covariances
        if kind in _MATRIX_KINDS:
            factors = np.triu(np.linalg.inv(np.linalg.cholesky(best.covariances)).mT)
            self.precisions_cholesky_, self.precisions_ = factors, factors @ factors.mT
        else:
            self.precisions_ = 1 / best.covariances
            self.precisions_cholesky_ = np.sqrt(self.precisions_)
        self.converged_, self.n_iter_ = bool(best.converged), len(best.history) - 1
        self.lower_bound_ = best.log_likelihood / best.samples
        # The genetic search has no test of convergence, and no iterations were asked of max_iter=0.
        if not best.converged and self.max_iter and self.search != "genetic":
            message = (
                f"The fit did not converge in {self.max_iter} iterations. Raise max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _start(self, rows: Floats, kind: str) -> Mixture | None:
        if self.warm_start and hasattr(self, "density_"):
            return self.density_
        if self.means_init is None:
            if self.weights_init is not None or self.precisions_init is not None:
                raise InputError("weights_init and precisions_init need means_init as well.")
            return None
        count = len(np.atleast_1d(read_array(self.means_init, "means_init's values")))
        weights = (
            np.full(count, 1 / count)
            if self.weights_init is None
            else read_floats(self.weights_init)
        )
        means = read_floats(self.means_init)
        if self.precisions_init is None:
            covariances = _sample_variances(rows, kind, count)
        else:
            # Precisions obey the rules of covariances, so a mixture can check them.
            precisions = Mixture(
                weights, means, read_floats(self.precisions_init), kind
            ).covariances
            covariances = np.asarray(
                np.linalg.inv(precisions) if kind in _MATRIX_KINDS else 1 / precisions
            )
        return Mixture(weights, means, covariances, kind)

    def fit_predict(self, X: ArrayLike, y: object = None) -> Integers:
        return self.fit(X).predict(X)

    def predict(self, X: ArrayLike) -> Integers:
        """The likeliest component of each row."""
        rows = self._rows(X)
        return self.density_.predict(rows)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each component's probability, given each row."""
        rows = self._rows(X)
        return self.density_.predict_proba(rows)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Random rows, and the component of each."""
        check_is_fitted(self, "density_")
        mixture, random = self.density_, read_random(self.random_state)
        counts = random.multinomial(read_count(n_samples, "n_samples", 1), mixture.weights)
        draws = []
        for c, count in enumerate(counts):
            own = mixture.covariances if mixture.kind == "tied" else mixture.covariances[[c]]
            draws.append(
                Mixture(np.ones(1), mixture.means[[c]], own, mixture.kind).rvs(count, random)
            )
        return np.concatenate(draws).reshape(n_samples, -1), np.arange(len(counts)).repeat(counts)

    def aic(self, X: ArrayLike) -> float:
        """Akaike's criterion on X. Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self.density_.free_parameters)

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        logs = self.score_samples(X)
        return float(-2 * logs.sum() + math.log(len(logs)) * self.density_.free_parameters)


def _sample_variances(rows: Floats, kind: str, count: int) -> Floats:
    """The columns' variances, as the covariances of this many components."""
    variances = rows.var(axis=0)
    variances[variances == 0] = variances.mean()
    if kind == "spherical":
        return np.full(count, variances.mean())
    one = variances if kind == "diagonal" else np.diag(variances)
    return np.broadcast_to(one, shape_of(kind, count, len(variances)))
