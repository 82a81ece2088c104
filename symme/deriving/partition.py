"""The partition function of a statement: each variable is integrated or summed in turn."""

from collections.abc import Iterable

import sympy

from symme.deriving.algebra import TooLarge, is_long, split_logarithm
from symme.deriving.document import said
from symme.deriving.integrals import integrate
from symme.deriving.statement import Axis, Statement
from symme.deriving.sums import MAX_WRITTEN_POINT, summed
from symme.deriving.terms import DIVERGENT, Evaluated, Span, collect, combined
from symme.symbolic.notation import Indicator

MAX_WRITTEN_OUT = 12
"""A sum of up to this many terms is its own closed form."""
_BOUNDED = (sympy.sin, sympy.cos, sympy.tanh, sympy.atan, sympy.erf, sympy.sign, Indicator)


def evaluate(
    statement: Statement, assumed: Iterable[sympy.Symbol] = ()
) -> tuple[Statement, Evaluated] | None:
    """Z, and the statement in which each parameter that had to be assumed positive is so.

    Every parameter of the returned statement is real, and has its old name.
    """
    implied = {
        axis.upper
        for axis in statement.axes
        if (axis.lower.is_nonnegative or axis.lower == -axis.upper)
        and not axis.listed
        and axis.upper in statement.parameters
    } | set(assumed)

    def assuming(positive: set[sympy.Symbol]) -> tuple[Statement, Evaluated] | None:
        twins = {
            free: sympy.Symbol(free.name, **{"positive" if free in positive else "real": True})
            for free in statement.parameters
            if not free.is_positive and (free in positive or not free.is_real)
        }
        narrowed = statement.replaced(twins)
        found = partition(narrowed)
        return (narrowed, found) if found else None

    if found := assuming(implied):
        return found
    doubtful = [free for free in statement.shaping if free.is_positive is None]
    positive = implied | set(doubtful)
    if positive == implied or not (found := assuming(positive)):
        return None
    for free in doubtful:
        if positive - {free} > implied and (fewer := assuming(positive - {free})):
            found, positive = fewer, positive - {free}
    return found


def partition(statement: Statement, tilt: sympy.Expr = sympy.S.Zero) -> Evaluated | None:
    """The total of the kernel times exp(tilt), or None if no rule gives it."""
    jaynes, axes = statement.jaynes, statement.axes
    if _plainly_diverges(statement) and tilt == 0:
        return DIVERGENT
    if is_long(sympy.Tuple(*jaynes.functions, jaynes.prior)):
        return None
    if terms := written_out(jaynes.kernel * sympy.exp(tilt), axes[0], MAX_WRITTEN_OUT):
        method = (said("The sum is written out."),)
        return Evaluated(sympy.Add(*terms), _finite_family(statement, len(terms)), method)
    if axes[0].listed:
        return None
    exponent = statement.exponent + tilt
    value, parts = sympy.S.One, []
    for index, axis in reversed(list(enumerate(axes))):
        outer = [other.variable for other in axes[:index]]
        span = Span(axis.variable, axis.lower, axis.upper)
        found = summed(exponent, span) if axis.discrete else integrate(exponent, span)
        if found is None or sympy.Tuple(*found.positive, *found.removable).has(*outer):
            return None
        factor, rest = found.value, sympy.S.One
        if outer:
            factor, rest = found.value.as_independent(*outer, as_Add=False)
        value, exponent = value * factor, split_logarithm(rest)
        parts.append(found)
    if len(parts) == 1:
        return parts[0]
    order = said(
        f"Integrate over {', then '.join(['{}'] * len(axes))}.", *statement.variables[::-1]
    )
    return combined(parts, value, _joint_family(statement, parts), order)


def written_out(term: sympy.Expr, axis: Axis, most: int) -> list[sympy.Expr]:
    """The term at each point. Nothing if there are over `most`, or if one is not finite."""
    count = sympy.S(len(axis.listed)) if axis.listed else axis.upper - axis.lower + 1
    if not axis.discrete or not count.is_Integer or count > most:
        return []
    if any(end.is_number and abs(end) > MAX_WRITTEN_POINT for end in (axis.lower, axis.upper)):
        return []
    if axis.listed:
        terms = [axis.at(term, index + 1) for index in range(count)]
    else:
        terms = [term.xreplace({axis.variable: axis.lower + index}) for index in range(count)]
    return [] if sympy.Tuple(*terms).has(sympy.zoo, sympy.nan, sympy.I) else terms


def is_bounded(function: sympy.Expr) -> bool:
    """Whether it is a polynomial in functions that are bounded everywhere."""
    if function.is_Add or function.is_Mul:
        return all(map(is_bounded, function.args))
    if function.is_Pow and function.exp.is_positive:
        return is_bounded(function.base)
    return isinstance(function, _BOUNDED) or function.is_number


def is_simplex(statement: Statement) -> bool:
    """Whether the constraints are the logarithms of all the shares of a simplex."""
    variables = statement.variables
    ends = [(0, 1 - sympy.Add(*variables[:index])) for index in range(len(variables))]
    shares = {*map(sympy.log, variables), sympy.log(1 - sympy.Add(*variables))}
    whole = [(axis.lower, axis.upper) for axis in statement.axes] == ends
    return whole and set(statement.jaynes.functions) == shares and not statement.axes[0].discrete


def odd_leading_coefficient(statement: Statement) -> sympy.Expr | None:
    """That of a polynomial exponent of odd degree on the whole line, up to its sign."""
    axis, exponent = statement.axes[-1], statement.exponent
    if not (axis.lower.is_infinite and axis.upper.is_infinite and len(statement.axes) == 1):
        return None
    try:
        terms = collect(-exponent, axis.variable)[1]
    except TooLarge:
        return None
    if not terms or not all(term.as_base_exp()[0] == axis.variable for term in terms):
        return None
    degrees = {term.as_base_exp()[1]: coefficient for term, coefficient in terms.items()}
    whole = all(degree.is_Integer and degree > 0 for degree in degrees)
    return degrees[max(degrees)] if whole and max(degrees) % 2 else None


def _plainly_diverges(statement: Statement) -> bool:
    """With no prior, on an unbounded range: bounded functions, or odd ones on the whole line."""
    jaynes, axis = statement.jaynes, statement.axes[-1]
    endless = [end for end in (axis.lower, axis.upper) if end.is_infinite]
    if jaynes.prior != 1 or not endless:
        return False
    mirror = {axis.variable: -axis.variable}
    odd = all(function.xreplace(mirror) == -function for function in jaynes.functions)
    return (odd and len(endless) == 2) or all(map(is_bounded, jaynes.functions))


def _finite_family(statement: Statement, count: int) -> str | None:
    jaynes, (axis,) = statement.jaynes, statement.axes
    if not jaynes.functions:
        return "uniform" if jaynes.prior == 1 else None
    if count == 2 and not axis.listed and axis.lower == 0:
        return "Bernoulli"
    if not axis.listed and jaynes.functions == (axis.variable,):
        series = summed(statement.exponent, Span(axis.variable, axis.lower, axis.upper))
        return series.family if series else None
    return "Boltzmann" if len(jaynes.functions) == 1 and jaynes.prior == 1 else None


def _joint_family(statement: Statement, parts: list[Evaluated]) -> str | None:
    if is_simplex(statement) and statement.jaynes.prior == 1:
        return "Dirichlet"
    if not statement.jaynes.functions and statement.jaynes.prior == 1:
        return "multivariate uniform"
    return "multivariate normal" if {part.family for part in parts} == {"normal"} else None
