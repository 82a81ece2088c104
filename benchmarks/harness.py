"""Timing rivals side by side, and printing the outcome."""

import math
import textwrap
import timeit
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

SHORTEST_TURN = 2e-3
"""Seconds. A quicker call is repeated within its turn."""
LINEAR = 20
"""Ten times the input may cost this much more, since it leaves the processor's caches."""
LEAST_MEMORY = 100_000
"""Bytes. A smaller peak is mostly the interpreter's own, so it counts as this."""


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


def peak_bytes(job: Callable[[], Any]) -> int:
    """The most that Python, NumPy and numba held at once for this call."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass(frozen=True)
class Row:
    """Our seconds and the peer's."""

    HEADER = ("Case", "Ours", "Peer", "Ratio", "Target")

    case: str
    ours: float
    peer: float
    target: float | None = None
    """The least acceptable ratio."""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    def cells(self) -> list[str]:
        target = "" if self.target is None else f"≥ {_short(self.target)}"
        return [self.case, duration(self.ours), duration(self.peer), _short(self.ratio), target]

    def misses(self) -> list[str]:
        if self.target is None or self.ratio >= self.target:
            return []
        return [f"a ratio of {_short(self.ratio)}, against {_short(self.target)}"]


@dataclass(frozen=True)
class Count:
    """Our successes and the peer's, in as many runs."""

    HEADER = Row.HEADER

    case: str
    ours: int
    peer: int
    runs: int
    target: int

    def cells(self) -> list[str]:
        counts = (f"{count} of {self.runs}" for count in (self.ours, self.peer))
        return [self.case, *counts, "", f"≥ {self.target}"]

    def misses(self) -> list[str]:
        if self.ours >= self.target:
            return []
        return [f"{self.ours} of {self.runs}, against {self.target}"]


@dataclass(frozen=True)
class Growth:
    """The seconds and peak bytes of a small job and of one ten times as large."""

    HEADER = ("Call", "Size", "Peer", "Ratio", "Time", "Growth", "Memory", "Growth", "Target")

    case: str
    size: str
    seconds: Sequence[float]
    memory: Sequence[int]
    target: float = LINEAR
    """The most that either may grow."""
    peer: tuple[str, float] | None = None
    """Its name, and its seconds on the large job."""

    @property
    def growths(self) -> dict[str, float]:
        small, large = (max(peak, LEAST_MEMORY) for peak in self.memory)
        return {"time": self.seconds[1] / self.seconds[0], "memory": large / small}

    def cells(self) -> list[str]:
        time, memory = (_short(growth, 2) for growth in self.growths.values())
        peer = [self.peer[0], _short(self.peer[1] / self.seconds[1], 2)] if self.peer else ["", ""]
        costs = duration(self.seconds[1]), time, f"{_short(self.memory[1] / 1e6, 2)} MB", memory
        return [self.case, self.size, *peer, *costs, f"≤ {self.target:g}"]

    def misses(self) -> list[str]:
        return [
            f"{name} grows {_short(growth)} times, against {self.target:g}"
            for name, growth in self.growths.items()
            if growth > self.target
        ]


@dataclass(frozen=True)
class Table:
    title: str
    method: str
    """What was timed, what the peer is, and how the answers were checked."""
    rows: Sequence[Row | Count | Growth]

    def markdown(self) -> str:
        header = self.rows[0].HEADER
        lines = [
            [*header, "Met"],
            ["---", *["--:"] * (len(header) - 1), "---"],
            *([*row.cells(), _verdict(row)] for row in self.rows),
        ]
        grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"## {self.title}\n\n{paragraph(self.method)}\n\n{grid}"

    def misses(self) -> list[str]:
        return [f"{self.title}, {row.case}: {miss}." for row in self.rows for miss in row.misses()]


def _verdict(row: Row | Count | Growth) -> str:
    return "" if row.target is None else "**no**" if row.misses() else "yes"


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    return f"{_short(seconds / size)} {unit}"


def _short(number: float, digits: int = 3) -> str:
    return f"{float(f'{number:.{digits}g}'):,.12g}"
