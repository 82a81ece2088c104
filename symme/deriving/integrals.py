"""The integral or sum of exp(exponent), by substitution into a few standard ones.

SymPy's `integrate` can search without end. Here each rule either applies or does not, and at most
three substitutions are chained, so the search ends by construction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy
from sympy import exp, gamma, log, oo, pi, sqrt

from symme.deriving.algebra import expanded, exponential, raised, tidy
from symme.deriving.document import Sentence
from symme.symbolic.notation import equal

Terms = dict[sympy.Expr, sympy.Expr]
"""The coefficient of each function of the variable in an exponent."""

_NAMES = "uvw"
"""The variables of successive substitutions."""
# Outside these, the gamma function of a number is a factorial too long to evaluate.
_MIN_POWER = sympy.Rational(1, 100)
_MAX_GAMMA_ARGUMENT = 1000


@dataclass(frozen=True)
class Evaluated:
    """An integral or sum in closed form, with the family that it belongs to and its steps."""

    value: sympy.Expr
    family: str | None
    method: tuple[Sentence, ...]
    positive: tuple[sympy.Expr, ...] = ()
    """What must be positive for convergence."""
    removable: tuple[sympy.Expr, ...] = ()
    """Where one of these is zero, the value is the formula's limit."""


def integrate(
    exponent: sympy.Expr, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr, depth: int = 0
) -> Evaluated | None:
    """The integral of exp(exponent) over x from lower to upper, or None."""
    exponent = exponent.replace(sympy.Abs, lambda of: _absolute(of, x, lower, upper))
    constant, terms = _collect(exponent, x)
    for rule in (_exponential, _gaussian, _gamma, _beta, _periodic):
        if found := rule(terms, x, lower, upper):
            return replace(found, value=_scaled(found.value, constant))
    if depth < len(_NAMES):
        for found in _substitutions(terms, x, lower, upper, depth):
            if found:
                return replace(found, value=_scaled(found.value, constant))
    return None


def summed(
    exponent: sympy.Expr, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr
) -> Evaluated | None:
    """The sum of exp(exponent) over the integers from lower to upper, or None."""
    constant, terms = _collect(exponent, x)
    slope, scale = terms.get(x, 0), exponential(constant)
    if not terms and upper != oo:
        return Evaluated(scale * (upper - lower + 1), "uniform", _said("The terms are equal."))
    if set(terms) == {x}:
        method = _said("This is a geometric series of ratio {}.", exp(slope))
        first = scale * exponential(slope * lower) / (1 - exp(slope))
        if upper == oo:
            return Evaluated(first, "geometric", method, (-slope,))
        value = first * (1 - exponential(slope * (upper - lower + 1)))
        return Evaluated(value, "truncated geometric", method, removable=(slope,))
    if (lower, upper) == (0, oo) and terms == {x: slope, log(sympy.factorial(x)): -1}:
        method = _said("This is the exponential series at {}.", exp(slope))
        return Evaluated(scale * exp(exp(slope)), "Poisson", method)
    return None


def _exponential(
    terms: Terms, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr
) -> Evaluated | None:
    ends = [end for end in (lower, upper) if not end.is_infinite]
    if not terms and len(ends) == 2:
        return Evaluated(upper - lower, "uniform", _said("The integrand is constant."))
    if set(terms) != {x} or not ends:
        return None
    rate = -terms[x]
    method = _said("The integrand is an exponential in {}, of rate {}.", x, rate)
    if len(ends) == 2:
        value = (exponential(-rate * lower) - exponential(-rate * upper)) / rate
        return Evaluated(value, "truncated exponential", method, removable=(rate,))
    decay = rate if upper == oo else -rate
    return Evaluated(exponential(-rate * ends[0]) / decay, "exponential", method, (decay,))


def _gaussian(
    terms: Terms, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr
) -> Evaluated | None:
    if set(terms) - {x} != {x**2}:
        return None
    curvature, slope = -terms[x**2], terms.get(x, sympy.S.Zero)
    centre = tidy(slope / (2 * curvature))
    below, above = (
        sympy.sign(end) if end.is_infinite else sympy.erf(sqrt(curvature) * tidy(end - centre))
        for end in (lower, upper)
    )
    value = sqrt(pi) / sqrt(curvature) * exp(slope * centre / 2) * (above - below) * sympy.S.Half
    method = _said("Completing the square about {} leaves a Gaussian integral.", equal(x, centre))
    if not (lower.is_infinite or upper.is_infinite):
        # erf(√c·z)/√c is an entire function of c, so the formula holds for either sign.
        return Evaluated(value, "truncated normal", method, removable=(curvature,))
    family = "half-normal" if centre in (lower, upper) else "truncated normal"
    return Evaluated(value, "normal" if upper == -lower else family, method, (curvature,))


