"""What the searches maximise, as a mean over the points."""

import math
from dataclasses import dataclass

import numpy as np

from symme._core.numbers import Floats
from symme._core.threads import map_in_threads
from symme.mixtures.cloud import Cloud
from symme.mixtures.likelihood import BLOCK, sweep

OBJECTIVES = ("likelihood", "entropy", "regularised")
_TASK = 1 << 23
"""Multiplications in one thread's task. The tasks depend on the problem alone, not on the threads,
and their results are added in order, so the rounding is always the same."""
_MOST_TASKS = 64


@dataclass(frozen=True, eq=False)
class Objective:
    cloud: Cloud
    name: str = "likelihood"
    unit: float = math.nan
    """For the entropy, the log volume of the cloud's unit cell in the objective's units."""
    strength: float = 0.0
    """The factor of the regulariser, for each observation."""
    threads: int | None = None

    def evaluate(self, members: Floats, summing: bool = True) -> tuple[Floats, Floats]:
        """The value of each member, and the kernel's sums."""
        cloud, size = self.cloud, self.cloud.size

        def over(span: tuple[int, int]) -> tuple[Floats, Floats]:
            spans = np.empty((len(members), 2), np.int64)
            spans[:] = span
            return sweep(cloud.points, cloud.weights, members, spans, self.unit, summing)

        tasks = min(size * (members.size + 16 * members.shape[1]) // _TASK, _MOST_TASKS)
        if tasks < 2:
            values, sums = over((0, size))
        else:
            length = -(-size // (tasks * BLOCK)) * BLOCK
            spans = [(start, min(start + length, size)) for start in range(0, size, length)]
            parts = map_in_threads(over, spans, self.threads)
            values, sums = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        if self.strength:
            values += self.strength * (members[..., 0] * self._entropy_terms(members)).sum(axis=1)
        return values, sums

    def direction(self, member: Floats, sums: Floats) -> Floats:
        """The gradient, scaled as EM scales the likelihood's: a direction of ascent."""
        d, weights = self.cloud.dimension, member[:, 0]
        step = sums.copy()
        if self.cloud.full:
            lower = step[:, 1 + d :].reshape(-1, d, d)
            step[:, 1 + d :] = (lower + np.tril(lower, -1).swapaxes(1, 2)).reshape(len(step), -1)
        step[:, 1 + d :] -= (sums[:, 0] - self.strength * weights)[:, None] * member[:, 1 + d :]
        step[:, 1:] /= np.maximum(weights, 1e-12)[:, None]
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

    def in_user_units(self, values: Floats) -> Floats:
        """Values as sums over the samples as they were given."""
        if self.name != "entropy":
            values = values - (1 - self.strength) * np.log(self.cloud.scale).sum()
        return values * self.cloud.samples


def make_objective(
    cloud: Cloud, name: str, literal: bool, strength: float, threads: int | None
) -> Objective:
    if name == "entropy":
        pooled = math.sqrt(np.mean(cloud.variances * cloud.scale**2))
        unit = np.log(cloud.scale / (1 if literal else pooled)).sum()
        return Objective(cloud, name, unit=float(unit), threads=threads)
    strength = strength / cloud.samples if name == "regularised" else 0.0
    return Objective(cloud, name, strength=strength, threads=threads)
