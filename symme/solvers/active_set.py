"""An active-set method for values that are known only within intervals.

At the maximum each such constraint is either slack, with a multiplier of zero, or held at one end:
the upper if its multiplier is positive, the lower if negative. So the answer is that of a problem
with plain values, and these conditions prove it. The search is for the right choice of ends.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from symme._core.numbers import ZERO, is_infinite, to_float, to_floats
from symme.errors import ConvergenceError, InfeasibleError, InputError, NoMaximumError, SymmeError
from symme.problem.problem import Problem
from symme.solvers import prepared
from symme.solvers.barrier import likely_sides
from symme.solvers.solution import Solution

Sides = tuple[int, ...]
"""For each constraint: -1 or 1 if it is held at that end of its interval, and otherwise 0."""

_MOST_GUESSES = 1000
"""Of choices that no solution or proof points to. Those that one does are always followed."""

_MANY_INTERVALS = 8

_SLACK = 1e-13
"""The share of an interval's size by which rounding may break its conditions."""


def solve_within(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """The solution within the intervals, given a function that solves for plain values."""
    bounds, tick = problem.targets.bounds, itertools.count(1)
    queue: list[tuple[int, int, Sides]] = [(0, 0, (0,) * len(bounds))]
    if (guess := _guess(problem)) is not None:
        heapq.heappush(queue, (0, -next(tick), guess))
    seen: set[Sides] = set()
    refusal: SymmeError | None = None
    guesses = 0
    while queue and guesses < _MOST_GUESSES:
        rank, _, sides = heapq.heappop(queue)
        if sides in seen:
            continue
        guesses += rank > 0
        seen.add(sides)
        moves: list[tuple[int, int]] = []
        try:
            found = solve(_held(problem, sides))
            if not (moves := _corrections(problem, sides, found)):
                return found.restated(found.problem.with_targets(bounds=bounds))
        except InfeasibleError as error:
            weights = [(error.combination or {}).get(name, 0.0) for name in problem.names]
            # The proof covers the whole interval only if each end is the most favourable one.
            moves = [(r, 0) for r, side in enumerate(sides) if side * weights[r] < 0]
            if not any(sides) or (error.combination and not moves):
                raise _within_intervals(error, any(sides)) from None
        except SymmeError as error:
            # A choice that was not decided leaves it unproved that there is no maximum.
            if refusal is None or isinstance(refusal, NoMaximumError):
                refusal = error
        for rank, pairs in enumerate((moves[:1], moves[1:], _all_moves(problem, sides))):
            for r, side in pairs:
                heapq.heappush(queue, (rank, -next(tick), (*sides[:r], side, *sides[r + 1 :])))
    if refusal is None or any(sides not in seen for *_, sides in queue):
        raise ConvergenceError(
            "No choice of ends for these intervals gave the maximum, though there may be one. Give"
            " a bounded support, or fewer intervals."
        )
    if isinstance(refusal, NoMaximumError):
        raise NoMaximumError(
            f"On {problem.domain} the entropy has no maximum for values within these intervals:"
            " it can always be raised by spreading the mass, or by moving a little of it further"
            " out. Give a bounded support, or an upper bound on a constraint that grows faster."
        )
    raise refusal


def _guess(problem: Problem) -> Sides | None:
    """Where to start among many intervals for formulas, which one at a time would be slow."""
    bounds, values = problem.targets.bounds, problem.targets.values[1:]
    many = sum(map(bool, bounds)) >= _MANY_INTERVALS and problem.span.is_identity
    if not many or prepared.SCOPE.objection(problem.with_targets(bounds=())):
        return None
    stated = [ends or (value, value) for ends, value in zip(bounds, values, strict=True)]
    lower, upper = np.array(stated, dtype=np.float64).T
    try:
        return likely_sides(prepared.first_table(problem), lower, upper)
    except InputError:
        return None


def _held(problem: Problem, sides: Sides) -> Problem:
    table = problem.targets.table.copy()
    for r, side in enumerate(sides):
        if side:
            table[r + 1, 0], table[r + 1, 1:] = problem.targets.bounds[r][side > 0], ZERO  # type: ignore[index]
    kept = [r for r, side in enumerate(sides) if side or problem.targets.bounds[r] is None]
    return problem.with_targets(table=table, bounds=()).only(kept)


def _corrections(problem: Problem, sides: Sides, found: Solution) -> list[tuple[int, int]]:
    """The constraints to release or, if there are none, to hold; the worst first."""
    multipliers = to_floats(found.multipliers())[1:]
    measured = found.means()
    released, held = [], []
    for r, bounds in enumerate(problem.targets.bounds):
        if bounds is None:
            continue
        lower, upper = map(to_float, bounds)
        size = max((abs(end) for end in (lower, upper) if np.isfinite(end)), default=0.0)
        width = upper - lower if np.isfinite(upper - lower) else size or 1.0
        if sides[r] * multipliers[r] * width < -_SLACK:
            released.append((sides[r] * multipliers[r] * width, r, 0))
        elif not sides[r]:
            slack = _SLACK * (size or 0.01)
            if not measured[r] <= upper + slack and np.isfinite(upper):
                held.append((np.nan_to_num((upper - measured[r]) / width), r, 1))
            elif not measured[r] >= lower - slack and np.isfinite(lower):
                held.append((np.nan_to_num((measured[r] - lower) / width), r, -1))
    return [(r, side) for _, r, side in sorted(released or held)]


def _all_moves(problem: Problem, sides: Sides) -> Iterator[tuple[int, int]]:
    """Every single change. The last is tried first: an upper bound on the last constraint."""
    for side, (r, bounds) in itertools.product((-1, 0, 1), enumerate(problem.targets.bounds)):
        if bounds is not None and side != sides[r] and not (side and is_infinite(bounds[side > 0])):
            yield r, side


def _within_intervals(error: InfeasibleError, held: bool) -> InfeasibleError:
    if held:
        error.parts += (" Each interval was taken at its most favourable end.",)
        error.args = ("".join(map(str, error.parts)),)
    return error
