"""Where the variable lives: an interval, possibly unbounded, or a set of points."""

import abc
import functools
import itertools
import keyword
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact, Floats, Integers, is_infinite, show, to_float
from symme.errors import InputError
from symme.problem.arguments import as_entries, is_sequence, read_bound, read_number
from symme.problem.limits import MAX_POINTS, MAX_VARIABLES

LARGEST_END = 1e150


class Domain(abc.ABC):
    """Where the variables live. Its text, from `str`, appears in messages."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The names that formulas may use."""
        return ("x",)

    @property
    @abc.abstractmethod
    def bounded(self) -> bool: ...


@dataclass(frozen=True)
class Interval(Domain):
    lower: Exact
    upper: Exact

    @property
    def bounded(self) -> bool:
        return not (is_infinite(self.lower) or is_infinite(self.upper))

    def floats(self) -> tuple[float, float]:
        return float(self.lower), float(self.upper)

    def __str__(self) -> str:
        left = "(" if is_infinite(self.lower) else "["
        right = ")" if is_infinite(self.upper) else "]"
        return f"{left}{show(self.lower, 15)}, {show(self.upper, 15)}{right}"


@dataclass(frozen=True, eq=False)
class Points(Domain):
    """Distinct points in increasing order.

    A float stands for its shortest decimal, so that the point 0.1 satisfies `x <= 0.1`.
    """

    values: Floats
    order: Integers
    """Where each point stood in the user's list."""
    exact: dict[float, Exact] = field(default_factory=dict)
    """The points that no float spells, such as 1/3, under their nearest float."""

    @property
    def bounded(self) -> bool:
        return True

    def at(self, value: float) -> Exact:
        return self.exact[value] if value in self.exact else mpq(repr(float(value)))

    @property
    def lower(self) -> Exact:
        return self.at(self.values[0])

    @property
    def upper(self) -> Exact:
        return self.at(self.values[-1])

    def floats(self) -> tuple[float, float]:
        return self.values[0], self.values[-1]

    @functools.cached_property
    def _key(self) -> tuple[bytes, tuple[Exact, ...]]:
        return self.values.tobytes(), tuple(self.exact.values())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Points) and self._key == other._key

    def __str__(self) -> str:
        return f"{len(self.values)} points from {show(self.lower)} to {show(self.upper)}"


Support = Interval | Points
REAL_LINE = Interval(-np.inf, np.inf)


def read_support(support: Any, points: Any = None) -> Support:
    if points is None:
        return read_interval(support)
    if support is not None:
        raise InputError("Give either support (an interval) or points, not both.")
    return _read_points(points)


def read_interval(support: Any) -> Interval:
    if support is None:
        return REAL_LINE
    if isinstance(support, Interval):
        return support
    support = as_entries(support)
    if not is_sequence(support):
        raise InputError(f"The support must be a pair (lower, upper), not {support!r:.60}.")
    if len(support) != 2:
        raise InputError(
            f"The support must be a pair (lower, upper), but has {len(support)} entries."
            " For a discrete variable use points=."
        )
    first, second = support
    lower = read_bound(first, "The lower end of the support")
    upper = read_bound(second, "The upper end of the support")
    if lower == upper:
        raise InputError(f"The support has no width: both ends are {show(lower)}.")
    if lower > upper:
        raise InputError(
            f"The support ({show(lower)}, {show(upper)}) is reversed. Give the lower end first."
        )
    if any(not is_infinite(end) and abs(end) > LARGEST_END for end in (lower, upper)):
        raise InputError(f"An end of the support is beyond ±{LARGEST_END}. Use inf, or rescale.")
    if float(upper) - float(lower) < 1 / LARGEST_END:
        raise InputError("The support is too narrow for floats. Shift or rescale the variable.")
    return Interval(lower, upper)


def _read_points(points: Any) -> Points:
    if isinstance(points, Points):
        return points
    points = as_entries(points)
    if isinstance(points, str | bytes | dict) or not np.iterable(points):
        raise InputError(f"points must be a sequence of numbers, not {points!r:.60}.")
    if not isinstance(points, range | np.ndarray):
        points = list(itertools.islice(points, MAX_POINTS + 1))
    if len(points[: MAX_POINTS + 1]) not in range(1, MAX_POINTS + 1):
        raise InputError(f"Give from 1 to {MAX_POINTS:,} points.")
    if is_sequence(points[0]):
        raise InputError("points must be a flat sequence of numbers.")
    exact = {}
    if not isinstance(points, list) and (array := np.asarray(points)).dtype.kind in "iuf":
        short = array.dtype.kind == "f" and array.itemsize < 8
        values = (array.astype(str) if short else array).astype(np.float64)
    else:
        values = np.empty(len(points))
        for index, point in enumerate(points):
            if isinstance(point, np.floating):
                point = float(str(point))
            elif type(point) not in (int, float):
                point = read_number(point, f"Point {index}")[0]
                exact[to_float(point)] = point
            values[index] = to_float(point)
    if not (abs(values) <= LARGEST_END).all():
        raise InputError(f"A point is NaN, infinite or beyond ±{LARGEST_END}.")
    order = np.argsort(values)
    values = values[order]
    if (repeated := values[1:][np.diff(values) == 0]).size:
        raise InputError(
            f"The point {repeated[0]:.15g} is listed twice, or two points round to the same float."
            " List it once, and give it more weight with prior=."
        )
    values.flags.writeable = False
    return Points(values, order, exact)


@dataclass(frozen=True)
class Box(Domain):
    names: tuple[str, ...]
    sides: tuple[Interval, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return self.names

    @property
    def bounded(self) -> bool:
        return all(side.bounded for side in self.sides)

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return ", ".join(f"{n} in {side}" for n, side in zip(self.names, self.sides, strict=True))


def is_name(name: Any) -> bool:
    """Whether a formula can use this as the name of a variable."""
    plain = isinstance(name, str) and name.isascii() and name.isidentifier()
    return plain and not keyword.iskeyword(name)


def require_dimension(count: int) -> None:
    if count > MAX_VARIABLES:
        raise InputError(
            f"There are {count} variables, and a joint density takes at most {MAX_VARIABLES}: its"
            " quadrature grows exponentially with their number. Use symme.fit_mixture, which takes"
            " any number."
        )
    if count < 2:
        raise InputError(
            "A support by name is for two or more variables. For one, call it x and give"
            " support=(lower, upper)."
        )


def read_box(support: Mapping[Any, Any]) -> Box:
    require_dimension(len(support))
    names = tuple(key.name if getattr(key, "is_Symbol", False) else key for key in support)
    sides = []
    for name, side in zip(names, support.values(), strict=True):
        if not is_name(name) or names.count(name) > 1:
            raise InputError(
                f"{name!r:.60} cannot name a variable. Use a word of ASCII letters, digits and"
                " underscores, once only."
            )
        try:
            sides.append(read_interval(side))
        except InputError as error:
            raise InputError(f"For {name}: {error}") from None
    return Box(names, tuple(sides))
