"""What the searches maximise, as a mean over the points."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from symme._core.numbers import Floats, Integers
from symme._core.progress import advance
from symme._core.threads import map_in_threads
from symme.mixtures.cloud import Cloud
from symme.mixtures.likelihood import BLOCK, scratch_for, sweep
from symme.mixtures.members import log_priors, maximise

OBJECTIVES = ("posterior", "likelihood", "entropy", "regularised")
_TASK = 1 << 23
"""Multiplications in one thread's task. The tasks depend on the problem alone, not on the threads,
and their results are added in order, so the rounding is always the same."""
_MOST_TASKS = 64
"""Each task returns its own sums, so their number bounds the memory."""
_EXP_COST = 16
"""The multiplications in one exponential."""
_LEAST_DIVISOR = 1e-12
"""A lighter component's gradient is scaled as if it had this weight, so that steps stay finite."""
_POINTS_FOR_AN_AXIS = 32
"""A task has this many points for each axis, so that factorising is a small part of it."""
_SPARE_POINTS = 3.0
"""The prior on a covariance is worth this many points more than it has correlated axes. A narrow
one is then the scatter over n - d - 3, which is the multiple that best predicts new points."""
_FEWEST_SPARE, _SPARE_SHARE = 0.5, 0.25
"""In a tiny sample the spare points are this share of a component's, so that the data rule."""


class Prior(NamedTuple):
    """Its two sizes are shares of the observations. `members.log_priors` gives its density."""

    centre: Floats
    """The variances at which it peaks."""
    strength: float = 0.0
    """What it is worth to each covariance."""
    mass: float = 0.0
    """What it adds to each weight."""


_FLAT = Prior(np.empty(0))


@dataclass(frozen=True, eq=False)
class Objective:
    cloud: Cloud
    name: str = "likelihood"
    unit: float = math.nan
    """For the entropy, the log volume of the cloud's unit cell in the objective's units."""
    strength: float = 0.0
    """The factor of the regulariser, for each observation."""
    threads: int | None = None
    prior: Prior = _FLAT

    @property
    def has_m_step(self) -> bool:
        return self.name in ("posterior", "likelihood")

    def with_prior(self, components: int, centre: Floats) -> Self:
        """If this is the posterior, give it a prior that peaks at these variances."""
        cloud = self.cloud
        correlated = cloud.dimension - 1 if cloud.full else 0
        # The likelihood of one Gaussian has a maximum of its own, given enough points.
        enough = cloud.samples > correlated + 1 + _SPARE_POINTS
        if self.name != "posterior" or (components == 1 and enough):
            return self
        spare = min(max(_SPARE_SHARE * cloud.samples / components, _FEWEST_SPARE), _SPARE_POINTS)
        sharers = components if cloud.kind == "tied" else 1
        worth = correlated + sharers * (1 + spare)
        if cloud.spherical:
            centre = np.full(cloud.dimension, centre.mean())
        centre = np.maximum(centre, cloud.floor)
        return replace(self, prior=Prior(centre, worth / cloud.samples, spare / cloud.samples))

    def evaluate(self, members: Floats, summing: bool = True) -> tuple[Floats, Floats]:
        """The value of each member, and the kernel's sums."""
        advance()
        cloud, size = self.cloud, self.cloud.size

        def over(span: tuple[int, int]) -> tuple[Floats, Floats]:
            spans = np.empty((len(members), 2), np.int64)
            spans[:] = span
            scratch = scratch_for(members, cloud.dimension)
            return sweep(cloud.points, cloud.weights, members, spans, self.unit, summing, scratch)

        tasks = min(size * (members.size + _EXP_COST * members.shape[1]) // _TASK, _MOST_TASKS)
        tasks = min(tasks, size // (_POINTS_FOR_AN_AXIS * cloud.dimension))
        if tasks < 2:
            values, sums = over((0, size))
        else:
            length = -(-size // (tasks * BLOCK)) * BLOCK
            spans = [(start, min(start + length, size)) for start in range(0, size, length)]
            parts = map_in_threads(over, spans, self.threads)
            values, sums = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        if self.strength:
            values += self.strength * (members[..., 0] * self._entropy_terms(members)).sum(axis=1)
        return values + self._log_priors(members), sums

    def maximise(self, members: Floats, sums: Floats) -> Floats:
        """The M-step of each member."""
        return maximise(members, sums, self.cloud.floor, self.cloud.pooling, *self.prior)

    def improve(self, members: Floats, spans: Integers, steps: int) -> tuple[Floats, Floats]:
        """EM for each member on its own span of the points: the values, and the new members.

        The values are log-likelihoods, with the prior if there is one, from before the last step.
        """
        cloud, scratch = self.cloud, scratch_for(members, self.cloud.dimension)
        for _ in range(steps):
            values, sums = sweep(
                cloud.points, cloud.weights, members, spans, math.nan, True, scratch
            )
            scored, members = members, self.maximise(members, sums)
        return values + self._log_priors(scored), members

    def likelihood(self, member: Floats, value: float) -> float:
        """The mean log-likelihood of a member that has this value."""
        if self.has_m_step:
            return value - float(np.sum(self._log_priors(member[None])))
        return float(
            Objective(self.cloud, threads=self.threads).evaluate(member[None], False)[0][0]
        )

    def _log_priors(self, members: Floats) -> Floats | float:
        return log_priors(members, self.cloud.pooling, *self.prior) if self.prior.strength else 0.0

    def direction(self, member: Floats, sums: Floats) -> Floats:
        """The gradient, scaled as EM scales the likelihood's: a direction of ascent."""
        d, weights = self.cloud.dimension, member[:, 0]
        step = sums.copy()
        if self.cloud.full:
            lower = step[:, 1 + d :].reshape(-1, d, d)
            step[:, 1 + d :] = (lower + np.tril(lower, -1).swapaxes(1, 2)).reshape(len(step), -1)
        step[:, 1 + d :] -= (sums[:, 0] - self.strength * weights)[:, None] * member[:, 1 + d :]
        step[:, 1:] /= np.maximum(weights, _LEAST_DIVISOR)[:, None]
        if self.strength:
            step[:, 0] += self.strength * weights * self._entropy_terms(member)
        step[:, 0] -= weights * step[:, 0].sum()
        return step

    def _entropy_terms(self, members: Floats) -> Floats:
        """½·log det Σ - log w: up to a constant, what each component adds to the joint entropy."""
        d = self.cloud.dimension
        spreads = members[..., 1 + d :]
        if self.cloud.full:
            logs = np.linalg.slogdet(spreads.reshape(*spreads.shape[:-1], d, d))[1]
        else:
            logs = np.log(spreads).sum(axis=-1)
        return logs / 2 - np.log(members[..., 0])

    def in_user_units(self, values: Floats | float) -> Floats:
        """Values as sums over the samples as they were given."""
        if self.name != "entropy":
            values = values - (1 - self.strength) * np.log(self.cloud.scale).sum()
        return np.multiply(values, self.cloud.samples)


def make_objective(
    cloud: Cloud, name: str, literal: bool, strength: float, threads: int | None
) -> Objective:
    if name == "entropy":
        pooled = math.sqrt(np.mean(cloud.variances * cloud.scale**2))
        unit = np.log(cloud.scale / (1 if literal else pooled)).sum()
        return Objective(cloud, name, unit=float(unit), threads=threads)
    strength = strength / cloud.samples if name == "regularised" else 0.0
    return Objective(cloud, name, strength=strength, threads=threads)
