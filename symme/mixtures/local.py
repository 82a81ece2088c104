"""Climbing from one member to the nearest maximum."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from symme._core.jit import compiled
from symme._core.numbers import Floats
from symme.mixtures.members import LEAST_WEIGHT
from symme.mixtures.objectives import Objective

Progress: TypeAlias = Callable[[int, float], None]
Steps: TypeAlias = Iterator[tuple[Floats, float]]

_NOISE = 1e-3
"""A loss under this is rounding, and counts as convergence: EM itself never loses."""
_PROJECTED_STEPS = 8
"""A climb is given up when this many steps like its last would not reach its goal."""
_FIRST_LEAP, _SHORTEST_LEAP, _LEAP_GROWTH = 4.0, 2.0, 3.0
"""The limit on an extrapolation, in steps of EM. It grows on success and shrinks on failure."""
_SHORT_STEP = 1e-2
"""EM's steps are extrapolated once they gain under this. Longer ones do not follow a parabola."""
_MOST_SHRINKING = 4.0
"""An extrapolation may not divide a weight or a variance by more: it would soon be negative."""
_MOST_CHANGE = 0.5
"""A gradient step changes no weight or variance by more than this share, so each stays positive."""
_BACKTRACKING, _MOST_BACKTRACKS = 3.0, 40
"""A gradient step that loses is divided by the first, until it is under the rounding of a float."""


class Climb(NamedTuple):
    member: Floats
    history: list[float]
    converged: bool

    @property
    def value(self) -> float:
        return self.history[-1]


def climb(
    objective: Objective,
    member: Floats,
    iterations: int,
    tolerance: float,
    *,
    leaping: bool = True,
    goal: float = -math.inf,
    progress: Progress | None = None,
) -> Climb:
    """Step until the gain is under the tolerance, or the goal is out of reach."""
    member = objective.cloud.adopt(member)
    if not objective.has_m_step:
        steps = _ascend(objective, member)
    elif leaping:
        steps = _leap(objective, member)
    else:
        steps = _iterate(objective, member, iterations)
    history: list[float] = []
    gain = math.inf
    while len(history) <= iterations and gain >= tolerance:
        member, value = next(steps)
        if history:
            gain = value - history[-1]
            gain = 0.0 if -_NOISE < gain < 0 else abs(gain)
        history.append(value)
        if progress:
            progress(len(history) - 1, value)
        if value + _PROJECTED_STEPS * gain < goal:
            return Climb(member, history, False)
    return Climb(member, history, gain < tolerance)


def _step(objective: Objective, member: Floats) -> tuple[float, Floats]:
    """A member's value, and its successor under EM."""
    members = member[None]
    values, sums = objective.evaluate(members)
    return float(values[0]), objective.maximise(members, sums)[0]


def _iterate(objective: Objective, member: Floats, iterations: int) -> Steps:
    """Plain EM. The last member needs only its value."""
    for _ in range(iterations):
        value, following = _step(objective, member)
        yield member, value
        member = following
    yield member, float(objective.evaluate(member[None], False)[0][0])


def _leap(objective: Objective, member: Floats) -> Steps:
    """EM, extrapolated along each two steps (SQUAREM) wherever that raises the value."""
    cloud = objective.cloud
    value, first = _step(objective, member)
    longest = _FIRST_LEAP
    while True:
        yield member, value
        middle, second = _step(objective, first)
        if middle - value > _SHORT_STEP:
            member, value, first = first, middle, second
            continue
        member, length = _extrapolate(member, first, second, cloud.dimension, longest)
        cloud.settle(member)
        value, first = _step(objective, member)
        if not value >= middle:
            member = second
            value, first = _step(objective, member)
            longest = max(length / _LEAP_GROWTH, _SHORTEST_LEAP)
        elif length == longest:
            longest *= _LEAP_GROWTH


@compiled
def _extrapolate(
    start: Floats, first: Floats, second: Floats, d: int, longest: float
) -> tuple[Floats, float]:
    """Follow the parabola through three members. A component that would shrink fast stays put."""
    k, width = start.shape
    stride = d + 1 if width > 1 + 2 * d else 1
    speed = bend = 0.0
    for c in range(k):
        # Weights and means set the length, each in the units of its own standard error.
        weight = second[c, 0]
        for j in range(1 + d):
            metric = weight / second[c, 1 + d + (j - 1) * stride] if j else 1 / weight
            speed += metric * (first[c, j] - start[c, j]) ** 2
            bend += metric * (second[c, j] - 2 * first[c, j] + start[c, j]) ** 2
    length = min(max(math.sqrt(speed / bend), 1.0), longest) if bend > 0 else 1.0
    new = np.empty((k, width))
    for c in range(k):
        for j in range(width):
            curve = second[c, j] - 2 * first[c, j] + start[c, j]
            new[c, j] = start[c, j] + length * (2 * (first[c, j] - start[c, j]) + length * curve)
        sound = new[c, 0] > second[c, 0] / _MOST_SHRINKING
        for j in range(1 + d, width, stride):
            sound &= new[c, j] > second[c, j] / _MOST_SHRINKING
        if not sound:
            for j in range(width):
                new[c, j] = second[c, j]
    return new, length


def _ascend(objective: Objective, member: Floats) -> Steps:
    """Steps along the scaled gradient, for the objectives that have no M-step."""
    cloud = objective.cloud
    d, variances = cloud.dimension, cloud.diagonal
    # The regulariser grows without bound with a variance, so none may pass the data's range.
    ceiling = np.maximum(np.ptp(cloud.points, axis=1) ** 2, cloud.floor)
    if cloud.spherical:
        ceiling = ceiling.max()
    values, sums = objective.evaluate(member[None])
    length = math.inf
    while True:
        yield member, float(values[0])
        step = objective.direction(member, sums[0])
        rates = np.column_stack([step[:, 0], step[:, variances]])
        rates /= np.column_stack([member[:, 0], member[:, variances]])
        length = min(length * 2, _MOST_CHANGE / max(abs(rates).max(), LEAST_WEIGHT))
        for _ in range(_MOST_BACKTRACKS):
            trial = member + length * step
            excess = np.maximum(trial[:, variances] / ceiling, 1.0)
            trial[:, 1 + d :] /= cloud.squares(np.sqrt(excess))
            cloud.settle(trial)
            trial_values, trial_sums = objective.evaluate(trial[None])
            if trial_values[0] >= values[0]:
                member, values, sums = trial, trial_values, trial_sums
                break
            length /= _BACKTRACKING
