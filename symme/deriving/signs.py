"""Reasoning about signs, so that logarithms are split and joined only where that is valid."""

import itertools
from collections.abc import Iterable

import sympy

from symme.deriving.algebra import DIGITS, expanded, exponential, factors, tidy
from symme.deriving.special import ParabolicD

_POSITIVE = (sympy.besselk, sympy.erfc, ParabolicD)
"""Positive wherever a partition function has them."""
_MAX_FACTORED = 10**6
"""Larger integers are not split into primes."""
_MAX_JOINED_POWER = 4
"""A logarithm with a larger coefficient is not joined with others."""


class Signs:
    """What follows from some expressions' being positive."""

    def __init__(self, positive: Iterable[sympy.Expr] = ()) -> None:
        self.positive: list[sympy.Expr] = []
        self._twins: dict[sympy.Expr, sympy.Expr] = {}
        self.learn(positive)

    def learn(self, positive: Iterable[sympy.Expr]) -> None:
        for expression in sorted(positive, key=sympy.count_ops):
            self._learn(expression)

    def of(self, expression: sympy.Expr) -> int | None:
        """1 or -1, or None if the sign is not known."""
        rest = self._split(expression)[1]
        return int(rest) if rest in (1, -1) else None

    def oriented(self, expression: sympy.Expr) -> sympy.Expr:
        """A short form, in which each factor of known sign is written so as to be positive."""
        known, rest = self._split(expression)
        product = sympy.Mul(*(factor**power for factor, power in known), rest)
        shortest = tidy(expanded(expression))
        # One more operation is allowed for a minus sign in front.
        return product if sympy.count_ops(product) <= sympy.count_ops(shortest) + 1 else shortest

    def logarithm(self, positive: sympy.Expr) -> sympy.Expr:
        """log of a positive product, as a sum. Factors of unknown sign stay together."""
        total, plain = sympy.S.Zero, sympy.S.One
        for factor in sympy.Mul.make_args(positive):
            base, power = factor.as_base_exp()
            if base is sympy.E:
                total += power
            elif power.is_Integer or self.of(base) != 1:
                plain *= factor
            else:
                total += power * self.logarithm(base)
        known, rest = self._split(plain)
        for factor, power in known:
            if factor.is_Rational and max(factor.p, factor.q) < _MAX_FACTORED:
                total += sum(n * sympy.log(prime) for prime, n in sympy.factorrat(factor).items())
            elif factor.func is sympy.exp or (factor.is_Pow and self.of(factor.base) == 1):
                total += power * self.logarithm(factor)
            else:
                total += power * sympy.log(factor)
        if rest.is_Pow and rest.exp < 0:
            return total - sympy.log(1 / rest)
        return total + sympy.log(rest)

    def split_logarithms(self, expression: sympy.Expr) -> sympy.Expr:
        return expression.replace(sympy.log, self.logarithm)

    def _learn(self, expression: sympy.Expr) -> None:
        # log z has the sign of z - 1.
        parts = ((f.args[0] - 1 if f.func is sympy.log else f) ** n for f, n in factors(expression))
        rest = self._split(sympy.Mul(*parts))[1]
        if rest.is_Pow and rest.exp.is_negative:
            rest = 1 / rest
        if (-rest).is_Pow and (-rest).exp == -1:
            rest = -(-rest).base
        if rest != 1:
            self.positive.append(rest)
        if rest.is_Symbol:
            self._twins[rest] = sympy.Dummy(positive=True)

    def _split(self, expression: sympy.Expr) -> tuple[list[tuple[sympy.Expr, int]], sympy.Expr]:
        """The factors that are known to be positive, with their powers; and what is left."""
        known, sign, rest = [], 1, sympy.S.One
        for factor, power in factors(expression):
            if found := self._of_factor(factor):
                known.append((found * factor, power))
                sign *= found ** (power % 2)
            else:
                rest *= factor**power
        if rest == 1 or sign == 1:
            return known, sign * rest
        return known, tidy(-rest)

    def _of_factor(self, factor: sympy.Expr) -> int | None:
        if factor.is_number:
            value = factor.evalf(DIGITS)
            return int(sympy.sign(value)) if value.is_comparable else None
        if isinstance(factor, _POSITIVE):
            return 1
        sums = [a + b for a, b in itertools.combinations(self.positive, 2)]
        for sign in (1, -1):
            if (sign * factor).xreplace(self._twins).is_positive or sign * factor in sums:
                return sign
            gaps = (sign * factor - known for known in self.positive)
            if any(gap.xreplace(self._twins).is_nonnegative for gap in gaps):
                return sign
        return None


