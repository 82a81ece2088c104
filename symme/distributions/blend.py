"""A mixture of joint densities, for a sample that no single one agrees with."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike
from scipy import special, stats

from symme._core.numbers import Floats
from symme.distributions.continuous import Continuous
from symme.distributions.joint import JointDensity
from symme.distributions.methods import Multivariate, Seed, Size
from symme.problem.arguments import read_draws
from symme.problem.quantity import QuantityLike
from symme.quadrature.mesh import Mesh, Nodes
from symme.quadrature.tensor import mesh_between
from symme.results import Drawings, Result
from symme.storage.fields import POSITIVE, Field, checked, listed, need, need_shape, record
from symme.storage.stored import Stored, stored

_TAILS = np.array([1e-30, 1e-15, 1e-6, 1e-2, 0.5])
"""A marginal's panels end at these tails of each part."""
_DRAWN_LEVELS = special.ndtr(np.linspace(-4, 4, 161))
_SUM_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class JointBlend(Result, Multivariate, kind="joint_blend"):
    """A mixture of maximum-entropy densities, each with the moments of one cluster of a sample.

    `symme.fit` returns one if no single density agrees with the sample. It has the methods of a
    `JointDensity` but for `entropy` and those that need one set of multipliers.

    Attributes
    ----------
    weights : tuple of float
        The probability of each part.
    parts : tuple of JointDensity
        The clusters, and last a broad density with the weight of one sample.

    Examples
    --------
    >>> import numpy as np
    >>> import symme
    >>> cloud = np.random.default_rng(0).normal(size=(500, 2))
    >>> d = symme.fit(np.r_[cloud, cloud + 1000])
    >>> print(f"{d.marginal('x').cdf(100):.2f} {d.marginal('x').cdf(900):.2f}")
    0.50 0.50
    """

    weights: tuple[float, ...]
    parts: tuple[JointDensity, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the variables."""
        return self.parts[0].names

    @property
    def dimension(self) -> int:
        """The number of variables."""
        return len(self.names)

    @property
    def discrete(self) -> tuple[str, ...]:
        """The names of the discrete variables, of which a fit has none."""
        return ()

    def support(self) -> dict[str, tuple[float, float]]:
        """The interval of each variable."""
        return self.parts[0].support()

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density at points of shape (..., dimension)."""
        return _log_mixture(self.weights, [part.logpdf(x) for part in self.parts])

    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Floats:
        """Independent draws, of shape (*size, dimension). `random_state` is as in SciPy."""
        shape, generator = read_draws(size, random_state)
        labels = np.cumsum(self.weights[:-1]).searchsorted(generator.random(math.prod(shape)))
        draws = np.empty((len(labels), self.dimension))
        for label in np.unique(labels):
            draws[labels == label] = self.parts[label].rvs(int((labels == label).sum()), generator)
        return draws.reshape(*shape, self.dimension)

    def expect(self, func: QuantityLike) -> Any:
        """The mean of a formula or a function, as `JointDensity.expect` takes."""
        return np.dot(self.weights, [part.expect(func) for part in self.parts])

    def mean(self) -> Floats:
        """The mean of each variable."""
        return np.dot(self.weights, [part.mean() for part in self.parts])

    def cov(self) -> Floats:
        """The covariance matrix."""
        offsets = [part.mean() for part in self.parts] - self.mean()
        spreads = [part.cov() + np.outer(d, d) for part, d in zip(self.parts, offsets, strict=True)]
        return np.tensordot(self.weights, spreads, 1)

    def marginal(self, name: str | int) -> "BlendMarginal":
        """The distribution of one variable, given by name or position."""
        return BlendMarginal(self.weights, tuple(part.marginal(name) for part in self.parts))

    def surface(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For drawing the first two variables: x, y, their density, and the mass near each point.

        Past two variables, each cluster is drawn as the normal with its mean and covariance.
        """
        ticks = [self.marginal(axis).ppf(_DRAWN_LEVELS) for axis in range(2)]
        lines = [np.union1d(each, np.linspace(each[0], each[-1], len(each))) for each in ticks]
        points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
        if self.dimension == 2:
            logs = self.logpdf(points)
        else:
            normals = [
                stats.multivariate_normal(part.mean()[:2], _covariance(part.cov()[:2, :2]))
                for part in self.parts[:-1]
            ]
            logs = _log_mixture(self.weights[:-1], [each.logpdf(points) for each in normals])
        heights = np.exp(logs)
        return points[..., 0], points[..., 1], heights, heights * np.outer(*map(np.gradient, lines))

    def __repr__(self) -> str:
        return f"<JointBlend of {len(self.parts) - 1} clusters in {', '.join(self.names)}>"

    def _drawings(self) -> Drawings:
        from symme.plotting import contours

        return {"pdf": functools.partial(contours.draw_contours, self)}

    @classmethod
    def _record(cls) -> Field:
        return _blend_record(cls, JointDensity)


class BlendMarginal(Continuous, kind="blend_marginal"):
    """One variable of a `JointBlend`, with the methods of a frozen SciPy distribution."""

    weights: tuple[float, ...]
    parts: tuple[Continuous, ...]

    def __init__(self, weights: tuple[float, ...], parts: tuple[Continuous, ...]) -> None:
        self.__dict__.update(weights=weights, parts=parts)

    def support(self) -> tuple[float, float]:
        """The ends of the variable's interval."""
        return self.parts[0]._ends()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.weights, self.parts)

    def __repr__(self) -> str:
        return f"<BlendMarginal of {len(self.parts) - 1} clusters>"

    def _log_inside(self, x: Floats) -> Floats:
        return _log_mixture(self.weights, [part._logpdf(x) for part in self.parts])

    def _log_at(self, nodes: Nodes) -> Floats:
        return self._log_inside(nodes.x)

    def _tail(self, x: Floats, side: int, level: int = 0) -> Floats:
        return np.dot(self.weights, [part._tail(x, side) for part in self.parts]).clip(max=1)

    def _moment(self, order: int, centre: float, shift: float, scale: float) -> float:
        moments = [part._moment(order, centre, shift, scale) for part in self.parts]
        return float(np.dot(self.weights, moments))

    @functools.cached_property
    def _mesh(self) -> Mesh:
        tails = [function(_TAILS) for part in self.parts for function in (part.ppf, part.isf)]
        knots = np.unique(np.concatenate([*tails, self._ends()]))
        return mesh_between(list(map(mpq, knots[np.isfinite(knots)].tolist())))

    @classmethod
    def _record(cls) -> Field:
        return _blend_record(cls, Continuous)


def _log_mixture(weights: Sequence[float], logs: Sequence[Any]) -> Any:
    terms = [math.log(weight) + each for weight, each in zip(weights, logs, strict=True)]
    with np.errstate(invalid="ignore"):
        return np.logaddexp.reduce(terms, axis=0)


def _covariance(matrix: Floats) -> Any:
    """As its Cholesky factor, since SciPy takes a matrix of mixed units for a singular one."""
    return stats.Covariance.from_cholesky(np.linalg.cholesky(matrix))


def _blend_record(build: type, kind: type) -> Field:
    def read(weights: tuple[float, ...], parts: tuple[Any, ...]) -> Any:
        need_shape("weights", weights, len(parts))
        need(abs(sum(weights) - 1) < _SUM_ROUNDING, "the weights must sum to 1")
        need(all(part.support() == parts[0].support() for part in parts), "the supports differ")
        return build(weights, parts)

    part = checked(stored(Stored), lambda found: isinstance(found, kind), f"a {kind.__name__}")
    return record(read, weights=listed(POSITIVE, 2), parts=listed(part, 2))
