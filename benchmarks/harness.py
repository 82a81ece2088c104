"""Timing rivals side by side, and printing the outcome."""

import math
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

SHORTEST_TURN = 2e-3
"""Seconds. A quicker call is repeated within its turn."""


class DisagreementError(Exception):
    """An answer failed its check, so its timing would mean nothing."""


def race(*rivals: Callable[[], Any], rounds: int = 9, budget: float = 3.0) -> list[float]:
    """The best seconds for one call of each rival.

    They take turns, so that a busy spell of the machine falls on all alike. A first, untimed call
    fills caches and compiles. Rounds stop early once they have used `budget` seconds.
    """
    timers = [timeit.Timer(rival) for rival in rivals]
    for rival in rivals:
        rival()
    best = [timer.timeit(1) for timer in timers]
    counts = [math.ceil(SHORTEST_TURN / seconds) for seconds in best]
    deadline = timeit.default_timer() + budget
    for _ in range(rounds):
        for index, (timer, count) in enumerate(zip(timers, counts, strict=True)):
            best[index] = min(best[index], timer.timeit(count) / count)
        if timeit.default_timer() > deadline:
            break
    return best


def race_over(inputs: Sequence[Any], *rivals: Callable[[Any], Any]) -> list[float]:
    """`race` for the mean seconds on one of the inputs."""
    passes = [lambda rival=rival: [rival(given) for given in inputs] for rival in rivals]
    return [seconds / len(inputs) for seconds in race(*passes)]


@dataclass(frozen=True)
class Row:
    case: str
    ours: float
    peer: float
    target: float | None = None
    """The least acceptable ratio."""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    def cells(self) -> list[str]:
        verdict = ["", ""]
        if self.target is not None:
            verdict = [f"≥ {self.target:g}", "yes" if self.ratio >= self.target else "**no**"]
        return [self.case, duration(self.ours), duration(self.peer), _short(self.ratio), *verdict]


@dataclass(frozen=True)
class Table:
    title: str
    method: str
    """What was timed, what the peer is, and how the answers were checked."""
    rows: Sequence[Row]

    def markdown(self) -> str:
        lines = [
            ["Case", "Ours", "Peer", "Ratio", "Target", "Met"],
            ["---", "--:", "--:", "--:", "--:", "---"],
            *(row.cells() for row in self.rows),
        ]
        grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"## {self.title}\n\n{self.method}\n\n{grid}"


def duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    return f"{_short(seconds / size)} {unit}"


def _short(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"
