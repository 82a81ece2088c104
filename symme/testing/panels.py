"""Known problems whose every draw has its own cuts, by Gauss panels in floats.

Positions are offsets from an exact origin, so a peak there keeps its digits however narrow it is.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symme._core.numbers import Floats
from symme.testing.cases import LEVELS, TAIL_LEVELS, Case, Known, beyond

Function = Callable[..., NDArray[Any]]
"""A function of the offsets, with one array for each variable."""
Terms = dict[str, tuple[Function, Fraction | float]]
"""For each formula, its function and its multiplier."""

_ORDERS = 16, 24
"""The nodes to a panel in the rule that confirms, and in the rule that is used."""
_AGREEMENT = 1e-12


@dataclass(frozen=True)
class Design:
    """The density prior·exp(-Σ multiplier·term), and the panels on which it is smooth."""

    stated: Case
    """The support, points and prior, as the solver is given them."""
    terms: Terms
    """A term with an infinite multiplier acts through `log_prior`, which is -inf off the face."""
    edges: Sequence[Floats]
    """For each variable, the offsets at which panels end. They span all mass that counts."""
    log_prior: Function = lambda *offsets: np.zeros_like(offsets[0])
    origin: Fraction = Fraction(0)
    marks: Sequence[float] = ()
    """Offsets at which to check the density, beside its quantiles."""

    def log_kernel(self, offsets: Floats) -> Floats:
        finite = (term for term in self.terms.values() if math.isfinite(term[1]))
        return self.log_prior(*offsets) - sum(float(m) * g(*offsets) for g, m in finite)


def known_from(design: Design, family: str) -> Known | None:
    """The problem that the design answers, or None if two rules disagree on its means."""
    estimates = []
    for order in _ORDERS:
        nodes, weights = _rule(design, order)
        logs = design.log_kernel(nodes)
        masses = weights * np.exp(logs - logs.max())
        total = masses.sum()
        table = np.array([masses * g(*nodes) for g, _ in design.terms.values()], dtype=float)
        # Equal rows have equal sums, so a probability of 1 and an empty bracket come out exact.
        means = np.array([row.sum() for row in table]) / total
        estimates.append(means)
    if (abs(means - estimates[0]) > _AGREEMENT * abs(table).sum(axis=1) / total).any():
        return None
    log_partition, shares = logs.max() + math.log(total), np.cumsum(masses) / total
    origin = float(design.origin)

    def density(offsets: Floats) -> tuple[Floats, Floats]:
        """The floats nearest these positions, and the density at exactly those."""
        x = origin + offsets
        exact = np.vectorize(lambda point: float(Fraction(point) - design.origin))(x)
        return _as_points(x), np.exp(design.log_kernel(exact) - log_partition)

    body, tails = (nodes[:, np.unique(shares.searchsorted(q))] for q in (LEVELS, TAIL_LEVELS))
    x, pdf = density(np.append(body, [design.marks], axis=1) if design.marks else body)
    tail_x, tail_pdf = density(tails)
    stated, positions = design.stated, _as_points(origin + nodes)
    return Known(
        constraints=dict(zip(design.terms, map(Fraction, means.tolist()), strict=True)),
        support=stated.support,
        points=stated.points,
        prior=stated.prior,
        family=family,
        multipliers=tuple(multiplier for _, multiplier in design.terms.values()),
        x=x,
        pdf=pdf,
        tail_x=tail_x,
        tail_pdf=tail_pdf,
        outside=np.append(positions[np.isneginf(logs)], beyond(stated, x), axis=0),
        rule=(positions, weights, 1.0) if len(nodes) == 1 else None,
    )


def _as_points(rows: Floats) -> Floats:
    """A vector for one variable, and a row to each point for several."""
    return rows[0] if len(rows) == 1 else rows.T


def _rule(design: Design, order: int) -> tuple[Floats, Floats]:
    """The nodes, with a row for each variable, and their weights."""
    if points := design.stated.points:
        return np.array([points], dtype=float), np.ones(len(points))
    roots, weights = _gauss(order)
    axes, factors = [], []
    for edges in design.edges:
        halves = np.diff(edges)[:, None] / 2
        axes.append((edges[:-1, None] + halves * (1 + roots)).ravel())
        factors.append((halves * weights).ravel())
    nodes = np.array([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])
    return nodes, functools.reduce(np.multiply.outer, factors).ravel()


_gauss = functools.cache(np.polynomial.legendre.leggauss)


def panel_edges(lower: float, upper: float, count: int, extra: Sequence[float] = ()) -> Floats:
    """The ends of `count` even panels, cut again at each extra point that lies among them."""
    return np.unique(np.clip([*np.linspace(lower, upper, count + 1), *extra], lower, upper))


def doubling(width: float) -> list[float]:
    """Offsets on both sides of zero, whose steps grow from a fraction of `width`."""
    steps = width * np.append(np.arange(0, 4, 1 / 4), 4 * 2 ** np.arange(0, 30, 1 / 2))
    return [*-steps, *steps]
