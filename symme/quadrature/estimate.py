"""Error estimates from two Gauss rules: which panels matter to a density, and which resolve it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symme._core.jit import compiled
from symme._core.numbers import EPSILON, Floats, Integers, Mask
from symme.quadrature.mesh import CHECK, MAIN, LogDensity, Mesh, Nodes
from symme.quadrature.rules import Rule

NEGLIGIBLE = np.log(1e-17)
"""The log weight under which a panel cannot change an integral in floats."""

FORBIDDEN = -1e300
"""What stands for the logarithm of a weight of zero, so that differences stay defined."""

_RESOLVED, _COARSE, _UNRESOLVED = 3e-14, 1e-7, 1e-3
"""The differences between the two rules past which a panel is cut into 2, into 4 and into 8."""

_SINGULAR_LOGARITHM = 1e-3
"""The rules differ by more than this on the logarithm of a function that nearly vanishes."""

_HIDDEN_DEPTH = 30
"""Added to how far log f lies under its peak, so that only a rise to near the peak is singular."""

_MAIN = len(MAIN.nodes)
_BOTH = Rule(np.concatenate([MAIN.nodes, CHECK.nodes]), np.ones(_MAIN + len(CHECK.nodes)))
_COUNT = len(_BOTH.nodes)
_WEIGHTS = np.concatenate([MAIN.weights, CHECK.weights])
_IS_MAIN = np.arange(_COUNT) < _MAIN
_DIFFERENCE = np.where(_IS_MAIN, _WEIGHTS, -_WEIGHTS)
_PROBES = np.column_stack([_DIFFERENCE, _DIFFERENCE * (2 * _BOTH.nodes - 1)])


@dataclass(frozen=True, eq=False)
class Estimate:
    weight: Floats
    """For each panel, the log of the most that it could add to an integral, over its scale."""
    pieces: Integers
    """How many pieces each panel should become."""
    beyond: float
    """`weight` for what lies past the cuts."""


@dataclass(frozen=True, eq=False)
class PairedRules:
    """The nodes of both rules on every panel. Values on it are flat arrays, panel by panel."""

    mesh: Mesh
    prior: LogDensity | None
    """The logarithm of a weight that multiplies every integrand."""

    @functools.cached_property
    def nodes(self) -> Nodes:
        return self.mesh.nodes(_BOTH)

    @functools.cached_property
    def log_prior(self) -> Floats:
        if self.prior is None:
            return np.zeros(len(self.nodes.high))
        return np.fmax(self.prior(self.nodes), FORBIDDEN)

    @functools.cached_property
    def log_weight(self) -> Floats:
        """Each node's weight in its own rule, the prior included."""
        stretch = self.nodes.log_weight + self.log_prior
        return (stretch.reshape(-1, _COUNT) + np.log(_WEIGHTS)).ravel()

    def rule(self, panels: Mask, main: bool = True) -> Integers:
        """The indices of one rule's nodes on these panels, where the prior allows mass."""
        chosen = np.flatnonzero(panels[:, None] & (main == _IS_MAIN))
        return chosen if self.prior is None else chosen[self.log_prior[chosen] > FORBIDDEN]

    def summits(self, logs: Floats, landmarks: tuple[Floats, Floats] | None = None) -> Floats:
        """For each node of the finer rule, how high the function may rise beside it.

        `landmarks` are points x and the function's values there.
        """
        heights = _summits(np.ascontiguousarray(logs), self._joined)
        if landmarks is not None:
            x = self.nodes.high.reshape(-1, _COUNT)[:, _MAIN:].ravel()
            after = np.searchsorted(x, landmarks[0]).clip(1, len(x) - 1)
            gaps = x[after] - x[after - 1]
            seen = (abs(landmarks[0] - x[after]) <= gaps) & (gaps > 1e-13 * abs(x[after]))
            nearest = after - (landmarks[0] - x[after - 1] < gaps / 2)
            np.fmax.at(heights.ravel(), nearest[seen], landmarks[1][seen])
        return heights

    def may_vanish(self, gap: Floats) -> Mask:
        """The panels where a function that is positive at the nodes may not be so between them.

        A zero would make its logarithm singular, and the two rules would disagree on that.
        """
        disagreement = np.log(np.minimum(gap, 1e300)).reshape(-1, _COUNT) @ _PROBES
        return (abs(disagreement) > _SINGULAR_LOGARITHM).any(axis=1) & self.mesh.divisible()

    def outermost(self, logs: Floats) -> tuple[Floats, Floats]:
        """The values at the last node before each cut, and at the node before that."""
        last = self.outermost_nodes
        return logs[last], logs[last - self.mesh.cut[last // _COUNT]]

    @functools.cached_property
    def outermost_nodes(self) -> Integers:
        """The index of the last node before each cut."""
        panels = np.flatnonzero(self.mesh.cut)
        return panels * _COUNT + np.where(self.mesh.cut[panels] < 0, _MAIN, _COUNT - 1)

    def estimate(
        self,
        logs: Floats,
        table: Floats,
        scales: Floats,
        noise: Floats,
        landmarks: tuple[Floats, Floats] | None = None,
    ) -> Estimate:
        """Each panel's share of the integrals of f·φ_j, and its error, against their scales.

        `logs` holds log f, `table` the φ_j, and `noise` the relative rounding error of f.
        """
        relative = table / scales[:, None]
        log_factor = self.nodes.log_weight + np.log(abs(relative).max(axis=0))
        by_panel = logs.reshape(-1, _COUNT)
        summits = self.summits(logs, landmarks)
        weight = (summits + log_factor.reshape(-1, _COUNT)[:, _MAIN:]).max(axis=1)
        weight = np.maximum(weight, (logs + log_factor).reshape(-1, _COUNT).max(axis=1))
        beyond = (logs + log_factor)[self.outermost_nodes].max(initial=-np.inf)

        matters = weight > NEGLIGIBLE
        mass = np.exp(np.minimum(logs + self.nodes.log_weight, 300)).reshape(-1, _COUNT)[matters]
        terms = relative.reshape(len(table), -1, _COUNT)[:, matters] * mass
        rounding = abs(terms) * (4 * EPSILON + noise.reshape(-1, _COUNT)[matters])
        errors = (abs(terms @ _DIFFERENCE) - rounding @ _WEIGHTS).max(axis=0)
        hidden = (summits.max(axis=1) - by_panel.max(axis=1))[matters] > 1
        pieces = np.ones(len(weight), np.int64)
        pieces[matters] = np.where(hidden | ~(errors < _UNRESOLVED), 6, 1 + (errors > _RESOLVED))
        pieces[matters] += (errors > _COARSE) * 2
        if landmarks is None:
            # A peak could hide between the nodes of a panel that seems to hold nothing.
            pieces[~matters & self.may_vanish(np.maximum(logs.max() - logs, 0) + _HIDDEN_DEPTH)] = 4
        return Estimate(weight, np.where(self.mesh.divisible(), pieces, 1), beyond)

    @functools.cached_property
    def _joined(self) -> Mask:
        """Whether the formulas are smooth from each panel into the next."""
        mesh = self.mesh
        return np.append((mesh.stop[:-1] != 0) & (mesh.cut[:-1] <= 0) & (mesh.cut[1:] >= 0), False)


def plain_means(mesh: Mesh, log_at: LogDensity, table_at: Callable[[Nodes], Floats]) -> Floats:
    """The integrals of f times rows 1, 2, … of a table; NaN where this mesh is not enough."""
    grid = PairedRules(mesh, None)
    with np.errstate(all="ignore"):
        masses = np.exp(log_at(grid.nodes) + grid.nodes.log_weight)
        terms = (table_at(grid.nodes)[1:] * masses).reshape(-1, len(mesh), _COUNT)
        sizes = abs(terms) @ _WEIGHTS
        doubt = abs(terms @ _DIFFERENCE).sum(axis=1) + sizes[:, mesh.cut != 0].sum(axis=1)
        means = (terms @ (_WEIGHTS * ~_IS_MAIN)).sum(axis=1)
        return np.where(doubt < _RESOLVED * sizes.sum(axis=1), means, np.nan)


@compiled
def _summits(logs: Floats, joined: Mask) -> Floats:
    """A node above both its neighbours may have a peak beside it, half the larger drop higher.

    So may the end node of a panel that climbs towards the next one, though no higher than that is.
    """
    count = _COUNT - _MAIN
    heights, before = np.empty((len(joined), count)), 0.0
    for p in range(len(joined)):
        for i in range(count):
            node, is_last = p * _COUNT + _MAIN + i, i == count - 1
            rise = 0.0
            if joined[p] or not is_last:
                rise = logs[node + 1 + _MAIN * is_last] - logs[node]
            heights[p, i] = logs[node]
            if before >= 0 and rise <= 0:
                # A jump between panels says nothing of the curvature.
                heights[p, i] += max(before if i else 0.0, 0.0 if is_last else -rise) / 2
            elif is_last and before > 0 and rise > 0:
                heights[p, i] += min(before / 2, rise)
            elif i == 0 and before < 0 and rise < 0:
                heights[p, i] += min(-rise / 2, -before)
            before = rise
    return heights
