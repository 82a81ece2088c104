"""The joint density that has the mixed moments of a sample's columns."""

import contextlib
import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import inverse, product
from symme._core.numbers import EPSILON, Exact, Floats, exact_array
from symme._core.progress import with_progress
from symme.distributions.blend import JointBlend
from symme.distributions.joint import JointDensity, WarpedDensity
from symme.distributions.transformed import TanhMap
from symme.errors import ConvergenceError, InputError, SymmeError
from symme.problem.arguments import is_sequence, read_count
from symme.problem.domains import Box, Interval, is_name, read_box, require_dimension
from symme.problem.limits import MAX_CONSTRAINTS
from symme.problem.problem import Problem
from symme.problem.samples import Data, Weighting, read_array, read_samples, require_spread
from symme.problem.statement import state
from symme.problem.terms import expand, ordered
from symme.quadrature.tensor import CHUNK
from symme.samples.joint_check import JointCheck
from symme.solvers.joint.basis import basis_in
from symme.solvers.joint.bounds import is_whole_space
from symme.solvers.joint.dimensions import BY_DIMENSION
from symme.solvers.joint.layout import Ellipsoid, GridLayout
from symme.solvers.joint.solution import JointSolution
from symme.solvers.route import solve_as, tensor_route

_NORMAL_MIN_COUNT, _NORMAL_RADIUS = 50, 6.0
"""A normal is a candidate for over this many samples, if none is this many deviations out."""

_COLLINEAR = 1e-12
"""A column follows from the others if they leave under this share of its deviation."""

_WARP_SCALE = 1.5
"""The scale of a warp, in standard deviations."""

_OUTLYING = 3
"""Tails are heavy if the deviation of a column is over this many times that of its bulk."""

_PATIENCE = 2
"""The order stops rising when the score has failed to fall this many times in a row."""


@dataclass(frozen=True, eq=False)
class _Sample:
    """The rows that have weight, and the share of the weight on each."""

    rows: Floats
    shares: Floats
    weighting: Weighting

    @property
    def count(self) -> float:
        """The effective size of the sample."""
        return self.weighting.size

    @functools.cached_property
    def ellipsoid(self) -> Ellipsoid:
        mean = self.rows[0] + self.shares @ (self.rows - self.rows[0])
        weighted = np.sqrt(self.shares)[:, None] * (self.rows - mean)
        root = np.transpose(np.linalg.qr(weighted, mode="r"))
        too_few = root.shape[1] < len(root)
        if too_few or not (abs(np.diag(root)) > _COLLINEAR * abs(root).max(axis=1)).all():
            raise InputError(
                "The samples lie in a line or a plane, so they have no density. Leave out the"
                " column that follows from the others, or add samples."
            )
        return Ellipsoid.from_cholesky(mean, root)


@with_progress("fitting")
def fit_joint(
    samples: Data, order: int | None, support: Any, weighting: Weighting, criterion: str = "bic"
) -> JointDensity | JointBlend:
    """The density with the mixed moments of two to four columns, up to a given or chosen order."""
    sample, box = _read(samples, support, weighting)
    if order is None:
        return _faithful(sample, box, criterion)
    most = 1
    while math.comb(most + 1 + len(box), len(box)) - 1 <= MAX_CONSTRAINTS:
        most += 1
    order = read_count(order, f"The order, for {len(box)} variables,", 1, most)
    if box.bounded or len(box) == 2 or order == 2:
        return _solve(_matching(sample, box, order))
    return _warped(sample, box, order, 0.0, math.inf)


