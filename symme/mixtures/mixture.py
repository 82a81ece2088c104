"""The fitted mixture that users hold."""

import functools
import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.numbers import Floats
from symme._core.threads import map_in_threads
from symme.distributions.continuous import Continuous
from symme.distributions.methods import Multivariate, Seed, Size
from symme.errors import InputError
from symme.mixtures.cloud import KINDS
from symme.mixtures.likelihood import pointwise
from symme.mixtures.members import LEAST_WEIGHT, decompose
from symme.problem.arguments import read_choice, read_draws, read_floats, read_random
from symme.problem.by_name import columns_by_name
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.results import Drawings, Result
from symme.storage.fields import (
    FLAG,
    FLOAT,
    TEXT,
    Field,
    floats,
    listed,
    mapping,
    need,
    one_of,
    optional,
    record,
    whole,
)

_CHUNK = 1 << 16
_WEIGHT_SLACK, _SYMMETRY_SLACK = 1e-6, 1e-8
"""How far rounding may leave given weights from a sum of 1, and a correlation from symmetry."""
_EDGES = np.array([0, 1, 2, 3, 4, 6, 8, 10, 14, 20, 28, 40.0])
"""Where panels end, in standard deviations from each mean."""


def shape_of(kind: str, k: int, d: int) -> tuple[int, ...]:
    """The shape of the covariances of k components in d dimensions."""
    return {"spherical": (k,), "diagonal": (k, d), "tied": (d, d), "full": (k, d, d)}[kind]


