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
from symme.distributions.joint import JointDensity, WarpedDensity
from symme.distributions.transformed import TanhMap
from symme.errors import InputError, SymmeError
from symme.problem.arguments import is_sequence, read_count
from symme.problem.domains import Box, Interval, is_name, read_box, require_dimension
from symme.problem.limits import MAX_CONSTRAINTS
from symme.problem.problem import Problem
from symme.problem.samples import Data, read_array, read_samples, require_spread
from symme.problem.statement import state
from symme.problem.terms import expand, ordered
from symme.quadrature.tensor import CHUNK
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
"""The order stops rising when BIC has failed to fall this many times in a row."""


@dataclass(frozen=True, eq=False)
class _Sample:
    """The rows that have weight, and the share of the weight on each."""

    rows: Floats
    shares: Floats
    count: float
    """The effective size of the sample."""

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


def fit_joint(
    samples: Data,
    order: int | None = None,
    support: Any = None,
    weights: Data | None = None,
) -> JointDensity:
    """The density of greatest entropy with the mixed moments of two to four columns.

    Parameters
    ----------
    samples : array_like
        An array of shape (n, d), or a data frame, whose columns then name the variables.
    order : int, optional
        The highest total degree. By default, the one with the least BIC.
    support : sequence or mapping, optional
        A pair (lower, upper) for each column, as a list or by name. Unbounded by default.
    weights : array_like, optional
        A weight for each sample.

    Returns
    -------
    JointDensity
    """
    sample, box = _read(samples, support, weights)
    if order is None:
        return _choose(sample, box)
    most = 1
    while math.comb(most + 1 + len(box), len(box)) - 1 <= MAX_CONSTRAINTS:
        most += 1
    order = read_count(order, f"The order, for {len(box)} variables,", 1, most)
    if box.bounded or len(box) == 2 or order == 2:
        return _solve(_matching(sample, box, order))
    return _warped(sample, box, order, 0.0, math.inf)


def _read(samples: Data, support: Any, weights: Data | None) -> tuple[_Sample, Box]:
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
    for name, side, values in zip(box.names, box.sides, rows.T, strict=True):
        try:
            column = read_samples(values, weights)
            require_spread(column.lowest, column.highest)
            column.require_within(side)
        except InputError as error:
            raise InputError(f"In column {name}: ", error) from None
    shares = np.ones(len(rows)) if column.weights is None else column.weights / column.weights.max()
    rows, shares = rows[shares > 0].astype(np.float64), shares[shares > 0] / shares.sum(dtype=float)
    return _Sample(rows, shares, 1 / (shares @ shares)), box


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
    problem = state(dict.fromkeys(names, 0), dict(zip(box.names, box.sides, strict=True)))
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
        uniform = [math.prod(map(_uniform_moment, box.sides, term)) for term in terms]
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
    warps = tuple(map(functools.partial(_warp, sample.shares), sample.rows.T, box.sides))
    sides = tuple(Interval(mpq(w.inward(w.lower)), mpq(w.inward(w.upper))) for w in warps)
    inner = replace(sample, rows=np.column_stack(list(map(TanhMap.inward, warps, sample.rows.T))))
    found = _solve(_matching(inner, Box(box.names, sides), order, padding), effort)
    return WarpedDensity(found.solution, warps)


def _choose(sample: _Sample, box: Box) -> JointDensity:
    """Raise the order until BIC has twice failed to fall, or the solver refuses."""
    ellipsoid, settings = sample.ellipsoid, BY_DIMENSION[len(box)]
    scored: list[tuple[float, JointDensity]] = []

    def score(density: JointDensity) -> float:
        likelihood = sample.count * sample.shares @ density.logpdf(sample.rows)
        scored.append((density.problem.size * math.log(sample.count) - 2 * likelihood, density))
        return scored[-1][0]

    best, misses = math.inf, 0
    for order in range(1, settings.max_fitted_order + 1):
        if order > 2 and math.comb(order + len(box), order) > sample.count / 2:
            break
        effort = settings.fit_effort if order > 2 else math.inf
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
    return min(scored, key=lambda pair: pair[0])[1]


def _solve(problem: Problem, effort: float = math.inf) -> JointDensity:
    return JointDensity(solve_as(JointSolution, problem, [tensor_route(effort)]))
