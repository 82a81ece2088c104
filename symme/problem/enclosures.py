"""Interval arithmetic on formulas: bounds that hold at every point of a cell, in any dimension.

Cells come as two arrays, `lower` and `upper`, with a row for each variable and a column for each
cell. Where a function's argument leaves its domain, only the part within the domain counts.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy

from symme._core.numbers import EPSILON, Floats, Mask
from symme._core.threads import uses_sympy
from symme.problem.evaluation import Expressions, float_rows

_LARGEST = sys.float_info.max
_WIDENING = 4 * EPSILON
"""Each result is widened by this share, which covers its rounding and that of NumPy's functions."""

_GAMMA_MINIMUM = 1.4616321449683622
_SAMPLED_SHARES = np.linspace(0, 1, 9)[:, None]


class Enclosure(NamedTuple):
    """For each cell, a lower and an upper bound."""

    low: Floats
    high: Floats

    @property
    def width(self) -> Floats:
        return self.high - self.low

    @property
    def holds_zero(self) -> Mask:
        return (self.low <= 0) & (self.high >= 0)


def enclose(
    formula: sympy.Basic,
    symbols: Expressions,
    lower: Floats,
    upper: Floats,
    max_phase: Floats | float = math.inf,
) -> Enclosure:
    """Bounds on the formula over each cell. They are certain if `is_enclosable(formula)`.

    A sine or cosine whose argument varies by more than `max_phase` is taken as constant, for a
    search that must not follow it through endless periods.
    """
    with np.errstate(all="ignore"):
        low, high = _Evaluation(symbols, lower, upper, True, max_phase).of(formula)
    zeros = np.zeros(lower.shape[1])
    return Enclosure(low + zeros, high + zeros)


@functools.lru_cache(maxsize=512)
def is_enclosable(formula: sympy.Basic) -> bool:
    """Whether every function in it has a rule here. Others are bounded by sampling."""
    calls = formula.atoms(sympy.Function)
    return all(call.func in _RULES or call.func in _STRUCTURES for call in calls)