def _read(samples: Data, support: Any, weighting: Weighting) -> tuple[_Sample, Box]:
    rows = read_array(samples, "The samples")
    if rows.ndim != 2:
        raise InputError(f"The samples must have shape (n, d), not {rows.shape}.")
    require_dimension(size := rows.shape[1])
    columns = list(getattr(samples, "columns", ()))
    named = len(set(columns)) == size and all(map(is_name, columns))
    names = columns if named else ["x", "y", "z", "w"][:size]
    if isinstance(support, Mapping):
        if set(support) <= set(names):
            support = {name: support.get(name) for name in names}
        elif named or len(support) != size:
            raise InputError(
                f"The support names {', '.join(map(str, support))}, but the columns are"
                f" {', '.join(names)}."
            )
    elif support is None or (is_sequence(support) and len(support) == size):
        support = dict(zip(names, [None] * size if support is None else support, strict=True))
    else:
        raise InputError(f"The support must have a pair (lower, upper) for each of {size} columns.")
    box = read_box(support)
    for name, side, values in zip(box.names, box.intervals, rows.T, strict=True):
        try:
            column = read_samples(values, weighting.weights)
            require_spread(column.lowest, column.highest)
            column.require_within(side)
        except InputError as error:
            raise InputError(f"In column {name}: ", error) from None
    shares = weighting.shares()
    kept = shares > 0
    given = (None if each is None else each[kept] for each in (weighting.weights, weighting.counts))
    own = Weighting(int(kept.sum()), *given)
    return _Sample(rows[kept].astype(np.float64), shares[kept], own), box


def _matching(sample: _Sample, box: Box, order: int, padding: float = 0.0) -> Problem:
    """The sample's moments, with the share `padding` of a uniform density's mixed in.

    They are summed as Chebyshev polynomials in the sample's frame and then converted exactly, so
    that offsets and units cost no digits.
    """
    everything = itertools.product(range(order + 1), repeat=len(box))
    terms = ordered([term for term in everything if sum(term) <= order])[1:]
    names = (
        "*".join(n if p == 1 else f"{n}**{p}" for n, p in zip(box.names, term, strict=True) if p)
        for term in terms
    )
    problem = state(dict.fromkeys(names, 0), dict(zip(box.names, box.intervals, strict=True)))
    expansion = expand(problem.formulas, box)
    frame = GridLayout(box, expansion).frame(sample.ellipsoid)
    basis = basis_in(frame, expansion, box)
    means, sizes, step = [], 0.0, CHUNK // len(basis.terms)
    for start in range(0, len(sample.rows), step):
        part = slice(start, start + step)
        table = basis.table(frame.locate(sample.rows[part])) * sample.shares[part]
        means.append(table.sum(axis=1))
        sizes += abs(table).sum(axis=1)
    total = exact_array([math.fsum(parts) for parts in zip(*means, strict=True)])
    roundings = exact_array(np.diag(EPSILON * sizes))[:, 1:]
    exact = product(inverse(basis.matrix), np.column_stack([total / total[0], roundings]))
    if padding:
        uniform = [math.prod(map(_uniform_moment, box.intervals, term)) for term in terms]
        exact[1:, 0] += mpq(padding) * (np.array(uniform) - exact[1:, 0])
    return problem.with_targets(table=exact, sampled=True)


def _uniform_moment(side: Interval, power: int) -> Exact:
    integral = (side.upper ** (power + 1) - side.lower ** (power + 1)) / (power + 1)
    return integral / (side.upper - side.lower)


def _warp(shares: Floats, values: Floats, side: Interval) -> TanhMap:
    """Scaled to the column or, if outliers make up most of its variance, to its bulk."""

    def spread(column: Floats) -> tuple[float, float]:
        mean = column[0] + shares @ (column - column[0])
        return float(mean), _WARP_SCALE * float(np.linalg.norm(np.sqrt(shares) * (column - mean)))

    # The bulk is the column clipped at twice the interdecile range past the outer deciles.
    low, high = np.quantile(values, [0.1, 0.9], weights=shares, method="inverted_cdf")
    whole, bulk = spread(values), spread(values.clip(3 * low - 2 * high, 3 * high - 2 * low))
    if 0 < _OUTLYING * bulk[1] < whole[1]:
        return TanhMap(*bulk, *side.floats(), heavy=True)
    return TanhMap(*whole, *side.floats())


def _warped(sample: _Sample, box: Box, order: int, padding: float, effort: float) -> WarpedDensity:
    warps = tuple(map(functools.partial(_warp, sample.shares), sample.rows.T, box.intervals))
    sides = tuple(Interval(mpq(w.inward(w.lower)), mpq(w.inward(w.upper))) for w in warps)
    inner = replace(sample, rows=np.column_stack(list(map(TanhMap.inward, warps, sample.rows.T))))
    found = _solve(_matching(inner, Box(box.names, sides), order, padding), effort)
    return WarpedDensity(found.solution, warps)


