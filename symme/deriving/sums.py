"""The sum of exp(exponent) over a run of integers: hypergeometric and Dirichlet series."""

from collections import Counter

import sympy
from sympy import exp, log, oo

from symme.deriving.algebra import exponential, substituted, tidy
from symme.deriving.document import said
from symme.deriving.terms import DIVERGENT, Evaluated, Span, Terms, collect, line

_MAX_FACTORS = 4
"""The highest power of a factorial that is written out as a series' parameters."""
MAX_WRITTEN_POINT = 1000
"""At larger points, a term such as a factorial is too long to write out."""


def summed(exponent: sympy.Expr, span: Span) -> Evaluated | None:
    """The sum of exp(exponent) over the integers of the span, or None."""
    constant, terms = collect(exponent, span.x)
    slope = terms.pop(span.x, sympy.S.Zero)
    for rule in (_geometric, _dirichlet, _hypergeometric):
        if found := rule(slope, terms, span):
            return found.scaled(constant)
    return None


def _geometric(slope: sympy.Expr, terms: Terms, span: Span) -> Evaluated | None:
    if terms:
        return None
    count = span.upper - span.lower + 1
    if slope == 0:
        equal_terms = Evaluated(count, "uniform", (said("The terms are equal."),))
        return DIVERGENT if span.upper == oo else equal_terms
    method = (said("This is a geometric series."),)
    first = exponential(slope * span.lower) / (1 - exp(slope))
    if span.upper == oo:
        return Evaluated(first, "geometric", method, (-slope,))
    value = first * (1 - exponential(slope * count))
    return Evaluated(value, "truncated geometric", method, removable=(slope,))


def _dirichlet(slope: sympy.Expr, terms: Terms, span: Span) -> Evaluated | None:
    """(x + c)**-s·exp(slope·x)"""
    if len(terms) != 1:
        return None
    ((function, power),) = terms.items()
    found = line(function.args[0], span.x) if function.func is log else None
    if not found or found[0] != 1 or not (start := span.lower - found[1]).is_positive:
        return None
    if power.is_number and abs(power) > _MAX_FACTORS:
        return None
    s = -power
    if slope == 0:
        value = sympy.zeta(s) if start == 1 else sympy.zeta(s, start)
        method = (said("This is the series of the zeta function."),)
        if span.upper == oo:
            family = "zeta" if start == 1 else "Hurwitz zeta"
            diverges = (s - 1).is_nonpositive
            return DIVERGENT if diverges else Evaluated(value, family, method, (s - 1,))
        if s.is_number:
            return None
        value -= sympy.zeta(s, span.upper - found[1] + 1)
        return Evaluated(value, "Zipf", method, removable=(s - 1,))
    if start != 1 or span.upper != oo or (s.is_Integer and s < 0):
        return None
    scale = exponential(slope * found[1])
    if s == 1:
        method = (said("This is the series of the logarithm."),)
        return Evaluated(-scale * log(1 - exp(slope)), "log-series", method, (-slope,))
    method = (said("This is the series of the polylogarithm."),)
    value = scale * sympy.polylog(s, exp(slope), evaluate=False)
    return Evaluated(value, "polylogarithmic", method, (-slope,), edges=(-slope,))


def _gammas(function: sympy.Expr) -> list[tuple[sympy.Expr, int]]:
    """A logarithm as Σ sign·log Γ(argument)."""
    if function.func is sympy.loggamma:
        return [(function.args[0], 1)]
    if function.func is not log:
        return []
    (inner,) = function.args
    if inner.func is sympy.binomial:
        n, k = inner.args
        return [(n + 1, 1), (k + 1, -1), (n - k + 1, -1)]
    if inner.func in (sympy.factorial, sympy.gamma):
        return [(inner.args[0] + int(inner.func is sympy.factorial), 1)]
    return [(inner + 1, 1), (inner, -1)]


def _ratio(terms: Terms, span: Span) -> tuple[int, Counter[sympy.Expr]] | None:
    """The ratio of term k + 1 to term k, as sign·Π (k + a)**count / (k + 1)."""
    sign, counts = 1, Counter({sympy.S.One: 1})
    for function, power in terms.items():
        gammas = _gammas(function)
        if not gammas or not power.is_Integer or abs(power) > _MAX_FACTORS:
            return None
        for argument, count in gammas:
            slope = argument.diff(span.x)
            start = tidy(argument.xreplace({span.x: span.lower}))
            if slope == 1:
                counts[start] += count * int(power)
            elif slope == -1:
                counts[tidy(1 - start)] -= count * int(power)
                sign *= (-1) ** (int(power) % 2)
            elif slope != 0:
                return None
    return sign, counts


def _hypergeometric(slope: sympy.Expr, terms: Terms, span: Span) -> Evaluated | None:
    """Terms whose ratio is a rational function of the index."""
    if span.lower.is_number and abs(span.lower) > MAX_WRITTEN_POINT:
        return None
    if not (ratio := _ratio(terms, span)):
        return None
    sign, counts = ratio
    above, below = (list(sympy.ordered(side.elements())) for side in (+counts, -counts))
    last = span.lower - span.upper
    stops = [a for a in above + below if a == last or (span.upper != oo and a.is_nonpositive)]
    if (span.upper != oo and last not in above) or sign != (-1) ** len(stops):
        return None
    # Every term must be positive, so no factor may change its sign within the run.
    needs = [1 + last - a if a in stops else a for a in above + below]
    exponent = sympy.Add(*(power * function for function, power in terms.items()))
    first = exponential(substituted(exponent, {span.x: span.lower}) + slope * span.lower)
    if any(need.is_nonpositive for need in needs) or first.has(sympy.nan, sympy.zoo) or first == 0:
        return None
    excess = len(above) - len(below) - 1
    if span.upper == oo and excess > 0:
        return DIVERGENT
    value, family, name = _series(above, below, sign * exp(slope), bool(stops))
    radius = (-slope,) if span.upper == oo and excess == 0 else ()
    edges = () if (sum(above) - sum(below, sympy.S.Zero)).is_nonnegative else radius
    method = (said(f"This is {name} series."),)
    return Evaluated(first * value, family, method, (*radius, *needs), edges=edges)


def _series(
    above: list[sympy.Expr], below: list[sympy.Expr], z: sympy.Expr, finite: bool
) -> tuple[sympy.Expr, str | None, str]:
    """pFq(above; below; z), its family and its name."""
    if not above and not below:
        return exp(z), "Poisson", "the exponential"
    if (above, below) == ([1], [2]):
        return (exp(z) - 1) / z, "zero-truncated Poisson", "the exponential"
    if len(above) == 1 and not below:
        return (1 - z) ** -above[0], "binomial" if finite else "negative binomial", "the binomial"
    return sympy.hyper(above, below, z), None, "a hypergeometric"
