"""The partition function in closed form, and the multipliers that can be solved for."""

from collections.abc import Iterable
from dataclasses import dataclass

import sympy

from symme._core.threads import uses_sympy
from symme.deriving.algebra import (
    DIGITS,
    LONGEST_EXACT,
    TooLarge,
    cancelled,
    digits_for,
    expanded,
    exponential,
    is_long,
    split_logarithm,
    tidy,
)
from symme.deriving.document import Sentence
from symme.deriving.integrals import Evaluated, integrate, summed
from symme.deriving.statement import Axis, Statement

MAX_WRITTEN_OUT = 12
"""A sum of up to this many terms is its own closed form."""
MAX_WRITTEN_POINT = 1000
"""At larger points, a term such as a factorial is too long to write out."""

Equation = tuple[sympy.Expr, sympy.Symbol]
"""A mean in terms of the multipliers, and the placeholder for its value."""


@dataclass(frozen=True)
class ClosedForm:
    """What is known once the partition function has been evaluated.

    Attributes
    ----------
    family
        The usual name of the distribution, or None if it has none.
    partition
        Z, as a function of λ1 … λk.
    conditions
        An open set of multipliers and parameters on which Z converges.
    removable
        Where one of these expressions is zero, Z is the limit of `partition`.
    means
        E[g_r] = -∂ log Z/∂λr, for each r.
    solved
        The multipliers that could be isolated, in terms of the values and of those that could not.
    remaining
        The equations left for the other multipliers.
    multipliers
        λ0 … λk in terms of the values; None unless every one was solved for and `admissible` can
        hold.
    admissible
        `conditions` with `solved` put in: what the values must satisfy.
    density, entropy
        In terms of the values if `multipliers` is known, and else of λ1 … λk.
    method
        How Z was evaluated.
    """

    family: str | None
    partition: sympy.Expr
    conditions: sympy.Basic
    removable: tuple[sympy.Expr, ...]
    means: tuple[sympy.Expr, ...]
    solved: dict[sympy.Symbol, sympy.Expr]
    remaining: tuple[sympy.Eq, ...]
    multipliers: dict[sympy.Symbol, sympy.Expr] | None
    admissible: sympy.Basic
    density: sympy.Expr
    entropy: sympy.Expr
    method: tuple[Sentence, ...]


@uses_sympy
def closed_form(statement: Statement) -> ClosedForm | None:
    """None if no rule evaluates Z, or if it converges for no multipliers."""
    try:
        return _closed_form(statement)
    except TooLarge:
        return None


def _closed_form(statement: Statement) -> ClosedForm | None:
    jaynes = statement.jaynes
    normaliser, *unknowns = jaynes.multipliers
    found = _partition(statement)
    if found is None or (conditions := _all_positive(found.positive)) == sympy.false:
        return None
    log_partition = split_logarithm(found.value)
    means = tuple(tidy(-log_partition.diff(unknown)) for unknown in unknowns)
    # Solving for placeholders keeps the algebra small, and free of divisions by a stated zero.
    values = {sympy.Dummy(real=True): value for value in jaynes.values}
    general, left = _eliminate(list(zip(means, values, strict=True)), unknowns)
    solved = {m: tidy(general[m].xreplace(values)) for m in unknowns if m in general}
    remaining = tuple(
        sympy.Eq(mean.xreplace(values), values[a], evaluate=False) for mean, a in left
    )
    inside = [part for m in general.values() for part in m.atoms(sympy.log) if part.has(*values)]
    needs = [tidy(positive.xreplace(general)) for positive in found.positive]
    # A logarithm that must be positive is real already.
    needs += [part.args[0] for part in inside if part not in needs]
    needs = [positive.xreplace(values) for positive in needs]
    finite = not any(value.has(sympy.zoo, sympy.nan) for value in solved.values())
    admissible = _all_positive(needs) if finite else sympy.false

    multipliers, known = None, {}
    if len(solved) == len(unknowns) and admissible != sympy.false:
        known = solved
        log_z = _log_partition(found.value, solved)
        multipliers = {normaliser: log_z, **solved}
    else:
        log_z = sympy.log(found.value)
    pairs = list(zip(unknowns, jaynes.functions, jaynes.values, strict=True))
    exponent = -log_z - sympy.Add(*(known.get(m, m) * function for m, function, _ in pairs))
    rest, logs = log_z.as_independent(sympy.log, as_Add=True)
    entropy = logs + tidy(rest + sympy.Add(*(known.get(m, m) * value for m, _, value in pairs)))
    return ClosedForm(
        family=found.family,
        partition=found.value,
        conditions=conditions,
        removable=tuple(dict.fromkeys(found.removable)),
        means=means,
        solved=solved,
        remaining=remaining,
        multipliers=multipliers,
        admissible=admissible,
        density=jaynes.prior * _textbook_form(exponent),
        entropy=tidy(entropy) if multipliers else entropy,
        method=found.method,
    )