def _faithful(sample: _Sample, box: Box, criterion: str) -> JointDensity | JointBlend:
    """The best order if it agrees with the sample; otherwise the fewest clusters that do."""
    sample.ellipsoid  # noqa: B018 (it refuses collinear columns, which spreading ties would hide)
    check = JointCheck(sample.rows, sample.weighting, box)
    # No order can follow clouds that lie far apart, and high ones take long to fail.
    most = 2 if len(check.clouds) > 1 else BY_DIMENSION[len(box)].max_fitted_order
    by_order = _by_order(_Sample(check.rows, check.shares, check.weighting), box, criterion, most)
    best = min(by_order, key=lambda pair: pair[0])[1]
    if (nearest := check.misfit(best)) < 1:
        return best
    unseen, broad = 1 / (sample.count + 1), by_order[0][1]
    for clusters in check.clusterings():
        # A cluster of too few rows to have a covariance is left to the broad part.
        kept = clusters[(clusters / check.shares).sum(axis=1) > len(box) + 1]
        if not len(kept):
            continue
        if is_whole_space(box) and (misfit := check.normals_misfit(kept)) >= 1:
            nearest = min(nearest, misfit)
            continue
        weights = (kept.sum(axis=1) / kept.sum() * (1 - unseen)).tolist()
        with contextlib.suppress(SymmeError):
            parts = [_cluster(check, shares, box) for shares in kept]
            blend = JointBlend((*weights, unseen), (*parts, broad))
            if (misfit := check.misfit(blend)) < 1:
                return blend
            nearest = min(nearest, misfit)
    raise ConvergenceError(
        f"No joint density agrees with this sample: the nearest misses its cdf by {nearest:.3g}"
        " times Kolmogorov's 99% limit. Take logarithms of any column that spans many scales, fit"
        " apart the rows that share one value, or give an order."
    )


def _cluster(check: JointCheck, shares: Floats, box: Box) -> JointDensity:
    """The density with the mean and covariance of rows that have these shares."""
    own = shares > EPSILON * shares.max()
    sample = _Sample(check.rows[own], shares[own] / shares[own].sum(), check.weighting)
    effort = BY_DIMENSION[len(box)].fit_effort
    try:
        return _solve(_matching(sample, box, 2), math.inf if is_whole_space(box) else effort)
    except SymmeError:
        # Beside a bound, a deviation greater than the mean has no density of greatest entropy.
        return _warped(sample, box, 2, 0.0, effort)


def _by_order(
    sample: _Sample, box: Box, criterion: str, most: int
) -> list[tuple[float, JointDensity]]:
    """Rising orders with their scores, until these stop falling or the solver refuses."""
    price = math.log(sample.count) if criterion == "bic" else 2.0
    ellipsoid, settings = sample.ellipsoid, BY_DIMENSION[len(box)]
    scored: list[tuple[float, JointDensity]] = []

    def score(density: JointDensity) -> float:
        likelihood = sample.count * sample.shares @ density.logpdf(sample.rows)
        scored.append((density.problem.size * price - 2 * likelihood, density))
        return scored[-1][0]

    best, misses = math.inf, 0
    for order in range(1, most + 1):
        if order > 2 and math.comb(order + len(box), order) > sample.count / 2:
            break
        effort = settings.fit_effort if order > 1 + box.bounded else math.inf
        try:
            if box.bounded:
                value = score(_solve(_matching(sample, box, order), effort))
            else:
                # One uniform sample more keeps the density from vanishing where no sample fell.
                value = score(_warped(sample, box, order, 1 / (sample.count + 1), effort))
        except SymmeError:
            if not scored:
                raise
            break
        misses = 0 if value < best else misses + 1
        best = min(best, value)
        if misses == _PATIENCE:
            break
    v = np.linalg.solve(ellipsoid.unshear, (sample.rows - ellipsoid.mean).T).T
    farthest = np.linalg.norm(v / ellipsoid.deviations, axis=1).max()
    if is_whole_space(box) and sample.count > _NORMAL_MIN_COUNT and farthest < _NORMAL_RADIUS:
        with contextlib.suppress(SymmeError):
            score(_solve(_matching(sample, box, 2)))
    return scored


def _solve(problem: Problem, effort: float = math.inf) -> JointDensity:
    return JointDensity(solve_as(JointSolution, problem, [tensor_route(effort)]))
