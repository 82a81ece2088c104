"""Where the variables live: an interval, a finite set of states, or a box of intervals."""

import abc
import functools
import itertools
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import (
    Context,
    Exact,
    Floats,
    Integers,
    Mask,
    is_infinite,
    show,
    to_float,
)
from symme.errors import InputError, Option
from symme.problem.arguments import as_entries, is_sequence, read_bound, read_number
from symme.problem.constraints import formula_table
from symme.problem.limits import MAX_POINTS, MAX_VARIABLES
from symme.storage.fields import (
    END,
    EXACT,
    TEXT,
    Field,
    checked,
    floats,
    listed,
    need,
    optional,
    record,
)
from symme.storage.stored import Stored, stored

if TYPE_CHECKING:
    import sympy

    from symme.problem.evaluation import Expressions
    from symme.quadrature.mesh import Nodes

LARGEST_END = 1e150
"""The squares of numbers up to this size are still floats."""

_LARGEST_FIRST = 10**12
"""Floats hold every integer for a long way past this."""


class Domain(Stored, abc.ABC):
    """Where the variables live. Its text, from `str`, appears in messages.

    Outside a box, the solver knows a place by one float, its position. That is x itself unless a
    subclass says otherwise, through the methods that evaluate formulas.
    """

    @property
    def variables(self) -> tuple[str, ...]:
        """The names that formulas may use."""
        return ("x",)

    @property
    @abc.abstractmethod
    def bounded(self) -> bool: ...

    def float_table(self, formulas: "Expressions", positions: Floats) -> Floats:
        """Each formula (a row) at the positions."""
        from symme.problem.evaluation import float_table

        return float_table(formulas, positions)

    def node_table(self, formulas: "Expressions", nodes: "Nodes") -> Floats:
        """1 and the formulas (rows) at quadrature nodes."""
        return formula_table(formulas, nodes)

    def mp_function(
        self, formulas: "Expressions", mp: Context, origin: "sympy.Expr | None" = None
    ) -> Callable[[Any], list[Any]]:
        """The formulas in mpmath, as a function of the position less any origin."""
        from symme.problem.evaluation import mp_function

        return mp_function(formulas, mp, origin)

    def at(self, position: float) -> Exact:
        """The exact position that a float stands for."""
        return mpq(position)

    def place(self, position: float) -> str:
        """A position, as a message names it."""
        return f"x = {position:.6g}"

    def spelled(self, key: Any) -> Any:
        """A constraint's key, as a formula in `variables`."""
        return key

    def slack(self, formulas: "Expressions") -> Floats | None:
        """If the domain's own numbers are rounded, how far that may move each formula's mean."""
        return None


@dataclass(frozen=True)
class Interval(Domain, kind="interval"):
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

    @classmethod
    def _record(cls) -> Field:
        return record(lambda lower, upper: read_interval((lower, upper)), lower=END, upper=END)