def _log_partition(partition: sympy.Expr, solution: dict[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """λ0 = log Z. Factors of unknown sign stay under one logarithm, since Z is positive."""
    logs, others = [], []
    for factor in sympy.Mul.make_args(partition):
        base, power = factor.as_base_exp()
        plain = power.is_Rational and power.q <= 2 and factor.func is not sympy.exp
        base = base.replace(sympy.exp, lambda of: exponential(of.xreplace(solution)))
        base, power = tidy(base.xreplace(solution)), tidy(power.xreplace(solution))
        if plain:
            others.append((base, power))
        else:
            logs.append(power * sympy.log(base))
    root = 2 if any(power.q == 2 for _, power in others) else 1
    rest = tidy(sympy.Mul(*(base ** (root * power) for base, power in others)))
    return sympy.Add(*logs) + sympy.log(rest) / root


def _textbook_form(exponent: sympy.Expr) -> sympy.Expr:
    """exp(exponent), with the logarithm of the normalising constant brought down in front."""
    longest = max((max(abs(n.p), n.q) for n in exponent.atoms(sympy.Rational)), default=1)
    if longest > LONGEST_EXACT and exponent.has(sympy.log):
        return sympy.exp(exponent.evalf(digits_for(longest)))
    terms = sympy.Add.make_args(exponent)
    logs = [term for term in terms if term.as_coeff_Mul()[1].func is sympy.log]
    return sympy.Mul(*map(exponential, logs)) * exponential(exponent - sympy.Add(*logs))


def _partition(statement: Statement) -> Evaluated | None:
    """Integrate over each variable in turn, for as long as what is left is an exponential."""
    jaynes, axes = statement.jaynes, statement.axes
    stated = sympy.Tuple(*jaynes.functions, jaynes.prior)
    if is_long(stated):
        return None
    if axes[0].discrete and (terms := _written_out(jaynes.kernel, axes[0])):
        if not jaynes.functions and jaynes.prior == 1:
            return Evaluated(sympy.Add(*terms), "uniform", (Sentence("The terms are equal."),))
        geometric = stated == (axes[0].variable, 1) and not axes[0].listed
        family = "truncated geometric" if geometric else None
        return Evaluated(sympy.Add(*terms), family, (Sentence("The sum is written out."),))
    if axes[0].listed:
        return None
    pairs = zip(jaynes.multipliers[1:], jaynes.functions, strict=True)
    exponent = _log_prior(jaynes.prior) - sympy.Add(*(m * function for m, function in pairs))
    value, parts = sympy.S.One, []
    for index, axis in enumerate(axes):
        later = [other.variable for other in axes[index + 1 :]]
        rule = summed if axis.discrete else integrate
        found = rule(exponent, axis.variable, axis.lower, axis.upper)
        if found is None or sympy.Tuple(*found.positive, *found.removable).has(*later):
            return None
        factor, rest = (
            found.value.as_independent(*later, as_Add=False) if later else (found.value, 1)
        )
        if rest != 1 and any(part.func is not sympy.exp for part in sympy.Mul.make_args(rest)):
            return None
        value, exponent = value * factor, split_logarithm(sympy.S(rest))
        parts.append(found)
    families = {part.family for part in parts}
    family = parts[0].family
    if len(parts) > 1:
        family = f"multivariate {family}" if families in ({"normal"}, {"uniform"}) else None
    return Evaluated(
        value,
        family,
        tuple(sentence for part in parts for sentence in part.method),
        tuple(positive for part in parts for positive in part.positive),
        tuple(removable for part in parts for removable in part.removable),
    )


def _log_prior(prior: sympy.Expr) -> sympy.Expr:
    """log q, as a sum over its factors. The base of an even power is taken in absolute value."""
    logs = []
    for factor in sympy.Mul.make_args(prior):
        base, power = factor.as_base_exp()
        if base.is_negative:
            return sympy.log(prior)
        logs.append(power * sympy.log(abs(base) if power.is_even else base))
    return sympy.Add(*logs)


def _written_out(kernel: sympy.Expr, axis: Axis) -> list[sympy.Expr]:
    """The terms of a short sum; none if it is long, or if a term is not finite."""
    count = sympy.S(len(axis.listed)) if axis.listed else axis.upper - axis.lower + 1
    if not count.is_Integer or count > MAX_WRITTEN_OUT:
        return []
    if any(not end.is_number or abs(end) > MAX_WRITTEN_POINT for end in (axis.lower, axis.upper)):
        return []
    if axis.listed:
        terms = [axis.at(kernel, index + 1) for index in range(count)]
    else:
        terms = [kernel.xreplace({axis.variable: axis.lower + index}) for index in range(count)]
    return [] if sympy.Tuple(*terms).has(sympy.zoo, sympy.nan, sympy.I) else terms


def _eliminate(
    equations: list[Equation], unknowns: list[sympy.Symbol]
) -> tuple[dict[sympy.Symbol, sympy.Expr], list[Equation]]:
    """Solve equations mean = value that are linear in some λ or exp(λ), one unknown at a time."""
    solved: dict[sympy.Expr, sympy.Expr] = {}
    for _ in unknowns:
        roots = (
            (equation, unknown, _isolate(equation[0] - equation[1], unknown))
            for equation in equations
            for unknown in unknowns
            if equation[0].has(unknown)
        )
        if not (first := next((entry for entry in roots if entry[2] is not None), None)):
            break
        used, unknown, root = first
        solved = {m: tidy(value.xreplace({unknown: root})) for m, value in solved.items()}
        solved[unknown] = root
        equations = [
            (tidy(mean.xreplace({unknown: root})), value)
            for mean, value in equations
            if value != used[1]
        ]
    return solved, equations


def _isolate(zero: sympy.Expr, unknown: sympy.Symbol) -> sympy.Expr | None:
    """Solve zero = 0 for the unknown, if it is linear in that or in one exponential of it."""
    if is_long(zero):
        return None
    t = sympy.Dummy()
    rates = {part: part.args[0] / unknown for part in zero.atoms(sympy.exp)}
    rates = {part: rate for part, rate in rates.items() if rate.is_Rational}
    unit = min(map(abs, rates.values()), default=1)
    powers = {part: t ** (rate / unit) for part, rate in rates.items()}
    try:
        top = expanded(cancelled(zero.xreplace(powers or {unknown: t})).as_numer_denom()[0])
    except TooLarge:
        return None
    constant, rest = top.as_independent(t, as_Add=True)
    slope = sympy.Add(*(term / t for term in sympy.Add.make_args(rest)))
    if constant == 0 or rest == 0 or slope.has(t) or top.has(unknown):
        return None
    root = tidy(-constant / slope)
    return sympy.log(root) / unit if powers else root


def _all_positive(expressions: Iterable[sympy.Expr]) -> sympy.Basic:
    """The condition that every expression is positive, in a readable form."""
    relations = []
    for expression in expressions:
        if expression.func is sympy.log:
            expression = tidy(expression.args[0] - 1)
        if expression.has(sympy.zoo, sympy.nan, sympy.I):
            return sympy.false
        if expression.is_number:
            value = expression.evalf(DIGITS)
            relations.append(value.is_comparable and value > 0)
        elif not expression.is_positive:
            top, bottom = expression.as_numer_denom()
            sign = top * bottom if top.is_number or bottom.is_number else expression
            sign = sign.as_content_primitive()[1]
            constant, rest = sign.as_coeff_Add()
            if rest.could_extract_minus_sign() and not rest.is_Add:
                relations.append(sympy.Lt(-rest, constant, evaluate=False))
            else:
                relations.append(sympy.Gt(rest, -constant, evaluate=False))
    return sympy.And(*relations)
