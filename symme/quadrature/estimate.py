"""Error estimates from two Gauss rules: which panels matter to a density, and which resolve it."""

import functools
from dataclasses import dataclass

import numpy as np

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
        fine = logs.reshape(-1, _COUNT)[:, _MAIN:]
        rises = np.diff(fine.ravel(), append=0.0).reshape(fine.shape)
        joined = np.append(self._joined, False)
        rises[~joined, -1] = 0.0
        before = np.roll(rises, 1)
        top = (before >= 0) & (rises <= 0)
        # A jump between panels says nothing of the curvature.
        rises[:, -1] = before[:, 0] = 0.0
        heights = fine + np.where(top, np.maximum(before, -rises) / 2, 0.0)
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
        cut = self.mesh.cut
        panels = np.flatnonzero(cut)
        last = panels * _COUNT + np.where(cut[panels] < 0, _MAIN, _COUNT - 1)
        return logs[last], logs[last - cut[panels]]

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
        beyond = self.outermost(logs + log_factor)[0].max(initial=-np.inf)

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
        return (mesh.stop[:-1] != 0) & (mesh.cut[:-1] <= 0) & (mesh.cut[1:] >= 0)
