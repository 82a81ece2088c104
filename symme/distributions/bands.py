"""How far a fit would move with another sample of the same size.

The multipliers θ solve E[φ] = (the sample's mean of φ). So their covariance is H⁻¹·Σ·H⁻¹, where H
is the covariance of φ under the density and Σ that of the sample's means. This sandwich holds
whether or not the sample came from a member of the family.
"""

import abc
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
from gmpy2 import mpq
from numpy.typing import ArrayLike

from symme._core.chebyshev import chebyshev_matrix
from symme._core.clenshaw import chebyshev_rows
from symme._core.numbers import EPSILON, Floats, Mask, Objects, to_floats
from symme.distributions.base import Distribution
from symme.distributions.histogram import HISTOGRAM, Histogram
from symme.errors import InputError, PrecisionError
from symme.problem.arguments import read_floats
from symme.problem.constraints import formula_table
from symme.problem.problem import Problem
from symme.quadrature.mesh import MAIN, Mesh, Nodes
from symme.solvers.linearisation import orthonormalise
from symme.storage.fields import (
    FINITE,
    POSITIVE,
    TEXT,
    Field,
    checked,
    floats,
    need,
    need_shape,
    optional,
    record,
    variants,
)
from symme.storage.stored import Stored, stored

if TYPE_CHECKING:
    from symme.distributions.maxent import Density

KINDS = ("pdf", "cdf", "sf", "ppf")
_MOST_TAIL_RISE = 1.0
"""Past the last sample's quantile, the upper limit of log f may rise this much more than log f."""
_MOST_ROUNDING = 1e-2
"""The largest relative error that rounding may leave in a variance."""
_LEAST_SIZE = 1 + 1e-6
"""An effective size under this is one sample, give or take rounding."""
_POINTS_AT_A_TIME = 2048
"""Each point needs the table at a panel's nodes, so this bounds the memory of a band."""


@dataclass(frozen=True, eq=False)
class Band:
    """Pointwise confidence limits. It unpacks as (lower, upper).

    Attributes
    ----------
    estimate, lower, upper : ndarray or float
        The fit's own values and their limits, each in the shape of `at`.
    confidence : float
        How often the limits at any one point should hold the true value.
    robust : bool
        Whether the sample's own scatter was known. If not, the band trusts the model.

    Examples
    --------
    >>> import symme
    >>> density = symme.fit([0.1, 0.2, 0.25, 0.4, 0.45, 0.7], order=1, support=(0, 1))
    >>> lower, upper = density.band("cdf", 0.5)
    >>> bool(lower < density.cdf(0.5) < upper)
    True
    """

    estimate: Floats
    lower: Floats
    upper: Floats
    confidence: float
    robust: bool

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.lower, self.upper))


def band_of(
    fit: Distribution,
    limits: Callable[[str, Floats, float], Floats],
    kind: str,
    at: ArrayLike,
    confidence: float,
    robust: bool = True,
) -> Band:
    """The band that users ask for. `limits` gives two rows, with NaN where nothing varies."""
    if not (isinstance(kind, str) and kind in KINDS):
        raise InputError(f"A band is for one of {', '.join(KINDS)}; not {kind!r:.60}.")
    level = read_floats(confidence)
    if level.ndim or not 0 < level < 1:
        raise InputError(f"A confidence is between 0 and 1, as 0.95; not {confidence!r:.60}.")
    given = read_floats(at)
    points = given.flatten()
    estimate = getattr(fit, kind)(points)
    with np.errstate(all="ignore"):
        found = limits(kind, points, float(level))
    found = np.where(np.isnan(found), estimate, found)
    rows = estimate, np.minimum(found[0], estimate), np.maximum(found[1], estimate)
    estimate, lower, upper = (row.reshape(given.shape)[()] for row in rows)
    return Band(estimate, lower, upper, float(level), robust)