def count_parameters(kind: str, k: int, d: int) -> int:
    """The free parameters of the weights, the means and the covariances."""
    matrix = d * (d + 1) // 2
    covariances = {"spherical": k, "diagonal": k * d, "tied": matrix, "full": k * matrix}[kind]
    return k - 1 + k * d + covariances


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Result, Multivariate, kind="mixture"):
    """A mixture of k Gaussians in d dimensions.

    `Mixture(weights, means, covariances, kind, ...)` rebuilds one from plain arrays. With d = 1 the
    result is a `UnivariateMixture`, which has the methods of every other density as well.

    Attributes
    ----------
    weights
        The priors P(i), of shape (k,).
    means
        Of shape (k, d).
    covariances
        As in scikit-learn: of shape (k,), (k, d), (d, d) or (k, d, d), according to `kind`.
    kind
        "spherical", "diagonal", "tied" or "full".
    history
        The objective at the start and after each iteration or generation.
    samples
        The number of observations fitted.
    log_likelihood
        The sum of their log densities.
    converged
        Whether the last climb met its tolerance. The genetic search makes no such test.
    candidates
        The BIC of each number of components that was tried.
    structure
        The kind of covariance that was fitted, which sets the number of free parameters. It differs
        from `kind` only where BIC chose it; "spherical" is then in standardised columns.
    names
        The names of the fitted columns, if they had any. A frame of points is read by them.
    """

    weights: Floats
    means: Floats
    covariances: Floats
    kind: str = "spherical"
    history: Floats = field(default_factory=lambda: np.empty(0))
    samples: float = math.nan
    log_likelihood: float = math.nan
    converged: bool = False
    candidates: dict[int, float] = field(default_factory=dict)
    structure: str = ""
    names: tuple[str, ...] | None = None

    def __new__(cls, weights: Any = None, means: Any = None, *_: Any, **__: Any) -> "Mixture":
        univariate = read_floats(means).shape[1:] in ((), (1,))
        return object.__new__(UnivariateMixture if univariate else Mixture)

    def __post_init__(self) -> None:
        read_choice("kind", self.kind, KINDS)
        object.__setattr__(self, "structure", self.structure or self.kind)
        read_choice("structure", self.structure, KINDS)
        for name in ("weights", "means", "covariances", "history"):
            array = np.array(read_floats(getattr(self, name)), order="C")
            if name == "means" and array.ndim == 1:
                array = array[:, None]
            if not np.isfinite(array).all():
                raise InputError(f"The {name} of a mixture must be finite.")
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        k, d = self.weights.size, self.means.size // max(self.weights.size, 1)
        shapes = self.weights.shape, self.means.shape, self.covariances.shape
        if not d or shapes != ((k,), (k, d), shape_of(self.kind, k, d)):
            raise InputError(
                "Weights, means and covariances have the shapes (k,), (k, d) and, from spherical to"
                f" full, (k,), (k, d), (d, d) or (k, d, d). These {self.kind} ones have {shapes}."
            )
        if self.names is not None and len(self.names) != d:
            raise InputError(f"A mixture in {d}-D needs {d} names, not {len(self.names)}.")
        if self.weights.min() < 0 or abs(self.weights.sum() - 1) > _WEIGHT_SLACK:
            raise InputError("The weights of a mixture must not be negative, and must sum to 1.")
        if not (self._factors[1] > 0).all() or not self._symmetric():
            raise InputError("Each covariance must be symmetric and positive definite.")

    @property
    def _has_matrices(self) -> bool:
        return self.kind in ("tied", "full")

    def _symmetric(self) -> bool:
        if not self._has_matrices:
            return True
        deviations = self.deviations
        skew = abs(self.covariances - self.covariances.mT)
        return bool((skew <= _SYMMETRY_SLACK * deviations[:, None] * deviations[:, :, None]).all())

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, tuple(getattr(self, entry.name) for entry in fields(self))

    def __repr__(self) -> str:
        return (
            f"<Mixture of {self.components} {self.structure} Gaussians in {self.dimension}-D,"
            f" log-likelihood {self.log_likelihood:.6g}>"
        )

    @property
    def components(self) -> int:
        return len(self.weights)

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @property
    def deviations(self) -> Floats:
        """Each component's standard deviation along each axis, of shape (k, d)."""
        spreads, d = self._member[:, 1 + self.dimension :], self.dimension
        return np.sqrt(spreads[:, :: d + 1] if self._has_matrices else spreads)

    @property
    def free_parameters(self) -> int:
        """The number of free parameters."""
        return count_parameters(self.structure, self.components, self.dimension)

    @property
    def aic(self) -> float:
        """Akaike's criterion on the fitted samples. Lower is better."""
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion on the fitted samples. Lower is better."""
        return self.free_parameters * math.log(self.samples) - 2 * self.log_likelihood

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density at points of shape (..., d), or of any shape in one dimension."""
        return self._evaluate(x, 0)

    def mean(self) -> Any:
        """The mean of each variable; in one dimension, a number."""
        return self.weights @ self.means / self.weights.sum()

    def cov(self) -> Floats:
        """The covariance matrix: that within the components plus that between their means."""
        shares = self.weights / self.weights.sum()
        gaps = self.means - shares @ self.means
        if self._has_matrices:
            within = (shares @ self._spreads).reshape(self.dimension, self.dimension)
        else:
            within = np.diag(shares @ self.deviations**2)
        return within + (gaps.T * shares) @ gaps

    def predict(self, x: ArrayLike) -> Any:
        """For each point, the component i with the greatest P(i)·p(x | i)."""
        return self._evaluate(x, 1)

    def predict_proba(self, x: ArrayLike) -> Floats:
        """P(i | x), with the components along a last axis."""
        return self._evaluate(x, 2)

    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Any:
        """Random points, of shape size + (d,); in one dimension, of shape size."""
        shape, source = read_draws(size, random_state)
        random = read_random(source)
        labels = random.choice(self.components, shape, p=self.weights / self.weights.sum())
        lower, pivots = self._factors
        draws = random.standard_normal((*shape, self.dimension))
        draws *= np.sqrt(pivots).take(labels, axis=0)
        rows = draws.reshape(-1, self.dimension)
        for c in range(self.components if lower.size else 0):
            own = np.flatnonzero(labels == c)
            rows[own] = rows.take(own, axis=0) @ lower[c].T
        draws += self.means.take(labels, axis=0)
        return draws if self.dimension > 1 else draws[..., 0][()]

    @property
    def _spreads(self) -> Floats:
        """The covariances, with a flat row for each component."""
        if self.kind == "tied":
            return np.tile(self.covariances.ravel(), (self.components, 1))
        return self.covariances.reshape(self.components, -1)

    @functools.cached_property
    def _member(self) -> Floats:
        spreads = self._spreads
        if self.kind == "spherical":
            spreads = spreads.repeat(self.dimension, axis=1)
        return np.column_stack([np.maximum(self.weights, LEAST_WEIGHT), self.means, spreads]).copy()

    @functools.cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        k, d = self.means.shape
        side = d if self._has_matrices and d > 1 else 0
        lower, pivots = np.zeros((k, side, side)), np.empty((k, d))
        for c in range(k):
            decompose(self._member[c, 1 + d :], lower[c], pivots[c])
        return lower, pivots

    def _evaluate(self, x: ArrayLike, part: int) -> Any:
        """One of the results of `pointwise`, shaped like the points."""
        d = self.dimension
        # In one dimension a series is many points, and its index names no variable.
        if self.names and (d > 1 or hasattr(x, "columns")):
            x = columns_by_name(x, self.names)
        array = read_floats(x)
        if d == 1 and not (array.ndim == 2 and array.shape[1] == 1):
            array = array[..., None]
        if array.shape[-1:] != (d,):
            raise InputError(f"Points must have shape (..., {d}), not {array.shape}.")
        rows = array.reshape(-1, d)

        def evaluate(start: int) -> Any:
            points = np.array(rows[start : start + _CHUNK].T, order="C")
            found = pointwise(points, self._member, part == 2)
            if (lost := ~np.isfinite(found[0])).any():
                if part:
                    raise InputError(
                        f"Point {start + lost.argmax()} (counting from 0) is NaN, or too far out to"
                        " belong to any component. Remove it."
                    )
                found[0][lost] = np.where(np.isnan(points[:, lost]).any(axis=0), np.nan, -np.inf)
            return found[part]

        joined = np.concatenate(map_in_threads(evaluate, range(0, len(rows) or 1, _CHUNK)))
        return joined.reshape(array.shape[:-1] + joined.shape[1:])[()]

    @classmethod
    def _record(cls) -> Field:
        def build(covariance: str, means: Floats, spreads: Floats, **others: Any) -> Mixture:
            shape = shape_of(covariance, *means.shape)
            need(
                spreads.shape == (shape[0], math.prod(shape[1:])),
                "the spreads do not go with the means",
            )
            covariances = spreads.reshape(shape)
            return Mixture(means=means, covariances=covariances, kind=covariance, **others)

        def chosen_structure(mixture: Mixture) -> str | None:
            return None if mixture.structure == mixture.kind else mixture.structure

        def read_samples(data: object) -> float:
            count = FLOAT.read(data)
            return int(count) if count.is_integer() else count

        return record(
            build,
            covariance=(one_of(KINDS), "kind"),
            weights=floats(1),
            means=floats(2),
            spreads=(floats(2), lambda self: self.covariances.reshape(len(self.covariances), -1)),
            history=floats(1),
            samples=Field(FLOAT.write, read_samples),
            log_likelihood=FLOAT,
            converged=FLAG,
            candidates=mapping(whole(1), FLOAT),
            structure=(optional(one_of(KINDS)), chosen_structure),
            names=optional(listed(TEXT)),
        )

    def _drawings(self) -> Drawings:
        from symme.plotting import clusters, convergence

        return {
            "pdf": functools.partial(clusters.draw_clusters, self),
            "convergence": functools.partial(convergence.draw_history, self),
        }

    def _plane(self) -> "Mixture":
        """The marginal of the first two variables."""
        corner = tuple(map(slice, shape_of(self.kind, self.components, 2)))
        return Mixture(self.weights, self.means[:, :2], self.covariances[corner], self.kind)

    def _legend_name(self) -> str:
        return f"mixture of {self.components}"