class FiniteDomain(Domain):
    """Finitely many states, which are their own quadrature rule."""

    values: Floats
    """The position of each state, in increasing order."""
    order: Integers
    """Where each state stood in the user's list."""

    @property
    def bounded(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Points(FiniteDomain, kind="points"):
    """Distinct values of one variable, each of which is its own position.

    A float stands for its shortest decimal, so that the point 0.1 satisfies `x <= 0.1`.
    """

    values: Floats
    order: Integers
    exact: dict[float, Exact] = field(default_factory=dict)
    """The points that no float spells, such as 1/3, under their nearest float."""

    def at(self, position: float) -> Exact:
        return self.exact[position] if position in self.exact else shortest_decimal(position)

    @property
    def lower(self) -> Exact:
        return self.at(self.values[0])

    @property
    def upper(self) -> Exact:
        return self.at(self.values[-1])

    def floats(self) -> tuple[float, float]:
        return self.values[0], self.values[-1]

    def holds(self, x: Floats) -> Mask:
        """Which of these are among the points."""
        return np.isin(x, self.values)

    def between(self, lower: float, upper: float) -> Floats:
        """The points in this closed range."""
        return self.values[(lower <= self.values) & (self.values <= upper)]

    @functools.cached_property
    def gaps(self) -> tuple[float, float]:
        """The least and the greatest distance between neighbours."""
        steps = np.diff(self.values)
        return steps.min(), steps.max()

    def as_listed(self) -> Floats:
        """The points in the user's order."""
        points = np.empty(len(self.values))
        points[self.order] = self.values
        return points

    @functools.cached_property
    def _key(self) -> tuple[bytes, tuple[Exact, ...]]:
        return self.values.tobytes(), tuple(self.exact.values())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Points) and self._key == other._key

    def __str__(self) -> str:
        return f"{len(self.values)} points from {show(self.lower)} to {show(self.upper)}"

    @classmethod
    def _record(cls) -> Field:
        def build(points: Floats, exact: tuple[Exact, ...] | None) -> Points:
            spelled = {to_float(point): point for point in exact or ()}
            domain = read_points(points)
            need(np.isin(list(spelled), points).all(), "an exact point is not among the points")
            return replace(domain, exact=spelled)

        return record(
            build,
            points=(floats(1), cls.as_listed),
            exact=(optional(listed(EXACT)), lambda points: points.exact.values() or None),
        )


@dataclass(frozen=True)
class Run(Domain, kind="run"):
    """The integers from `lower` up, without end."""

    lower: Exact
    upper = np.inf
    gaps = 1.0, 1.0

    @property
    def bounded(self) -> bool:
        return False

    def floats(self) -> tuple[float, float]:
        return float(self.lower), np.inf

    def holds(self, x: Floats) -> Mask:
        return (x >= float(self.lower)) & (x < np.inf) & (np.floor(x) == x)

    def between(self, lower: float, upper: float) -> Floats:
        return np.arange(max(np.ceil(lower), float(self.lower)), np.floor(upper) + 1)

    def __str__(self) -> str:
        return f"the points {self.lower}, {self.lower + 1}, …"

    @classmethod
    def _record(cls) -> Field:
        return record(lambda lower: read_discrete([lower, ...]), lower=EXACT)


@dataclass(frozen=True)
class Box(Domain, kind="box"):
    """An interval or points for each of several variables, not all of which are finite."""

    names: tuple[str, ...]
    sides: tuple["Support", ...]

    @property
    def intervals(self) -> tuple[Interval, ...]:
        """From the least to the greatest value of each variable."""
        return tuple(Interval(side.lower, side.upper) for side in self.sides)

    @property
    def discrete(self) -> dict[int, Points | Run]:
        """The sides that are points, by their axis."""
        return {i: side for i, side in enumerate(self.sides) if not isinstance(side, Interval)}

    @property
    def variables(self) -> tuple[str, ...]:
        return self.names

    @property
    def bounded(self) -> bool:
        return all(side.bounded for side in self.sides)

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        pairs = zip(self.names, self.sides, strict=True)
        return ", ".join(f"{name} in {side}" for name, side in pairs)

    @classmethod
    def _record(cls) -> Field:
        def build(names: tuple[str, ...], sides: tuple[Interval, ...], points: Any) -> Box:
            need(len(set(names)) == len(names) == len(sides), "each side needs a name of its own")
            points = points or (None,) * len(names)
            need(len(points) == len(names), "points do not match the sides")
            own = (side if each is None else each for side, each in zip(sides, points, strict=True))
            return read_box(dict(zip(names, own, strict=True)))

        def points(box: Box) -> list[Points | Run | None] | None:
            return list(map(box.discrete.get, range(len(box)))) if box.discrete else None

        return record(
            build,
            names=listed(TEXT),
            sides=listed(Interval._record()),
            points=(optional(listed(optional(_DISCRETE))), points),
        )


Support = Interval | Points | Run
"""The domains of the one variable x."""

_DISCRETE = checked(stored(Domain), lambda side: isinstance(side, Points | Run), "points")

REAL_LINE = Interval(-np.inf, np.inf)


