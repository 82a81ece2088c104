"""The options of a search, checked once."""

import math
import numbers
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from symme.errors import InputError

MAX_COMPONENTS = 1000
MAX_POPULATION = 100_000


@dataclass(frozen=True)
class Settings:
    iterations: int
    tolerance: float
    generations: int
    population: int
    patience: int | None
    crossover: float
    mutation: float


def read_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is one of {', '.join(map(repr, choices))}; not {value!r:.60}.")
    return value


def read_count(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r:.60}.")
    return int(read_number(name, value, least, most))


def read_number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if not (isinstance(value, numbers.Real) and least <= float(value) <= min(most, 1e300)):
        span = f"from {least:,} " + ("up" if most == math.inf else f"to {most:,}")
        raise InputError(f"{name} must be a number {span}, not {value!r:.60}.")
    return float(value)