def all_positive(
    expressions: Iterable[sympy.Expr], given: Iterable[sympy.Expr] = ()
) -> sympy.Basic:
    """The condition that every expression is positive, beyond what follows from those `given`."""
    expressions = list(expressions)
    if sympy.Tuple(*expressions).has(sympy.zoo, sympy.nan, sympy.I):
        return sympy.false
    signs, relations = Signs(given), []
    assumed = len(signs.positive)
    signs.learn(expressions)
    for positive in signs.positive[assumed:]:
        if positive.is_number or positive.is_nonpositive:
            return sympy.false
        relations.append(comparison(_without_logarithm(positive)))
    return sympy.And(*relations)


def _without_logarithm(total: sympy.Expr) -> sympy.Expr:
    """log z - a as z - exp(a), which has the same sign and can be compared for any z."""
    logs = [part for part in total.atoms(sympy.log) if part.free_symbols]
    if len(logs) != 1 or (sign := total.coeff(logs[0])) not in (1, -1):
        return total
    return sign * (logs[0].args[0] - exponential(logs[0] - sign * total))


def comparison(positive: sympy.Expr, strict: bool = True) -> sympy.Basic:
    """`positive` > 0, with the negative terms on the other side."""
    terms = sympy.Add.make_args(positive)
    lesser = -sympy.Add(*(term for term in terms if term.could_extract_minus_sign()))
    if lesser == 0:
        lesser = -positive.as_independent(*positive.free_symbols, as_Add=True)[0]
    greater = positive + lesser
    if greater.is_number:
        return sympy.Rel(lesser, greater, "<" if strict else "<=", evaluate=False)
    return sympy.Rel(greater, lesser, ">" if strict else ">=", evaluate=False)


def powers_in(total: sympy.Expr) -> tuple[list[tuple[sympy.Expr, sympy.Expr]], sympy.Expr]:
    """Write a sum as Σ power·log(base) + rest. Bases with like powers are multiplied."""
    powers: dict[sympy.Expr, sympy.Expr] = {}
    rest = sympy.S.Zero
    for term in sympy.Add.make_args(expanded(total)):
        logs = [factor for factor in sympy.Mul.make_args(term) if factor.func is sympy.log]
        if len(logs) == 1:
            powers[logs[0].args[0]] = powers.get(logs[0].args[0], 0) + term / logs[0]
        else:
            rest += term
    groups: dict[sympy.Expr, sympy.Expr] = {}
    for base in sympy.ordered(powers):
        if (power := tidy(powers[base])) == 0:
            continue
        if power.is_Rational and power.q <= 2 and abs(power.p) <= _MAX_JOINED_POWER:
            unit, count = sympy.Rational(1, power.q), power.p
        elif -power in groups or _is_negated(power):
            unit, count = -power, -1
        else:
            unit, count = power, 1
        groups[unit] = groups.get(unit, 1) * base**count
    pairs = [(1 / b, -power) if sympy.numer(b) == 1 else (b, power) for power, b in groups.items()]
    return pairs, rest


def _is_negated(power: sympy.Expr) -> bool:
    return all(term.could_extract_minus_sign() for term in sympy.Add.make_args(power))


def joined_logarithms(total: sympy.Expr, signs: Signs, values: Iterable[sympy.Expr]) -> sympy.Expr:
    """The sum with few logarithms, and with the multiples of each of these values collected."""
    powers, rest = powers_in(total)
    logs = []
    for base, power in powers:
        sign = -1 if signs.of(power) == -1 else 1
        logs.append(sympy.Mul(sign, sympy.log(base), signs.oriented(sign * power)))
    units = [*sympy.ordered(rest.atoms(sympy.polygamma)), *(v for v in values if v.is_Symbol)]
    return sympy.Add(*logs, min(signs.oriented(rest), sympy.collect(rest, units), key=_length))


def _length(expression: sympy.Expr) -> int:
    """The number of symbols written."""
    return sum(part.is_Symbol for part in sympy.preorder_traversal(expression))
