"""The standard integrals of exp(Σ coefficient·function). Each rule applies or returns None."""

import sympy
from sympy import exp, gamma, log, oo, pi, sqrt

from symme.deriving.algebra import exponential, raised, tidy
from symme.deriving.document import said
from symme.deriving.special import ParabolicD
from symme.deriving.terms import DIVERGENT, Evaluated, Span, Terms, line, sign_of

# Outside these, the gamma function of a number is a factorial too long to evaluate.
_MIN_POWER = sympy.Rational(1, 100)
_MAX_SHAPE = 1000
_HALF = sympy.S.Half


def _exponential(terms: Terms, span: Span) -> Evaluated | None:
    """exp(-r·x)"""
    if set(terms) - {span.x}:
        return None
    ends = span.finite_ends
    if not terms and len(ends) == 2:
        return Evaluated(span.upper - span.lower, "uniform", (said("The integrand is constant."),))
    if not terms or not ends:
        return DIVERGENT
    rate = -terms[span.x]
    method = (said("The integrand is an exponential."),)
    if len(ends) == 1:
        decay = rate if span.upper == oo else -rate
        return Evaluated(exponential(-rate * ends[0]) / decay, "exponential", method, (decay,))
    if span.lower == -span.upper:
        value = 2 * sympy.sinh(rate * span.upper) / rate
    else:
        value = (exponential(-rate * span.lower) - exponential(-rate * span.upper)) / rate
    return Evaluated(value, "truncated exponential", method, removable=(rate,))


def _gaussian(terms: Terms, span: Span) -> Evaluated | None:
    """exp(b·x - c·x²)"""
    x, ends = span.x, span.finite_ends
    if set(terms) - {x} != {x**2}:
        return None
    curvature, slope = -terms[x**2], terms.get(x, sympy.S.Zero)
    centre = tidy(slope / (2 * curvature))
    scaled = [sqrt(curvature) * tidy(end - centre) for end in ends]
    if len(ends) == 2:
        share = (sympy.erf(scaled[1]) - sympy.erf(scaled[0])) * _HALF
    else:
        share = sympy.erfc(scaled[0] if span.upper == oo else -scaled[0]) / 2 if ends else 1
    value = sqrt(pi) / sqrt(curvature) * exp(slope * centre / 2) * share
    opening = "This is" if centre == 0 else "Completing the square leaves"
    method = (said(f"{opening} a Gaussian integral."),)
    if len(ends) == 2:
        # erf(√c·z)/√c is an entire function of c, so the formula holds for either sign.
        return Evaluated(value, "truncated normal", method, removable=(curvature,))
    if not ends or centre == ends[0]:
        return Evaluated(value, "half-normal" if ends else "normal", method, (curvature,))
    return Evaluated(value, "truncated normal", method, (curvature,), edges=(curvature,))


def _monomials(terms: Terms, span: Span) -> tuple[sympy.Expr, Terms]:
    """s, and the rate r of each power p, in x**(s - 1)·exp(-Σ r·x**p). No rates if it is not so."""
    x, rates = span.x, {}
    for function in set(terms) - {log(x)}:
        base, power = function.as_base_exp()
        tiny = power.is_number and abs(power) < _MIN_POWER
        if base != x or power.has(x) or tiny or not sign_of(power) or not x.is_positive:
            return sympy.S.One, {}
        rates[power] = -terms[function]
    return terms.get(log(x), 0) + sympy.S.One, rates