@functools.lru_cache(maxsize=2048)
@uses_sympy
def derivative(formula: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    """The derivative away from any jump."""
    slope = sympy.diff(formula, symbol)
    at_jumps = slope.atoms(sympy.DiracDelta) | {
        part
        for part in slope.atoms(sympy.Subs, sympy.Derivative)
        if part.has(sympy.floor, sympy.ceiling, sympy.sign)
    }
    return slope.xreplace(dict.fromkeys(at_jumps, sympy.S.Zero))


class _Evaluation:
    """The enclosures of a formula's parts on one set of cells."""

    def __init__(
        self,
        symbols: Expressions,
        lower: Floats,
        upper: Floats,
        tighten: bool,
        max_phase: Floats | float,
    ) -> None:
        self.symbols, self.lower, self.upper = symbols, lower, upper
        self.tighten, self.max_phase = tighten, max_phase
        self.known = dict(zip(symbols, map(Enclosure, lower, upper), strict=True))
        self.continuous = np.ones(lower.shape[1], dtype=bool)
        """The cells in which no part seen so far may jump."""

    def of(self, part: sympy.Basic) -> Enclosure:
        if part not in self.known:
            self.known[part] = self._evaluate(part)
        return self.known[part]

    def _evaluate(self, part: sympy.Basic) -> Enclosure:
        if (constant := _constant(part)) is not None:
            return constant
        if part.is_Relational:
            return self._stepped(_compare(part.rel_op, self.of(_difference(part))))
        if part.is_Piecewise:
            return self._piecewise(part)
        if part.is_Pow:
            return self._power(*part.args)
        if not all(
            isinstance(argument, sympy.Expr | sympy.logic.boolalg.Boolean) for argument in part.args
        ):
            return _EVERYTHING
        arguments = [self.of(argument) for argument in part.args]
        if part.is_Add:
            total = functools.reduce(_add, arguments)
            return self._by_mean_value(part, total) if self.tighten else total
        if part.func in _JOINS:
            return functools.reduce(_JOINS[part.func], arguments)
        if part.func in _RULES:
            found = _RULES[part.func](arguments[0])
            if part.func in (sympy.sin, sympy.cos):
                endless = arguments[0].width > self.max_phase
                return Enclosure(*np.where(endless, 0.5, found))
            self.continuous &= (found.low > -np.inf) | (found.high < np.inf)  # or there is a pole
            return self._stepped(found) if part.func in _STEPS else found
        return self._sampled(part)

    def _stepped(self, found: Enclosure) -> Enclosure:
        self.continuous &= found.low == found.high
        return found

    def _piecewise(self, part: sympy.Piecewise) -> Enclosure:
        low, high = np.inf, -np.inf
        undecided = np.ones(self.lower.shape[1], dtype=bool)
        for value, condition in part.args:
            holds, branch = self.of(condition), self.of(value)
            reached = undecided & (holds.high > 0)
            low = np.where(reached, np.minimum(low, branch.low), low)  # type: ignore[assignment]
            high = np.where(reached, np.maximum(high, branch.high), high)  # type: ignore[assignment]
            undecided = undecided & (holds.low < 1)
        return Enclosure(np.where(undecided, -np.inf, low), np.where(undecided, np.inf, high))

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Enclosure:
        values = self.of(base)
        if exponent.free_symbols:
            return _RULES[sympy.exp](_multiply(self.of(exponent), _RULES[sympy.log](values)))
        power = float(exponent)
        if not exponent.is_Integer:
            values = Enclosure(np.maximum(values.low, 0.0), np.maximum(values.high, 0.0))
        elif exponent.is_even:
            values = _magnitude(values)
        raised = _outward(values.low ** abs(power), values.high ** abs(power))
        if power > 0:
            return raised
        self.continuous &= ~((raised.low < 0) & (raised.high >= 0))
        return _reciprocal(raised)

    def _by_mean_value(self, part: sympy.Expr, plain: Enclosure) -> Enclosure:
        """Terms that share a variable may cancel, which only the sum's derivative can show."""
        if not _shares_a_variable(part):
            return plain
        slopes = [self._on(self.lower, self.upper).of(derivative(part, s)) for s in self.symbols]
        rising = np.array([np.broadcast_to(s.low >= 0, self.continuous.shape) for s in slopes])
        falling = np.array([np.broadcast_to(s.high <= 0, self.continuous.shape) for s in slopes])
        middle, bounds = self.lower / 2 + self.upper / 2, []
        # Along an axis on which the sum is monotonic, each extreme is at one end.
        for first, last in ((self.lower, self.upper), (self.upper, self.lower)):
            centre = np.where(rising, first, np.where(falling, last, middle))
            offsets = map(_outward, self.lower - centre, self.upper - centre)
            changes = map(_multiply, slopes, offsets)
            bounds.append(functools.reduce(_add, changes, self._on(centre, centre).of(part)))
        return Enclosure(
            np.where(self.continuous, np.fmax(plain.low, bounds[0].low), plain.low),
            np.where(self.continuous, np.fmin(plain.high, bounds[1].high), plain.high),
        )

    def _on(self, lower: Floats, upper: Floats) -> "_Evaluation":
        return _Evaluation(self.symbols, lower, upper, False, math.inf)

    def _sampled(self, part: sympy.Basic) -> Enclosure:
        """A special function with no rule: its range along the cell's diagonal, widened by half."""
        if not isinstance(part, sympy.Function):
            return _EVERYTHING
        points = self.lower[:, None] + (self.upper - self.lower)[:, None] * _SAMPLED_SHARES
        values = float_rows((part,), self.symbols, list(points))[0]
        low, high = values.min(axis=0), values.max(axis=0)
        margin = np.nan_to_num(np.minimum(high - low, 2 * abs(values).min(axis=0)) / 4)
        return _outward(low - margin, high + margin)


_EVERYTHING = Enclosure(np.array(-np.inf), np.array(np.inf))


@functools.lru_cache(maxsize=4096)
@uses_sympy
def _constant(part: sympy.Basic) -> Enclosure | None:
    if part.free_symbols:
        return None
    if isinstance(part, sympy.logic.boolalg.BooleanAtom):
        return Enclosure(np.array(float(bool(part))), np.array(float(bool(part))))
    if part == sympy.zoo:  # log(0)
        return _outward(np.array(-np.inf), np.array(-np.inf))
    try:
        value = np.array(float(part))
    except TypeError:
        return _EVERYTHING
    exact = part.is_Rational and np.isfinite(value) and sympy.Rational(float(value)) == part
    return Enclosure(value, value) if exact else _outward(value, value)


@functools.lru_cache(maxsize=4096)
def _difference(relation: sympy.Rel) -> sympy.Expr:
    return relation.lhs - relation.rhs


@functools.lru_cache(maxsize=4096)
def _shares_a_variable(total: sympy.Expr) -> bool:
    return sum(len(term.free_symbols) for term in total.args) > len(total.free_symbols)


def _outward(low: Floats, high: Floats) -> Enclosure:
    """Widened for rounding. A lower bound that overflowed is only the largest float."""
    low, high = np.minimum(low, _LARGEST), np.maximum(high, -_LARGEST)
    low, high = low - _WIDENING * abs(low), high + _WIDENING * abs(high)
    return Enclosure(np.fmax(low, -np.inf), np.fmin(high, np.inf))


def _add(a: Enclosure, b: Enclosure) -> Enclosure:
    return _outward(a.low + b.low, a.high + b.high)


def _multiply(a: Enclosure, b: Enclosure) -> Enclosure:
    # A product of 0 and an infinite bound is NaN, which the others then stand in for.
    first, second, third, last = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
    low = np.fmin(np.fmin(first, second), np.fmin(third, last))
    high = np.fmax(np.fmax(first, second), np.fmax(third, last))
    zero = np.isnan(low)
    return _outward(np.where(zero, 0.0, low), np.where(zero, 0.0, high))


def _reciprocal(a: Enclosure) -> Enclosure:
    straddles = (a.low < 0) & (a.high > 0)
    low = np.where(straddles | ((a.high == 0) & (a.low < 0)), -np.inf, 1 / (a.high + 0.0))
    return _outward(low, np.where(straddles | (a.low == 0), np.inf, 1 / a.low))


def _magnitude(a: Enclosure) -> Enclosure:
    return Enclosure(np.maximum(np.maximum(a.low, -a.high), 0.0), np.maximum(-a.low, a.high))


def _compare(operator: str, difference: Enclosure) -> Enclosure:
    """A condition is 0 or 1."""
    low, high = difference
    if operator in ("<", "<="):
        low, high, operator = -high, -low, operator.replace("<", ">")
    only_zero = (low == 0) & (high == 0)
    surely, maybe = {
        ">": (low > 0, high > 0),
        ">=": (low >= 0, high >= 0),
        "==": (only_zero, difference.holds_zero),
        "!=": (~difference.holds_zero, ~only_zero),
    }[operator]
    return Enclosure(surely * 1.0, maybe * 1.0)


Rule = Callable[[Enclosure], Enclosure]


def _monotonic(
    function: Callable[[Floats], Floats], first: float = -np.inf, last: float = np.inf
) -> Rule:
    """The rule for a function that only rises, or only falls, on its domain [first, last]."""

    def rule(a: Enclosure) -> Enclosure:
        ends = function(np.clip(a.low, first, last)), function(np.clip(a.high, first, last))
        return _outward(np.minimum(*ends), np.maximum(*ends))

    return rule


def _step(function: Callable[[Floats], Floats]) -> Rule:
    return lambda a: Enclosure(function(a.low), function(a.high))


def _special(name: str) -> Callable[[Floats], Floats]:
    def function(x: Floats) -> Floats:
        from scipy import special

        return getattr(special, name)(x)

    return function


def _passes(a: Enclosure, phase: float, period: float) -> Mask:
    """Whether the interval may hold phase + n·period for a whole n."""
    turns = _outward((a.low - phase) / period, (a.high - phase) / period)
    return ~(np.floor(turns.high + _WIDENING) < turns.low - _WIDENING)


def _wave(function: Callable[[Floats], Floats], crest: float) -> Rule:
    def rule(a: Enclosure) -> Enclosure:
        low, high = _monotonic(function)(a)
        return Enclosure(
            np.where(_passes(a, crest + math.pi, math.tau), -1.0, np.maximum(low, -1)),
            np.where(_passes(a, crest, math.tau), 1.0, np.minimum(high, 1)),
        )

    return rule


def _between_poles(function: Callable[[Floats], Floats], pole: float) -> Rule:
    def rule(a: Enclosure) -> Enclosure:
        (low, high), unbounded = _monotonic(function)(a), _passes(a, pole, math.pi)
        return Enclosure(np.where(unbounded, -np.inf, low), np.where(unbounded, np.inf, high))

    return rule


def _like_gamma(name: str, shift: float = 0.0) -> Rule:
    """The rule for Γ or its logarithm, which for positive arguments fall and then rise."""

    def rule(a: Enclosure) -> Enclosure:
        function, low, high = _special(name), a.low + shift, a.high + shift
        least = function(np.clip(_GAMMA_MINIMUM, low, high))
        greatest = np.maximum(function(low + 0.0), function(high))
        return _outward(np.where(low < 0, -np.inf, least), np.where(low < 0, np.inf, greatest))

    return rule


def _least(a: Enclosure, b: Enclosure) -> Enclosure:
    return Enclosure(np.minimum(a.low, b.low), np.minimum(a.high, b.high))


def _greatest(a: Enclosure, b: Enclosure) -> Enclosure:
    return Enclosure(np.maximum(a.low, b.low), np.maximum(a.high, b.high))


_JOINS = {
    sympy.Mul: _multiply,
    sympy.Min: _least,
    sympy.And: _least,
    sympy.Max: _greatest,
    sympy.Or: _greatest,
}
_STRUCTURES = {sympy.Piecewise, *_JOINS}
_STEPS: dict[type, Rule] = {
    sympy.sign: _step(np.sign),
    sympy.floor: _step(np.floor),
    sympy.ceiling: _step(np.ceil),
    sympy.Heaviside: _step(lambda x: np.heaviside(x, 0.5)),
}
_RULES: dict[type, Rule] = _STEPS | {
    sympy.Not: lambda a: Enclosure(1 - a.high, 1 - a.low),
    sympy.Abs: _magnitude,
    sympy.re: lambda a: a,
    sympy.exp: _monotonic(np.exp),
    sympy.log: _monotonic(np.log, 0),
    sympy.sin: _wave(np.sin, math.pi / 2),
    sympy.cos: _wave(np.cos, 0),
    sympy.tan: _between_poles(np.tan, math.pi / 2),
    sympy.cot: _between_poles(lambda x: 1 / np.tan(x), 0),
    sympy.asin: _monotonic(np.arcsin, -1, 1),
    sympy.acos: _monotonic(np.arccos, -1, 1),
    sympy.atan: _monotonic(np.arctan),
    sympy.sinh: _monotonic(np.sinh),
    sympy.cosh: lambda a: _monotonic(np.cosh)(_magnitude(a)),
    sympy.tanh: _monotonic(np.tanh),
    sympy.asinh: _monotonic(np.arcsinh),
    sympy.acosh: _monotonic(np.arccosh, 1),
    sympy.atanh: _monotonic(np.arctanh, -1, 1),
    sympy.erf: _monotonic(_special("erf")),
    sympy.erfc: _monotonic(_special("erfc")),
    sympy.gamma: _like_gamma("gamma"),
    sympy.factorial: _like_gamma("gamma", 1.0),
    sympy.loggamma: _like_gamma("gammaln"),
}
