"""The integral of exp(exponent), by splitting and substitution into the standard ones.

SymPy's `integrate` can search without end. Here each rule either applies or does not, and only a
few substitutions are chained, so the search ends by construction.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace

import sympy
from sympy import exp, log, oo

from symme.deriving import names
from symme.deriving.algebra import expanded, factors, fresh_name, raised, tidy
from symme.deriving.document import said
from symme.deriving.standard import RULES
from symme.deriving.terms import Evaluated, Span, collect, combined, line, sign_of
from symme.symbolic.notation import equal

_MAX_SUBSTITUTIONS = 4
MAX_PIECES = 12
"""A sum of more integrals is too long to read."""


def integrate(exponent: sympy.Expr, span: Span, depth: int = 0) -> Evaluated | None:
    """The integral of exp(exponent) over the span, or None."""
    if span.lower.is_nonnegative:
        positive = sympy.Symbol(span.x.name, positive=True)
        exponent, span = exponent.xreplace({span.x: positive}), replace(span, x=positive)
    exponent = sympy.expand_power_base(exponent).replace(log, lambda of: _logarithm(of, span))
    if _is_undefined(exponent):
        return None
    constant, terms = collect(exponent, span.x)
    for rule in RULES:
        if found := rule(terms, span):
            return found.scaled(constant)
    if depth < _MAX_SUBSTITUTIONS:
        for substitution in (_split, _fold, _logarithmic, _exponential, _root, _shift):
            if found := substitution(exponent, span, depth + 1):
                return found
    return None


def _is_undefined(exponent: sympy.Expr) -> bool:
    roots = (part for part in exponent.atoms(sympy.Pow) if not part.exp.is_integer)
    infinite = exponent.has(sympy.I, sympy.zoo, sympy.nan, oo, -oo)
    return infinite or any(root.base.is_negative for root in roots)


def _logarithm(argument: sympy.Expr, span: Span) -> sympy.Expr:
    """log of a product as a sum, if each factor keeps its sign on the span."""
    if not argument.has(span.x):
        return log(argument)
    total, constant = sympy.S.Zero, sympy.S.One
    for factor, count in factors(argument):
        if not factor.has(span.x):
            constant *= factor**count
            continue
        sign = sign_of(factor)
        if not sign and (found := line(factor, span.x)):
            sign = (sign_of(found[0]) or 0) * (span.side_of(found[1]) or 0)
        if not sign:
            return log(argument)
        total += count * sympy.expand_log(log(sign * factor))
        constant *= sign ** (count % 2)
    return total + sympy.expand_log(log(constant)) if constant.is_positive else log(argument)


def pieces(formula: sympy.Basic, span: Span) -> list[tuple[sympy.Basic, Span]] | None:
    """The formula between its kinks and jumps, where each is at the root of a linear function.

    Points whose order is not known are taken to lie inside the span, in the order of their names.
    """
    x = span.x
    extremes = (sympy.Max, sympy.Min)
    formula = formula.replace(lambda p: isinstance(p, extremes) and p.has(x), _in_absolute_values)
    switches = {}
    for part in formula.atoms(sympy.Abs, sympy.sign, sympy.Rel):
        if found := line(part.lhs - part.rhs if part.is_Relational else part.args[0], x):
            if not sign_of(found[0]):
                return None
            switches[part] = found
    inside = sympy.ordered({root for _, root in switches.values() if not span.side_of(root)})
    points = sorted(inside, key=functools.cmp_to_key(_compared))
    if len(points) >= MAX_PIECES:
        return None
    result = []
    for index, ends in enumerate(itertools.pairwise([span.lower, *points, span.upper])):
        resolved = {}
        for part, (slope, root) in switches.items():
            side = span.side_of(root) or (1 if root in points[:index] else -1)
            sign = sympy.sign(slope) * side
            if part.is_Relational:
                resolved[part] = part.func(sign, 0)
            else:
                resolved[part] = sign * part.args[0] if part.func is sympy.Abs else sign
        result.append((formula.xreplace(resolved), Span(x, *ends)))
    return result


def _compared(a: sympy.Expr, b: sympy.Expr) -> int:
    return sign_of(a - b) or 0


def _in_absolute_values(extreme: sympy.Expr) -> sympy.Expr:
    sign = 1 if extreme.func is sympy.Max else -1
    return functools.reduce(lambda a, b: (a + b + sign * abs(a - b)) / 2, extreme.args)


def _split(exponent: sympy.Expr, span: Span, depth: int) -> Evaluated | None:
    parts = pieces(exponent, span)
    if not parts or parts == [(exponent, span)]:
        return None
    return _added(parts, depth)


def _fold(exponent: sympy.Expr, span: Span, depth: int) -> Evaluated | None:
    """Split at the point about which the exponent has powers."""
    centre = _centre(exponent, span.x)
    if centre is None:
        return None
    if not all(gap.is_extended_positive for gap in (centre - span.lower, span.upper - centre)):
        return None
    sides = (replace(span, upper=centre), replace(span, lower=centre))
    return _added([(exponent, side) for side in sides], depth)


def _centre(exponent: sympy.Expr, x: sympy.Symbol) -> sympy.Expr | None:
    lines = (line(power.base, x) for power in exponent.atoms(sympy.Pow))
    roots = {found[1] for found in lines if found}
    return roots.pop() if len(roots) == 1 else None


def _added(parts: list[tuple[sympy.Expr, Span]], depth: int) -> Evaluated | None:
    results = []
    for exponent, span in parts:
        if not (found := integrate(exponent, span, depth)):
            return None
        results.append(found)
    if len(results) == 1:
        return results[0]
    points = [span.lower for _, span in parts[1:]]
    widths = [span.upper - span.lower for _, span in parts if len(span.finite_ends) == 2]
    first, last = results[0], results[-1]
    if len(results) == 2 and (first.value, first.positive) == (last.value, last.positive):
        opening = said("The two sides of {} contribute equally.", equal(parts[0][1].x, *points))
        found = combined([last], 2 * last.value, names.FOLDED.get(last.family), opening)
    else:
        opening = said(f"Split the range at {', '.join(['{}'] * len(points))}.", *points)
        family = names.of_pieces([result.family for result in results])
        found = combined(results, sympy.Add(*(r.value for r in results)), family, opening)
    return replace(found, positive=(*found.positive, *widths))


def _changed(
    exponent: sympy.Expr,
    x: sympy.Symbol,
    old: sympy.Expr,
    new: Span,
    depth: int,
    renamed: Mapping[str | None, str] | None,
) -> Evaluated | None:
    """Integrate over the new variable, where x = old."""
    changed = exponent.xreplace({x: old}).replace(exp, _as_powers)
    found = integrate(changed + log(abs(old.diff(new.x))), new, depth)
    if not found:
        return None
    family = found.family if renamed is None else renamed.get(found.family)
    return combined([found], found.value, family, said("Put {}.", equal(x, old)))


def _as_powers(argument: sympy.Expr) -> sympy.Expr:
    """exp, with exp(c·log u) written as u**c."""
    product = sympy.S.One
    for term in sympy.Add.make_args(expanded(argument)):
        power, rest = term.as_independent(log, as_Add=False)
        product *= raised(rest.args[0], power) if rest.func is log else exp(term)
    return product


def _variable(exponent: sympy.Expr, span: Span, **facts: bool) -> sympy.Symbol:
    taken = sympy.Tuple(exponent, span.x, span.lower, span.upper).free_symbols
    return sympy.Symbol(fresh_name("uvws", taken), **facts)


def _logarithmic(exponent: sympy.Expr, span: Span, depth: int) -> Evaluated | None:
    """x = exp(u), if x appears only as log x."""
    u = _variable(exponent, span, real=True)
    if not span.x.is_positive or exponent.xreplace({log(span.x): u}).has(span.x):
        return None
    new = Span(u, -oo if span.lower == 0 else log(span.lower), log(span.upper))
    return _changed(exponent, span.x, exp(u), new, depth, names.LOGARITHMIC)


def _exponential(exponent: sympy.Expr, span: Span, depth: int) -> Evaluated | None:
    """u is the exponential of a linear function."""
    exponent = exponent.rewrite([sympy.cosh, sympy.sinh, sympy.tanh], exp)
    lines = (line(part.args[0], span.x) for part in sympy.ordered(exponent.atoms(exp)))
    slope, root = next(filter(None, lines), (sympy.S.Zero, None))
    if not (side := sign_of(slope)):
        return None
    u = _variable(exponent, span, positive=True)
    ends = [
        exp(side * end) if end.is_infinite else exp(slope * (end - root))
        for end in (span.lower, span.upper)
    ]
    renamed = names.EXPONENTIAL if side > 0 else names.DECAYING
    return _changed(exponent, span.x, root + log(u) / slope, Span(u, *ends[::side]), depth, renamed)


def _root(exponent: sympy.Expr, span: Span, depth: int) -> Evaluated | None:
    """u = x**p, for the one power of x that appears inside logarithms."""
    inside = (power for part in exponent.atoms(log) for power in part.atoms(sympy.Pow))
    powers = {power.exp for power in inside if power.base == span.x}
    if not span.x.is_positive or len(powers) != 1 or not (power := powers.pop()).is_positive:
        return None
    u = _variable(exponent, span, positive=True)
    ends = (end if end in (0, oo) else raised(end, power) for end in (span.lower, span.upper))
    found = _changed(exponent, span.x, u ** (1 / power), Span(u, *ends), depth, names.ROOT)
    if found and found.family and (power, *found.shapes[:1]) == (2, sympy.S.Half):
        return replace(found, family="half-t")
    return found


def _shift(exponent: sympy.Expr, span: Span, depth: int) -> Evaluated | None:
    """u is the distance from the centre of the powers, or else from an end."""
    origin = _centre(exponent, span.x)
    if origin is None or not span.side_of(origin):
        origin = next(iter(span.finite_ends), None)
    if origin is None or not (side := span.side_of(origin)) or (origin, side) == (0, 1):
        return None
    u = _variable(exponent, span, positive=True)
    ends = [
        oo if end.is_infinite else tidy(side * (end - origin)) for end in (span.lower, span.upper)
    ]
    return _changed(exponent, span.x, origin + side * u, Span(u, *ends[::side]), depth, None)