class UnivariateMixture(Mixture, Continuous):
    """A mixture in one dimension, with `cdf`, `ppf`, `entropy` and the rest."""

    # Of its two parents, it takes points as any mixture does, and gives moments as plain numbers.
    pdf = Multivariate.pdf
    mean, var, std = Continuous.mean, Continuous.var, Continuous.std

    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def _log_inside(self, x: Floats) -> Floats:
        return self.logpdf(x)

    def _log_at(self, nodes: Nodes) -> Floats:
        logs = np.empty(len(nodes.offset))
        for anchor in np.unique(nodes.anchor):
            member, own = self._member.copy(), nodes.anchor == anchor
            member[:, 1] -= nodes.anchors.pairs[anchor, 0]
            logs[own] = pointwise(nodes.offset[own][None], member, False)[0]
        return logs

    @functools.cached_property
    def _mesh(self) -> Mesh:
        """Each mean anchors the panels nearest to it, and every component's edges cut them."""
        means, deviations = self.means[:, 0], self.deviations[:, 0]
        centres = np.unique(means)
        halves = np.r_[math.inf, np.diff(centres) / 2, math.inf]
        reaches = deviations[:, None] * np.r_[-_EDGES, _EDGES]
        offsets = []
        for index, centre in enumerate(centres):
            edges = np.append(
                (means - centre)[:, None] + reaches, [-halves[index], halves[index + 1]]
            )
            edges = np.unique(edges.clip(-halves[index], halves[index + 1]))
            offsets.append(edges[np.isfinite(edges)])
        anchors = Anchors(tuple(map(mpq, centres)), (None,) * len(centres))
        return Mesh.from_edges(anchors, offsets, cut_below=True, cut_above=True)

    def _drawings(self) -> Drawings:
        from symme.plotting import comparisons, curves

        return super()._drawings() | {
            "pdf": functools.partial(curves.draw_components, self),
            "cdf": functools.partial(comparisons.draw_cdf, self),
            "qq": functools.partial(comparisons.draw_qq, self),
        }