def read_support(support: Any, points: Any = None) -> Support:
    if points is None:
        return read_interval(support)
    if support is not None:
        raise InputError("Give either support (an interval) or points, not both.")
    return read_discrete(points)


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
            " For a discrete variable use ",
            Option("points"),
            ".",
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
            "A support by name is for two or more variables. For one, call it x and give ",
            Option("support", ("lower", "upper")),
            ".",
        )


def read_box(support: Mapping[Any, Any], points: Any = None) -> Box:
    """`points` names the discrete variables, which come first."""
    if not isinstance(points := {} if points is None else points, Mapping):
        raise InputError(
            "Beside a support by name, ", Option("points"), " is a mapping from names to values."
        )
    require_dimension(len(support) + len(points))
    sides = _read_sides([(points, read_discrete), (support, _read_side)])
    if all(isinstance(side, Points) for side in sides.values()):
        raise InputError("The support names no continuous variable. Leave it out.")
    for name, side in sides.items():
        if side.lower == side.upper:
            raise InputError(f"{name} has one value only. Write that in its place.")
    return Box(tuple(sides), tuple(sides.values()))


def read_named_points(points: Mapping[Any, Any]) -> dict[str, Support]:
    return _read_sides([(points, read_discrete)])


def _read_side(side: Any) -> Support:
    return side if isinstance(side, Points | Run) else read_interval(side)


def _read_sides(
    groups: list[tuple[Mapping[Any, Any], Callable[[Any], Support]]],
) -> dict[str, Support]:
    """Each variable's side, from mappings and the function that reads the values of each."""
    sides: dict[str, Support] = {}
    for given, read in groups:
        for key, side in given.items():
            name = key.name if getattr(key, "is_Symbol", False) else key
            if not is_name(name) or name in sides:
                raise InputError(
                    f"{name!r:.60} cannot name a variable. Use a word of ASCII letters, digits and"
                    " underscores, once only."
                )
            try:
                sides[name] = read(side)
            except InputError as error:
                raise InputError(f"For {name}: ", error) from None
    return sides


def is_dots(point: object) -> bool:
    return point is ... or (isinstance(point, str) and point == "...")


def read_discrete(points: Any) -> Points | Run:
    """Listed points, or consecutive integers written with dots, or SymPy's natural numbers."""
    if isinstance(points, Run):
        return points
    if type(points).__name__ in ("Naturals", "Naturals0"):
        return Run(mpq(int(points.inf)))
    if not isinstance(points, list | tuple) or not any(map(is_dots, points)):
        return read_points(points)
    dots = list(map(is_dots, points)).index(True)
    head = [read_number(point, "A point")[0] for point in points[:dots]]
    tail = [read_bound(point, "The last point") for point in points[dots + 1 :]] or [np.inf]
    consecutive = all(b - a == 1 for a, b in itertools.pairwise(head))
    whole = all(end == np.inf or end % 1 == 0 for end in head + tail)
    if not (head and len(tail) == 1 and consecutive and whole and tail[0] >= head[-1]):
        raise InputError(
            "Points with ... are consecutive integers, as in [0, 1, ...] or [1, 2, ..., 100]."
        )
    if abs(head[0]) > _LARGEST_FIRST:
        raise InputError(f"Points with ... must start within ±{_LARGEST_FIRST:.0e}. Shift them.")
    return Run(head[0]) if tail == [np.inf] else read_points(range(int(head[0]), int(tail[0]) + 1))


def shortest_decimal(value: float) -> Exact:
    return mpq(repr(float(value)))


def read_points(points: Any) -> Points:
    if isinstance(points, Points):
        return points
    points = as_entries(points)
    if isinstance(points, str | bytes | dict) or not np.iterable(points):
        raise InputError(f"points must be a sequence of numbers, not {points!r:.60}.")
    if not isinstance(points, range | np.ndarray):
        points = list(itertools.islice(points, MAX_POINTS + 1))
    if not 1 <= len(points[: MAX_POINTS + 1]) <= MAX_POINTS:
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
            " List it once, and give it more weight with ",
            Option("prior"),
            ".",
        )
    values.flags.writeable = False
    return Points(values, order, exact)
