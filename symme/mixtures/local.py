"""Climbing from one member to the nearest maximum, without letting a component collapse."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from symme._core.jit import compiled
from symme._core.numbers import Floats
from symme.mixtures.cloud import Cloud
from symme.mixtures.members import constrain, maximise
from symme.mixtures.objectives import Objective

Progress: TypeAlias = Callable[[int, float], None]
Steps: TypeAlias = Iterator[tuple[Floats, float]]

_SPIKE = 1e-4
"""A variance under this share of the typical one needs more than a handful of points."""
_LOOKAHEAD_STEPS = 2
"""The steps of EM that show whether a component is about to collapse."""
_NOISE = 1e-3
"""A loss under this is rounding, and counts as convergence: EM itself never loses."""
_PROJECTED_STEPS = 8
"""A climb is given up when this many steps like its last would not reach its goal."""


class Climb(NamedTuple):
    member: Floats
    history: list[float]
    converged: bool

    @property
    def value(self) -> float:
        return self.history[-1]

    def after(self, history: list[float]) -> "Climb":
        """With a search's history put first, capped at the final value to hide any collapse."""
        return self._replace(history=[*(min(value, self.value) for value in history), self.value])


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
    """Step until the gain is under the tolerance.

    If a component has then collapsed, its floor is raised and the climb begins again from there.
    """
    cloud = objective.cloud
    floors, member = cloud.floors(len(member)), member.copy()
    method = _ascend if objective.name != "likelihood" else _leap if leaping else _iterate
    while True:
        constrain(member, floors, cloud.spherical)
        history: list[float] = []
        steps, gain = method(objective, member, floors), math.inf
        while len(history) <= iterations and gain >= tolerance:
            member, value = next(steps)
            gain = value - history[-1] if history else math.inf
            gain = 0.0 if -_NOISE < gain < 0 else abs(gain)
            history.append(value)
            if progress:
                progress(len(history) - 1, value)
            if value + _PROJECTED_STEPS * gain < goal:
                return Climb(member, history, False)
        if cloud.floor_given or not _raise_floors(cloud, member, floors):
            return Climb(member, history, gain < tolerance)


def widened(objective: Objective, member: Floats) -> Floats | None:
    """The member with the floors that EM's next steps would raise; None if it would raise none."""
    cloud, floors = objective.cloud, objective.cloud.floors(len(member))
    steps = _iterate(Objective(cloud, threads=objective.threads), member, floors)
    ahead = next(itertools.islice(steps, _LOOKAHEAD_STEPS, None))[0]
    if cloud.floor_given or not _raise_floors(cloud, ahead, floors):
        return None
    member = member.copy()
    constrain(member, floors, cloud.spherical)
    return member


def _raise_floors(cloud: Cloud, member: Floats, floors: Floats) -> bool:
    """Hold each collapsed variance to the median of the sound ones on its axis, if there are any.

    The likelihood has no maximum where a component shrinks onto tied values or too few points:
    the data say nothing of its width, so it takes that of the others.
    """
    pivots, weights = constrain(member, floors, cloud.spherical), member[:, 0]
    pinned = pivots <= floors * 1.001
    few = weights * cloud.size < 4 + (cloud.dimension if cloud.full else 1)
    if not (pinned.any() or few.any()):
        return False
    order = pivots.argsort(axis=0)
    totals = np.take_along_axis(weights[:, None] * ~pinned, order, axis=0).cumsum(axis=0)
    axes = np.arange(cloud.dimension)
    typical = pivots[order[(totals >= totals[-1] / 2).argmax(axis=0), axes], axes]
    collapsed = pinned | few[:, None] & (pivots < _SPIKE * typical)
    collapsed &= (floors == cloud.floor) & (typical > floors * 1.001)
    np.copyto(floors, typical, where=collapsed)
    return bool(collapsed.any())


def _step(objective: Objective, member: Floats, floors: Floats) -> tuple[float, Floats]:
    """A member's likelihood, and its successor under EM."""
    members = member[None]
    values, sums = objective.evaluate(members)
    return float(values[0]), maximise(members, sums, floors, objective.cloud.spherical)[0]


def _iterate(objective: Objective, member: Floats, floors: Floats) -> Steps:
    """Plain EM."""
    while True:
        value, following = _step(objective, member, floors)
        yield member, value
        member = following


def _leap(objective: Objective, member: Floats, floors: Floats) -> Steps:
    """EM, extrapolated along each two steps (SQUAREM) wherever that raises the likelihood."""
    value, first = _step(objective, member, floors)
    longest = 4.0
    while True:
        yield member, value
        middle, second = _step(objective, first, floors)
        member, length = _extrapolate(member, first, second, floors, longest)
        constrain(member, floors, objective.cloud.spherical)
        value, first = _step(objective, member, floors)
        if value >= middle:
            longest *= 3 if length == longest else 1
        else:
            member, longest = second, max(length / 3, 2.0)
            value, first = _step(objective, member, floors)


@compiled
def _extrapolate(
    start: Floats, first: Floats, second: Floats, floors: Floats, longest: float
) -> tuple[Floats, float]:
    """Follow the parabola through three members. A component that would shrink fast stays put."""
    (k, width), d = start.shape, floors.shape[1]
    stride = d + 1 if width > 1 + 2 * d else 1
    speed = bend = 0.0
    for c in range(k):
        # Weights and means set the length, each in the units of its own standard error.
        for j in range(1 + d):
            metric = second[c, 0] / second[c, 1 + d + (j - 1) * stride] if j else 1 / second[c, 0]
            speed += metric * (first[c, j] - start[c, j]) ** 2
            bend += metric * (second[c, j] - 2 * first[c, j] + start[c, j]) ** 2
    length = min(max(math.sqrt(speed / bend), 1.0), longest) if bend > 0 else 1.0
    new = np.empty((k, width))
    for c in range(k):
        for j in range(width):
            curve = second[c, j] - 2 * first[c, j] + start[c, j]
            new[c, j] = start[c, j] + length * (2 * (first[c, j] - start[c, j]) + length * curve)
        sound = new[c, 0] > second[c, 0] / 4
        for j in range(1 + d, width, stride):
            sound &= new[c, j] > second[c, j] / 4
        for j in range(0 if sound else width):
            new[c, j] = second[c, j]
    return new, length


def _ascend(objective: Objective, member: Floats, floors: Floats) -> Steps:
    """Steps along the scaled gradient, for the objectives that have no M-step."""
    cloud, d = objective.cloud, objective.cloud.dimension
    variances = slice(1 + d, None, d + 1 if cloud.full else 1)
    # The regulariser grows without bound with a variance, so none may pass the data's range.
    ceiling = np.maximum(np.ptp(cloud.points, axis=1) ** 2, floors)
    if cloud.spherical:
        ceiling = ceiling.max(axis=1, keepdims=True)
    values, sums = objective.evaluate(member[None])
    length = math.inf
    while True:
        yield member, float(values[0])
        step = objective.direction(member, sums[0])
        rates = np.column_stack([step[:, 0], step[:, variances]])
        rates /= np.column_stack([member[:, 0], member[:, variances]])
        # No weight or variance may change by more than half.
        length = min(length * 2, 0.5 / max(abs(rates).max(), 1e-300))
        for _ in range(40):
            trial = member + length * step
            excess = np.maximum(trial[:, variances] / ceiling, 1.0)
            trial[:, 1 + d :] /= cloud.squares(np.sqrt(excess))
            constrain(trial, floors, cloud.spherical)
            found = objective.evaluate(trial[None])
            if found[0][0] >= values[0]:
                member, (values, sums) = trial, found
                break
            length /= 3