def _gamma(terms: Terms, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr) -> Evaluated | None:
    """x**(s - 1)·exp(-b·x**p) on the half-line."""
    others = set(terms) - {log(x)}
    if (lower, upper) != (0, oo) or len(others) != 1:
        return None
    (function,) = others
    base, power = function.as_base_exp()
    if base != x or power.has(x) or (power.is_number and abs(power) < _MIN_POWER):
        return None
    sign = -1 if power.is_negative else 1
    rate, shape = -terms[function], terms.get(log(x), 0) + sympy.S.One
    method = _said(
        "Substituting {} gives Euler's integral for the gamma function.",
        equal(sympy.Symbol("t"), rate * function),
    )
    family = {1: "gamma", -1: "inverse gamma", 2: "chi"}.get(power, "generalised gamma")
    order = shape / power
    if order.is_number and (order <= 0 or order > _MAX_GAMMA_ARGUMENT):
        return None
    value = gamma(order) * raised(rate, -order) / (sign * power)
    family = "generalised half-normal" if shape == 1 else family
    return Evaluated(value, family, method, (rate, sign * shape, sign * power))


def _beta(terms: Terms, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr) -> Evaluated | None:
    """Powers of two linear functions, one zero at the lower end and one at or past the other."""
    if lower.is_infinite or not terms:
        return None
    first = second = scale = sympy.S.One
    poles: dict[sympy.Expr, sympy.Expr] = {}
    for function, power in terms.items():
        line = _line(function.args[0], x) if function.func is log else None
        if line is None:
            return None
        slope, root = line
        if root == lower and slope.is_positive:
            first += power
        elif root == upper and slope.is_negative:
            second += power
        elif upper == oo and slope.is_positive and not (lower - root).is_nonpositive:
            poles[root] = poles.get(root, 0) + power
        else:
            return None
        scale *= raised(abs(slope), power)
    if upper != oo:
        width, family = upper - lower, "beta"
        change, degree = (x - lower) / width, first + second - 1
    elif len(poles) == 1 and set(terms) != {log(x)}:  # a lone power of x is left to x = exp(u)
        ((root, power),) = poles.items()
        width, family, second = lower - root, "beta prime", -power - first
        change, degree = (x - lower) / (x - root), -second
    else:
        return None
    if any(shape.is_nonpositive for shape in (first, second)):
        return None
    beta = gamma(first) * gamma(second) / gamma(first + second)
    value = scale * raised(width, degree) * (1 / (first * second) if 1 in (first, second) else beta)
    method = _said(
        "With {} on the unit interval, this is Euler's beta integral.",
        equal(sympy.Symbol("t"), change),
    )
    if change == x:
        method = _said("This is Euler's beta integral.")
    return Evaluated(value, family, method, (first, second, *([width] if poles else [])))


def _periodic(
    terms: Terms, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr
) -> Evaluated | None:
    """A sinusoid over whole periods."""
    if not terms or any(function.func not in (sympy.cos, sympy.sin) for function in terms):
        return None
    angle, *others = {function.args[0] for function in terms}
    line = _line(angle, x)
    if others or not line or not (line[0] * (upper - lower) / (2 * pi)).is_Integer:
        return None
    first, *second = terms.values()
    amplitude = sqrt(first**2 + second[0] ** 2) if second else first
    method = _said(
        "The exponent is a sinusoid of amplitude {}. Over whole periods its phase does not matter,"
        " and the integral is that of the modified Bessel function.",
        amplitude,
    )
    return Evaluated((upper - lower) * sympy.besseli(0, amplitude), "von Mises", method)


# What a family is called once the substitution that led to it is undone.
_FOLDED = {
    "exponential": "Laplace",
    "truncated exponential": "truncated Laplace",
    "generalised half-normal": "generalised normal",
    "root of beta prime": "Student's t",
}
_LOGARITHMIC = {
    "normal": "lognormal",
    "truncated normal": "truncated lognormal",
    "exponential": "Pareto",
    "truncated exponential": "truncated Pareto",
    "Laplace": "log-Laplace",
}
_EXPONENTIAL = {"gamma": "log-gamma", "inverse gamma": "generalised Gumbel"}