class Map(Stored, abc.ABC):
    """A change from x to the variable v of Chebyshev polynomials."""

    @abc.abstractmethod
    def variable(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        """v at x + low."""

    @abc.abstractmethod
    def matrix(self, order: int) -> Objects:
        """Rows T_0(v) … T_k(v), in terms of 1 and the constraints."""


@dataclass(frozen=True)
class Line(Map, kind="line"):
    """The map of [lower, upper] onto [-1, 1]."""

    lower: float
    upper: float

    def variable(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        return ((x - self.lower) + low) * (2 / (self.upper - self.lower)) - 1

    def matrix(self, order: int) -> Objects:
        return chebyshev_matrix(order, mpq(self.lower), mpq(self.upper))

    @classmethod
    def _record(cls) -> Field:
        ends = record(Line, lower=FINITE, upper=FINITE)
        return checked(ends, lambda line: line.lower < line.upper, "a range")


@dataclass(frozen=True, eq=False)
class SumSampling:
    """What a sample's sums of Chebyshev polynomials say of its scatter."""

    map: Map
    sums: Floats
    """Σ w·T_j, for each function that the bands let vary. The constraints come first."""
    squares: Floats
    """Σ (w / Σw)²·T_j, up to twice that order. Any fewer give only the sample's size."""
    histogram: Histogram | None = None
    """An automatic fit takes its bands from this, since its family was not fixed beforehand."""

    @property
    def size(self) -> float:
        """The effective number of samples."""
        return 1 / self.squares[0]

    def table(self, problem: Problem, nodes: Nodes) -> Floats:
        """The functions (rows) at the nodes."""
        return chebyshev_rows(self.map.variable(nodes.high, nodes.low), len(self.sums) - 1)[1:]

    def matrix(self, problem: Problem) -> Objects:
        """The leading functions (rows), as combinations of 1 and the stated constraints."""
        return self.map.matrix(len(problem.names))[1:]

    def scatter(self) -> tuple[Floats | None, Floats]:
        """The functions' covariance at one sample, if known, and the scale of their rounding."""
        means, j = self.sums[1:] / self.sums[0], np.arange(1, len(self.sums))
        if len(self.squares) <= 2 * len(j):
            return None, np.full(len(j), EPSILON**0.5)
        squares = self.squares / self.squares[0]
        # T_i·T_j = (T_{i+j} + T_{|i-j|}) / 2
        products = (squares[j[:, None] + j] + squares[abs(j[:, None] - j)]) / 2
        cross = np.outer(means, squares[j])
        return products - cross - cross.T + np.outer(means, means), np.ones(len(j))


@dataclass(frozen=True, eq=False)
class FormulaSampling:
    """The scatter of a problem's independent formulas over a sample."""

    covariance: Floats
    size: float
    histogram = None

    def table(self, problem: Problem, nodes: Nodes) -> Floats:
        return formula_table(problem.formulas, nodes)[1:]

    def matrix(self, problem: Problem) -> Objects:
        return problem.span.matrix[1:]

    def scatter(self) -> tuple[Floats | None, Floats]:
        return self.covariance, np.sqrt(abs(np.diag(self.covariance)))


Sampling = SumSampling | FormulaSampling
LazySampling = Callable[[], Sampling]
"""What a fitted density holds. It raises an `InputError` if the scatter is unknown."""
_Builder = Callable[[int, int], LazySampling]
"""A sampling as read, which checks itself against the numbers of constraints."""


def _read_sums(map: Map, sums: Floats, squares: Floats, histogram: Histogram | None) -> _Builder:
    def build(stated: int, independent: int) -> LazySampling:
        need(len(sums) > stated, "there are fewer sums than constraints")
        return functools.partial(SumSampling, map, sums, squares, histogram)

    return build


def _read_covariance(covariance: Floats, size: float) -> _Builder:
    def build(stated: int, independent: int) -> LazySampling:
        need_shape("covariance", covariance, independent, independent)
        return functools.partial(FormulaSampling, covariance, size)

    return build


def _read_unknown(reason: str) -> _Builder:
    return lambda stated, independent: functools.partial(_refuse, reason)


def _refuse(reason: str) -> Sampling:
    raise InputError(reason)


def sampling_or_reason(sampling: LazySampling | None) -> Sampling | InputError | None:
    """What `SAMPLING` writes: the scatter of a sample, or why a fit does not know it."""
    try:
        return None if sampling is None else sampling()
    except InputError as error:
        return error


_SUMS = checked(floats(1, finite=False), lambda sums: 0 < len(sums) < 1000, "from 1 to 999 sums")
_SAMPLING_KINDS: dict[type, str] = {SumSampling: "sums", FormulaSampling: "covariance"}
SAMPLING = variants(
    lambda found: _SAMPLING_KINDS.get(type(found), "unknown"),
    sums=record(
        _read_sums, map=stored(Map), sums=_SUMS, squares=_SUMS, histogram=optional(HISTOGRAM)
    ),
    covariance=record(_read_covariance, covariance=floats(2, finite=False), size=POSITIVE),
    unknown=record(_read_unknown, reason=(TEXT, str)),
)
"""It reads as a function of the numbers of stated and of independent constraints."""


class Sandwich:
    """The errors of a fit, in functions ψ = whitening·(φ - means) that are orthonormal under it."""

    def __init__(self, density: "Density", sampling: Sampling) -> None:
        self.density, self.sampling = density, sampling
        if not sampling.size > _LEAST_SIZE:
            raise InputError("One sample has all the weight, so its scatter is unknown.")
        self.problem = density.problem
        self.mesh = density._table(0).mesh(density._mesh.anchors)
        table, mass = self._tabulate(self.mesh.nodes())
        self.means = table @ mass
        with np.errstate(all="ignore"):
            whitening = orthonormalise(table - self.means[:, None], mass)[0]
        scatter, rounding = sampling.scatter()
        # The whitening is triangular, so the leading ψ stand without those that rounding ruins.
        sound = EPSILON * (abs(whitening) @ rounding) ** 2 < _MOST_ROUNDING
        self.kept = kept = int(np.logical_and.accumulate(sound).sum())
        if kept < len(sampling.matrix(self.problem)):
            raise PrecisionError(
                "The constraints are too nearly dependent on this sample for floats to give their"
                " errors. Use fewer of them, or leave out the order."
            )
        self.whitening, self.robust = whitening[:kept], scatter is not None
        spread = np.eye(kept) if scatter is None else self.whitening @ scatter @ self.whitening.T
        self.covariance = spread / (sampling.size - 1)

    def standard_errors(self) -> Floats:
        """The standard error of each multiplier, with the spare functions held fixed."""
        matrix = self.sampling.matrix(self.problem)
        count = len(matrix)
        slopes = to_floats(matrix).reshape(count, len(self.problem.names) + 1)
        slopes[:, 0] -= self.means[:count]
        # Scaled, since the square of a multiplier's error may overflow.
        sizes = abs(slopes).max(axis=0, initial=np.finfo(float).tiny)
        directions = self.whitening[:, :count] @ (slopes / sizes)
        directions[count:] = 0
        return self._errors(directions) * sizes

    def band(self, kind: str, at: ArrayLike, confidence: float) -> Band:
        """Pointwise limits by the delta method."""
        return band_of(self.density, self._limits, kind, at, confidence, self.robust)

    def _limits(self, kind: str, at: Floats, confidence: float) -> Floats:
        # How many standard errors the lower (row 0) and upper limit lie from the estimate.
        z = NormalDist().inv_cdf((1 - confidence) / 2) * np.array([[1.0], [-1.0]])
        if kind == "pdf":
            return self._pdf_limits(at, z)
        # Limits for the log odds keep a probability in [0, 1], and a quantile in the support.
        odds, varies = self._log_odds_limits(self.density.ppf(at) if kind == "ppf" else at, z)
        below, above = 1 / (1 + np.exp(-odds)), 1 / (1 + np.exp(odds))
        if kind == "ppf":
            limits = np.where(odds < 0, self.density.ppf(below), self.density.isf(above))
        else:
            limits = below if kind == "cdf" else above[::-1]
        return np.where(varies, limits, math.nan)

    def _pdf_limits(self, x: Floats, z: Floats) -> Floats:
        """Limits that are symmetric in log f, but do not rise in a tail that no sample reaches."""
        unseen = min(1 / self.sampling.size, 0.5)
        inner = x.clip(self.density.ppf(unseen), self.density.isf(unseen))
        both = np.concatenate([x, inner])
        table = self.sampling.table(self.problem, self.mesh.anchors.locate(both))
        errors = self._errors(self.whitening @ (table - self.means[:, None]))
        logs = self.density.logpdf(both)
        limits = np.where(np.isfinite(logs + errors), logs + z * errors, math.nan)
        own, at_start = np.split(limits, 2, axis=1)
        rise = (logs[: len(x)] - logs[len(x) :]).clip(0)
        return np.exp([own[0], np.minimum(own[1], at_start[1] + rise + _MOST_TAIL_RISE)])

    def _log_odds_limits(self, x: Floats, z: Floats) -> tuple[Floats, Mask]:
        """Limits for log(cdf / sf), and where they are defined."""
        below, above = self.density.cdf(x), self.density.sf(x)
        errors = self._errors(self._tail_means(x, below < above)) / (below * above)
        return np.log(below / above) + z * errors, below * above > 0

    def _errors(self, directions: Floats) -> Floats:
        """The standard error of each combination (column) of the means of the ψ."""
        return np.sqrt((directions * (self.covariance @ directions)).sum(axis=0).clip(0))

    def _tabulate(self, nodes: Nodes) -> tuple[Floats, Floats]:
        """The functions at the nodes, and the nodes' masses."""
        with np.errstate(all="ignore"):
            mass = np.nan_to_num(np.exp(self.density._log_at(nodes) + nodes.log_weight), posinf=0)
            return np.where(mass > 0, self.sampling.table(self.problem, nodes), 0), mass

    def _integrals(self, mesh: Mesh) -> Floats:
        """∫ ψ·f over each panel."""
        table, mass = self._tabulate(mesh.nodes())
        terms = (table - self.means[:, None]) * mass
        return self.whitening @ terms.reshape(len(table), len(mesh), len(MAIN.nodes)).sum(axis=2)

    @functools.cached_property
    def _outer_integrals(self) -> Floats:
        """∫ ψ·f over all the panels below (row 0) and above (row 1) each panel."""
        padded = np.pad(self._integrals(self.mesh), ((0, 0), (1, 1)))
        from_below, from_above = padded.cumsum(1), padded[:, ::-1].cumsum(1)[:, ::-1]
        return np.array([from_below[:, :-2], from_above[:, 2:]])

    def _tail_means(self, x: Floats, below: Mask) -> Floats:
        """∫ ψ·f over the smaller tail at each x. The other tail has the same with a minus sign."""
        mesh, found = self.mesh, np.empty((self.kept, len(x)))
        places = mesh.anchors.pairs[mesh.anchor, 0]
        for first in range(0, len(x), _POINTS_AT_A_TIME):
            part = slice(first, first + _POINTS_AT_A_TIME)
            panel = np.searchsorted((places + mesh.start)[1:], x[part], side="right")
            own, side = mesh.take(panel), below[part]
            split = (x[part] - places[panel]).clip(own.start, own.stop)
            # Keep the part of each point's own panel that lies in its tail.
            own.start[~side], own.stop[side] = split[~side], split[side]
            outer = np.where(side, *self._outer_integrals[:, :, panel])
            found[:, part] = outer + self._integrals(own)
        return found
