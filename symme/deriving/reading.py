"""Reading the arguments of `derive`, in which any number may be a symbol."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import sympy

from symme._core.numbers import rational
from symme.deriving.statement import (
    MAX_LISTED,
    MAX_VARIABLES,
    WEIGHT,
    Axis,
    Expressions,
    Statement,
    statement_of,
)
from symme.errors import InputError
from symme.problem.arguments import UNCERTAIN, is_sequence, read_bound
from symme.problem.domains import Points, read_support
from symme.problem.formulas import as_formula, symbol
from symme.problem.limits import MAX_ORDER
from symme.problem.moments import Moments
from symme.problem.priors import read_prior
from symme.problem.targets import is_interval
from symme.symbolic.jaynes import multiplier_symbols
from symme.symbolic.notation import NAME, Indicator

_MAX_ANGLE = 100
"""A smaller float that equals a multiple of π/2 was surely written as one, such as 2*math.pi."""
_NOT_FINITE = ("inf", "infinity", "oo", "∞", "nan")
_TRIAL_SHARES = (0, sympy.Rational(1, 2), 1)
"""Where in its range an earlier variable is put, to see that a later range is not reversed."""
_FAR = 10**9
"""Stands for an infinite end in that trial."""


def read_statement(constraints: Any, support: Any, points: Any, prior: Any) -> Statement:
    reader = _Reader()
    if points is not None and support is not None:
        raise InputError("Give either support (an interval) or points, not both.")
    weighted = prior is not None and is_sequence(prior)
    if points is not None:
        axes = [reader.points(points, prior if weighted else None)]
    else:
        sides = support if isinstance(support, Mapping) else {"x": support}
        if not 1 <= len(sides) <= MAX_VARIABLES:
            raise InputError(f"A derivation takes from 1 to {MAX_VARIABLES} variables.")
        axes = [reader.interval(name, ends) for name, ends in sides.items()]
    variables = [axis.variable for axis in axes]
    functions, values = reader.constraints(constraints, variables)
    if axes[0].weights:
        weight = WEIGHT(variables[0])
    elif prior is None or isinstance(prior, str | sympy.Expr):
        weight = reader.formula("1" if prior is None else prior)
    else:
        raise InputError(
            "A derivation needs the prior as a formula, such as 'exp(-x**2/2)', or as a weight for"
            " each of the listed points."
        )
    if weight.is_nonpositive:
        raise InputError(f"The prior {weight} is nowhere positive.")
    for fixed in (*values, *axes[0].listed):
        if fixed.has(*variables):
            raise InputError(f"A value or a point must not depend on a variable, as {fixed} does.")
    for index, axis in enumerate(axes):
        _check_ends(axis, axes[:index], variables[index:])
    reader.reserve([*(m.name for m in multiplier_symbols(len(functions))), "f", "Z"])
    return statement_of(functions, values, tuple(axes), weight)


def read_about(statement: Statement, about: Any) -> dict[sympy.Symbol, sympy.Expr]:
    """The point about which a series is taken, for symbols that appear only in the values."""
    free = {s.name: s for s in statement.parameters if s not in statement.shaping}
    if not isinstance(about, Mapping) or not about:
        raise InputError(f"about maps symbols to values, as in {{'m': 0}}; not {about!r:.60}.")
    reader, point = _Reader(), {}
    reader.symbols = {s.name: s for s in (*statement.parameters, *statement.variables)}
    for name, value in about.items():
        if str(name) not in free:
            raise InputError(
                f"A series is in symbols that appear only in the values, and {name!s:.40} is not"
                f" one. This problem has {', '.join(free) or 'none'}."
            )
        point[free[str(name)]] = reader.number(value, f"The value of {name}")
    if sympy.Tuple(*point.values()).has(*point, *statement.variables):
        raise InputError("The values in about must not depend on its symbols or on a variable.")
    return point


def _check_ends(axis: Axis, earlier: list[Axis], others: list[sympy.Symbol]) -> None:
    for end in (axis.lower, axis.upper):
        if end.has(*others):
            raise InputError(
                f"The end {end} of {axis.variable} must not depend on that variable or a later one."
            )
    widths = {axis.upper - axis.lower}
    for outer in reversed(earlier):
        lower = outer.upper - _FAR if outer.lower.is_infinite else outer.lower
        upper = outer.lower + _FAR if outer.upper.is_infinite else outer.upper
        if outer.lower.is_infinite and outer.upper.is_infinite:
            lower, upper = -_FAR, _FAR
        places = [lower + share * (upper - lower) for share in _TRIAL_SHARES]
        widths = {w.xreplace({outer.variable: sympy.N(place)}) for w in widths for place in places}
    if any(width.is_number and sympy.N(width, chop=True).is_negative for width in widths):
        raise InputError(
            f"The ends ({axis.lower}, {axis.upper}) of {axis.variable} are reversed for some values"
            " of the earlier variables. Narrow the ranges of those."
        )


class _Reader:
    """Reads the arguments, and gives each name one symbol.

    A symbol that the user passed is kept, so that their `subs` finds it.
    """

    def __init__(self) -> None:
        self.symbols: dict[str, sympy.Symbol] = {}

    def formula(self, given: Any) -> sympy.Expr:
        read = as_formula(given, None)
        own = {free.name: free for free in getattr(given, "free_symbols", ())}
        for free in read.free_symbols:
            if not NAME.fullmatch(free.name):
                raise InputError(
                    f"The name {free.name!r:.40} cannot be typeset. Use ASCII letters and digits,"
                    " with _ before a subscript, as in sigma_1."
                )
            # The variable is read before any formula, and stays real.
            self.symbols.setdefault(free.name, own.get(free.name, free))
        read = read.xreplace({free: self.symbols[free.name] for free in read.free_symbols})
        return read.replace(_is_indicator, lambda part: Indicator(part.args[0].cond))

    def number(self, given: Any, what: str, infinite: bool = False) -> sympy.Expr:
        if isinstance(given, str) and UNCERTAIN.fullmatch(given):
            raise _uncertain(what)
        if isinstance(given, sympy.Expr) and not given.is_Number:
            return self.formula(given)
        if isinstance(given, str) and given.strip().lower().lstrip("+-") not in _NOT_FINITE:
            return self.formula(given)
        value = read_bound(given, what)
        if isinstance(value, float):
            if not infinite:
                raise InputError(f"{what} is {value}; it must be finite.")
            return sympy.oo if value > 0 else -sympy.oo
        if not isinstance(given, float):
            return rational(value)
        halves = round(2 * (given / math.pi)) if abs(given) < _MAX_ANGLE else 0
        if halves and given == halves * math.pi / 2:
            return halves * sympy.pi / 2
        return sympy.Rational(repr(float(given)))

    def interval(self, name: object, ends: Any) -> Axis:
        variable = self.formula(str(name))
        if not variable.is_Symbol:
            raise InputError(f"{name!r:.40} cannot name a variable. Use a name such as x or y.")
        ends = (-math.inf, math.inf) if ends is None else ends
        if not is_sequence(ends) or len(ends) != 2:
            raise InputError(f"The support must be a pair (lower, upper), not {ends!r:.60}.")
        lower, upper = (self.number(end, "An end of the support", infinite=True) for end in ends)
        if lower == upper or (upper - lower).is_extended_negative:
            raise InputError(f"The support ({lower}, {upper}) is empty. Give the lower end first.")
        return Axis(variable, lower, upper)

    def points(self, points: Any, weights: Any) -> Axis:
        x = self.formula("x")
        if points is sympy.S.Naturals or points is sympy.S.Naturals0:
            points = [points.inf, ...]
        elif isinstance(points, range) and points.step == 1 and points and weights is None:
            points = [points.start, ..., points.stop - 1]
        if isinstance(points, list | tuple) and any(map(_is_dots, points)):
            return self._integers(x, points)
        if not isinstance(points, str | Mapping) and hasattr(points, "__iter__"):
            points = list(itertools.islice(points, MAX_LISTED + 1))
            if len(points) > MAX_LISTED:
                raise InputError(
                    f"A derivation lists at most {MAX_LISTED} points. Write consecutive integers as"
                    " [1, 2, ..., n], or [0, 1, ...] if they have no end."
                )
        if isinstance(points, list) and any(map(_is_symbolic, points)):
            return self._levels(x, points, weights)
        support = read_support(None, points)
        assert isinstance(support, Points)
        listed = tuple(self.number(points[index], "A point") for index in support.order)
        prior = read_prior(weights, support)[0]
        if (
            prior is None
            and listed[0].is_Integer
            and all(b - a == 1 for a, b in itertools.pairwise(listed))
        ):
            return Axis(x, listed[0], listed[-1], True)
        stated = []
        if prior is not None:
            stated = [self.number(weights[index], "A weight") for index in support.order]
        total = sum(stated) or 1  # as `solve` scales them, so that λ0 is the same
        return Axis(x, listed[0], listed[-1], True, listed, tuple(w / total for w in stated))

    def _levels(self, x: sympy.Symbol, points: list[Any], weights: Any) -> Axis:
        """Points of which some are symbols, in the order given."""
        listed = tuple(self.number(point, "A point") for point in points)
        if len(set(listed)) < len(listed):
            raise InputError("A point is listed twice. List it once, with a weight of 2 as prior.")
        stated = [] if weights is None else [self.number(weight, "A weight") for weight in weights]
        if weights is not None and (
            len(stated) != len(listed) or not all(w.is_number and w > 0 for w in stated)
        ):
            raise InputError(f"The prior needs a positive number for each of {len(listed)} points.")
        return Axis(x, listed[0], listed[-1], True, listed, tuple(w / sum(stated) for w in stated))

    def _integers(self, x: sympy.Symbol, points: Any) -> Axis:
        dots = [_is_dots(point) for point in points].index(True)
        head = [self.number(point, "A point") for point in points[:dots]]
        tail = [self.number(point, "The last point", infinite=True) for point in points[dots + 1 :]]
        if (
            not head
            or len(tail) > 1
            or any(b - a != 1 for a, b in itertools.pairwise(head))
            or any(end.is_Number and end != sympy.oo and not end.is_Integer for end in head + tail)
            or (tail and (tail[0] - head[-1]).is_extended_negative)
        ):
            raise InputError(
                "Points with ... are consecutive integers, as in [0, 1, ...] or [1, 2, ..., 'n']."
            )
        return Axis(x, head[0], tail[0] if tail else sympy.oo, True)

    def constraints(
        self, given: Any, variables: list[sympy.Symbol]
    ) -> tuple[Expressions, Expressions]:
        if isinstance(given, Moments):
            given = list(given.table[:, 0])
        if not isinstance(given, Mapping) and not is_sequence(given):
            raise InputError(
                "Constraints are a list of formulas such as ['x', 'log(x)'], a mapping such as"
                f" {{'x': 'mu'}}, or the moments [1, m1, m2, …]; not {given!r:.60}."
            )
        if len(given) > MAX_ORDER + 1:
            raise InputError(f"A derivation takes at most {MAX_ORDER} constraints.")
        if any(map(is_interval, given.values() if isinstance(given, Mapping) else given)):
            raise _uncertain("A value")
        if isinstance(given, Mapping):
            functions = [
                self.formula(f"{variables[0]}**{key}" if isinstance(key, int) else key)
                for key in given
            ]
            values = [self.number(v, f"The value of {key!s:.60}") for key, v in given.items()]
        else:
            functions = [self.number(entry, "A constraint") for entry in given]
            if functions[:1] == [1] and not any(entry.has(*variables) for entry in functions):
                functions, values = [variables[0] ** r for r in range(len(functions))], functions
            else:
                functions = [function for function in functions if function != 1]
                names = [f"a_{r + 1}" for r in range(len(functions))]
                self.reserve(names)
                values = list(map(symbol, names))
        if 1 in functions:
            mass = values.pop(functions.index(1))
            if mass.is_nonpositive:
                raise InputError(f'The mass "1" must be positive, not {mass}.')
            functions.remove(1)
            values = [value / mass for value in values]
        for function in functions:
            if not function.has(*variables):
                raise InputError(
                    f"The constraint {function} does not depend on"
                    f" {' or '.join(map(str, variables))}. Name other variables in the support, as"
                    " in {'t': (0, 1)}; a sequence of moments starts with 1."
                )
        return tuple(functions), tuple(values)

    def reserve(self, names: list[str]) -> None:
        if taken := sorted(set(names) & set(self.symbols)):
            raise InputError(f"The derivation itself uses the name {taken[0]}. Choose another.")


def _uncertain(what: str) -> InputError:
    return InputError(
        f"{what} is an interval or has an error, but a derivation takes plain values. Put a symbol"
        " such as mu in its place: the density has the same form, and solve finds where the mean"
        " settles. derivations/uncertain.md derives the dual for uncertain values."
    )


def _is_symbolic(point: object) -> bool:
    if isinstance(point, str):
        named = point.strip().lower().lstrip("+-") not in _NOT_FINITE
        return named and bool(as_formula(point, None).free_symbols)
    return isinstance(point, sympy.Expr) and bool(point.free_symbols)


def _is_dots(point: object) -> bool:
    return point is ... or (isinstance(point, str) and point == "...")


def _is_indicator(part: sympy.Basic) -> bool:
    return part.is_Piecewise and [case.expr for case in part.args] == [1, 0]