def _substitutions(
    terms: Terms, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr, depth: int
) -> Iterator[Evaluated | None]:
    exponent = sympy.Add(*(coefficient * function for function, coefficient in terms.items()))
    real, positive = (sympy.Dummy(_NAMES[depth], **{kind: True}) for kind in ("real", "positive"))

    def change(
        u: sympy.Symbol,
        old: sympy.Expr,
        ends: tuple[sympy.Expr, sympy.Expr],
        names: dict[str, str] | None,
        *needs: sympy.Expr,
    ) -> Evaluated | None:
        """Integrate over u, where x = old. `names` renames the family that is found."""
        jacobian = sympy.expand_log(log(abs(old.diff(u))))
        changed = exponent.xreplace({x: old}).replace(log, lambda of: _logarithm(of, u))
        found = integrate(changed + jacobian, u, *ends, depth + 1)
        put = _said("Put {}, for {} from {} to {}.", equal(x, old), u, *ends)
        return found and Evaluated(
            found.value,
            found.family if names is None else names.get(found.family or ""),
            (*put, *found.method),
            (*found.positive, *needs),
            found.removable,
        )

    kinks = [_line(part.args[0], x) for part in exponent.atoms(sympy.Abs) if part.has(x)]
    centres = {line[1] for line in kinks if line}
    if not centres and (lower, upper) == (-oo, oo):
        squares = [_line(p.base, x) for p in exponent.atoms(sympy.Pow) if p.exp.is_even]
        centres = {line[1] for line in squares if line}
    if len(centres) == 1:
        (centre,) = centres
        lengths = (upper - centre, centre - lower)
        if all(length.is_extended_positive for length in lengths):
            right, left = (
                change(positive, centre + side * positive, (sympy.S.Zero, length), _FOLDED)
                for side, length in zip((1, -1), lengths, strict=True)
            )
            yield right and left and _joined(right, left, equal(x, centre))
    logarithms = {part for part in exponent.atoms(log) if part.has(x)}
    if logarithms and not exponent.xreplace({log(x): real}).has(x):
        if not lower.is_extended_negative:
            ends = (-oo if lower == 0 else log(lower), log(upper))
            names = _LOGARITHMIC if lower != 0 or upper == oo else {"exponential": "power"}
            yield change(real, exp(real), ends, names, *([lower] if lower != 0 else []))
    elif (lower, upper) == (-oo, oo) and exponent.has(exp):
        yield change(positive, log(positive), (sympy.S.Zero, oo), _EXPONENTIAL)
    elif (lower, upper) == (0, oo) and x.is_positive and exponent.has(x**2) and logarithms:
        yield change(positive, sqrt(positive), (lower, upper), {"beta prime": "root of beta prime"})
    elif lower.is_infinite != upper.is_infinite and not (lower == 0 and x.is_positive):
        old = lower + positive if upper == oo else upper - positive
        yield change(positive, old, (sympy.S.Zero, oo), None)


def _scaled(value: sympy.Expr, constant: sympy.Expr) -> sympy.Expr:
    """exp(constant)·value, with a single exponential."""
    factors = sympy.Mul.make_args(value)
    exponent = constant + sympy.Add(*(part.args[0] for part in factors if part.func is exp))
    return exponential(tidy(exponent)) * sympy.Mul(
        *(part for part in factors if part.func is not exp)
    )


def _joined(right: Evaluated, left: Evaluated, split: sympy.Expr) -> Evaluated:
    if right.value == left.value:
        family = right.family
        method = (
            *_said("By symmetry about {}, take twice the integral on its right.", split),
            *right.method,
        )
    else:
        family = "asymmetric Laplace" if right.family == left.family == "Laplace" else None
        method = (*_said("Take each side of {} in turn.", split), *right.method, *left.method)
    return Evaluated(
        right.value + left.value,
        family,
        method,
        right.positive + left.positive,
        right.removable + left.removable,
    )


def _absolute(
    argument: sympy.Expr, x: sympy.Symbol, lower: sympy.Expr, upper: sympy.Expr
) -> sympy.Expr:
    """|argument|, without the bars if it is a line that keeps its sign on the interval."""
    if line := _line(argument, x):
        slope, root = line
        if (lower - root).is_extended_nonnegative:
            return abs(slope) * (x - root)
        if (root - upper).is_extended_nonnegative:
            return abs(slope) * (root - x)
    return abs(argument)


def _logarithm(argument: sympy.Expr, u: sympy.Symbol) -> sympy.Expr:
    """log(c·u**p) as log c + p·log u, where u is positive."""
    factor, rest = argument.as_independent(u, as_Add=False)
    base, power = rest.as_base_exp()
    if base == u and u.is_positive and factor.is_positive:
        return log(factor) + power * log(u)
    return log(argument)


def _collect(exponent: sympy.Expr, x: sympy.Symbol) -> tuple[sympy.Expr, Terms]:
    """The part of the exponent that is free of x, and its other terms."""
    terms: Terms = {}
    for term in sympy.Add.make_args(expanded(exponent)):
        coefficient, function = term.as_independent(x, as_Add=False)
        function = function if coefficient != 0 else sympy.S.One
        terms[function] = terms.get(function, 0) + coefficient
    constant = terms.pop(sympy.S.One, sympy.S.Zero)
    return constant, {function: tidy(value) for function, value in terms.items() if value != 0}


def _line(expression: sympy.Expr, x: sympy.Symbol) -> tuple[sympy.Expr, sympy.Expr] | None:
    """The slope and the root, if the expression is linear in x."""
    constant, terms = _collect(expression, x)
    return (terms[x], tidy(-constant / terms[x])) if set(terms) == {x} else None


def _said(template: str, *parts: sympy.Expr) -> tuple[Sentence, ...]:
    return (Sentence(template, parts),)
