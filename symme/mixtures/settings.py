"""The options of a search, checked once."""

import math
import numbers
import sys
from dataclasses import dataclass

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


def whole_setting(name: str, value: object, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r:.60}.")
    return int(real_setting(name, value, least, most))


def real_setting(name: str, value: object, least: float, most: float = math.inf) -> float:
    if not (
        isinstance(value, numbers.Real) and least <= float(value) <= min(most, sys.float_info.max)
    ):
        span = f"from {least:,} " + ("up" if most == math.inf else f"to {most:,}")
        raise InputError(f"{name} must be a number {span}, not {value!r:.60}.")
    return float(value)