def _gamma(terms: Terms, span: Span) -> Evaluated | None:
    """x**(s - 1)·exp(-r·x**p), on any part of the half-line."""
    degree, rates = _monomials(terms, span)
    if len(rates) != 1:
        return None
    ((power, rate),) = rates.items()
    shape = tidy(degree / power)
    start, end = (span.lower, span.upper)[:: sign_of(power)]
    from_zero, endless = start in (0, oo), end in (0, oo)
    if from_zero and shape.is_nonpositive:
        return DIVERGENT
    if shape.is_number and abs(shape) > _MAX_SHAPE:
        return None
    scale = raised(rate, -shape) / abs(power)
    family = {1: "gamma", -1: "inverse gamma", 2: "chi"}.get(power, "generalised gamma")
    if from_zero and endless:
        family = "generalised half-normal" if degree == 1 else family
        method = (said("This is Euler's gamma integral in {}.", rate * span.x**power),)
        return Evaluated(scale * gamma(shape), family, method, (rate, shape), shapes=(shape,))
    method = (said("This is an incomplete gamma integral in {}.", rate * span.x**power),)
    if from_zero:
        value = sympy.lowergamma(shape, rate * raised(end, power))
    else:
        value = sympy.uppergamma(shape, rate * raised(start, power))
        value -= 0 if endless else sympy.uppergamma(shape, rate * raised(end, power))
    return Evaluated(
        scale * value,
        f"truncated {family}",
        method,
        positive=(shape,) if from_zero else (rate,) if endless else (),
        removable=() if endless else (rate,),
        edges=(rate,) if endless and not shape.is_nonnegative else (),
        shapes=(shape,),
    )


def _bessel(terms: Terms, span: Span) -> Evaluated | None:
    """x**(s - 1)·exp(-a·x**p - b·x**-p), on the half-line."""
    degree, rates = _monomials(terms, span)
    if (span.lower, span.upper) != (0, oo) or len(rates) != 2 or sum(rates) != 0:
        return None
    power = next(power for power in rates if power.is_positive)
    a, b, order = rates[power], rates[-power], tidy(degree / power)
    z = 2 * sqrt(a) * sqrt(b)
    bessel = sympy.besselk(order, z)
    if abs(order) == _HALF:
        bessel = sqrt(pi) / 2 * exp(-z) / (a ** (_HALF / 2) * b ** (_HALF / 2))
    value = 2 * raised(b, order / 2) * raised(a, -order / 2) * bessel / power
    method = (said("This is the integral of the modified Bessel function of the second kind."),)
    family = "generalised inverse Gaussian" if power == 1 else None
    edges = tuple(rate for rate, n in ((a, -order), (b, order)) if not (n - 1).is_nonpositive)
    return Evaluated(value, family, method, (a, b), edges=edges, shapes=(order,))


def _parabolic(terms: Terms, span: Span) -> Evaluated | None:
    """x**(s - 1)·exp(-a·x**p - b·x**(2·p)), on the half-line."""
    degree, rates = _monomials(terms, span)
    power = next((power for power in rates if 2 * power in rates), None)
    if (span.lower, span.upper) != (0, oo) or len(rates) != 2 or power is None:
        return None
    a, b, shape = rates[power], rates[2 * power], tidy(degree / power)
    if shape.is_nonpositive:
        return DIVERGENT
    if shape.is_number and shape > _MAX_SHAPE:
        return None
    value = gamma(shape) * raised(2 * b, -shape / 2) * exp(a**2 / (8 * b)) / abs(power)
    value *= ParabolicD(-shape, a / sqrt(2 * b))
    method = (said("This is the integral of the parabolic cylinder function."),)
    family = "half-quartic" if (power, degree) == (2, 1) else None
    return Evaluated(value, family, method, (b, shape), edges=(b,), shapes=(shape,))


def _linear_factors(terms: Terms, span: Span) -> tuple[sympy.Expr, Terms]:
    """c, and the power at each root, in c·Π |x - root|**power. No roots if it is not so."""
    scale = sympy.S.One
    powers: Terms = {}
    for function, power in terms.items():
        found = line(function.args[0], span.x) if function.func is log else None
        if not found or not sign_of(found[0]) or sign_of(found[0]) != span.side_of(found[1]):
            return scale, {}
        scale *= raised(abs(found[0]), power)
        powers[found[1]] = powers.get(found[1], 0) + power
    return scale, powers


def _power(terms: Terms, span: Span) -> Evaluated | None:
    """|x - root|**(s - 1)"""
    scale, powers = _linear_factors(terms, span)
    if len(powers) != 1:
        return None
    ((root, power),) = powers.items()
    side, shape = span.side_of(root), power + 1
    near, far = (side * (end - root) for end in (span.lower, span.upper)[::side])
    method = (said("The integrand is a power."),)
    if (near == 0 and far == oo) or (shape == 0 and (near == 0 or far == oo)):
        return DIVERGENT
    if near == 0:
        return Evaluated(scale * raised(far, shape) / shape, "power", method, (shape,))
    if not near.is_positive:
        return None
    if far == oo:
        family = "Pareto" if root == 0 else "Lomax"
        return Evaluated(scale * raised(near, shape) / (-shape), family, method, (-shape,))
    value = log(far / near) if shape == 0 else (raised(far, shape) - raised(near, shape)) / shape
    return Evaluated(scale * value, "truncated Pareto", method, removable=(shape,))


def _beta(terms: Terms, span: Span) -> Evaluated | None:
    """Powers of two linear functions, with a root on each side or both roots below."""
    scale, powers = _linear_factors(terms, span)
    below = [root for root in powers if span.side_of(root) == 1]
    if len(powers) != 2 or not below:
        return None
    near, far = below if len(below) == 2 else (below[0], *set(powers) - set(below))
    if len(below) == 1:
        width, family = far - near, "beta"
        first, second = powers[near] + 1, powers[far] + 1
        degree, change = first + second - 1, (span.x - near) / width
    elif side := sign_of(near - far):
        near, far = (near, far)[::side]
        width, family = near - far, "beta prime"
        first, second = powers[near] + 1, -powers[near] - powers[far] - 1
        degree, change = -second, (span.x - near) / (span.x - far)
    else:
        return None
    start = tidy(change.xreplace({span.x: span.lower}))
    end = sympy.S.One if span.upper == oo else tidy(change.xreplace({span.x: span.upper}))
    shapes = (tidy(first), tidy(second))
    positive = (*shapes[: start == 0], *shapes[1 : 1 + (end == 1)])
    if any(shape.is_nonpositive for shape in positive):
        return DIVERGENT
    if any(shape.is_number and abs(shape) > _MAX_SHAPE for shape in shapes):
        return None
    if (start, end) != (0, 1):
        value, family = sympy.betainc(*shapes, start, end), f"truncated {family}"
    elif 1 in shapes:
        value = 1 / sympy.Mul(*shapes)
    else:
        value = gamma(shapes[0]) * gamma(shapes[1]) / gamma(tidy(first + second))
    kind = "Euler's" if (start, end) == (0, 1) else "an incomplete"
    method = said(f"This is {kind} beta integral in {{}}.", change)
    value *= scale * raised(width, tidy(degree))
    return Evaluated(value, family, (method,), positive, shapes=shapes)


def _periodic(terms: Terms, span: Span) -> Evaluated | None:
    """A sinusoid over whole periods."""
    if not terms or any(function.func not in (sympy.cos, sympy.sin) for function in terms):
        return None
    angle, *others = {function.args[0] for function in terms}
    found, width = line(angle, span.x), span.upper - span.lower
    if others or not found or not (found[0] * width / (2 * pi)).is_Integer:
        return None
    first, *second = terms.values()
    amplitude = sqrt(first**2 + second[0] ** 2) if second else first
    method = said(
        "The exponent is a sinusoid. Over whole periods its phase does not matter, and the"
        " integral is that of the modified Bessel function of the first kind."
    )
    return Evaluated(width * sympy.besseli(0, amplitude), "von Mises", (method,))


RULES = (_exponential, _gaussian, _gamma, _bessel, _parabolic, _power, _beta, _periodic)
