"""Solving the moment equations for the multipliers, or reducing them to as few as possible.

The multipliers are first traded for parameters in which the equations are simplest: the shapes,
whatever must be positive, and exponentials. Elimination then takes one parameter at a time.
"""

import functools
import itertools
from dataclasses import dataclass, field

import sympy

from symme.deriving.algebra import (
    MAX_DEGREE,
    TooLarge,
    expanded,
    factored,
    factors,
    fresh_name,
    is_long,
    masked,
    raised,
    substituted,
    tidy,
)
from symme.deriving.signs import Signs
from symme.deriving.special import ParabolicD
from symme.deriving.terms import Evaluated, line

Substitution = dict[sympy.Expr, sympy.Expr]

_SHAPE_NAMES: tuple[str, ...] = ("alpha", "beta", "rho", "eta", "xi", "tau")
_ARGUMENT_NAMES = ("z", "omega")
_USUAL_SHAPES = tuple(sympy.Rational(halves, 2) for halves in range(1, 7))
_MAX_TRIALS = 250
"""Of shapes, in looking for a root by inspection."""
_RADICAL = sympy.Symbol("_radical", positive=True)


@dataclass
class Parameters:
    """A change of variables from λ1 … λk to as many parameters."""

    multipliers: Substitution
    """Each multiplier, in the parameters."""
    definitions: Substitution
    """Each parameter, in the multipliers."""
    taken: list[sympy.Symbol]
    shapes: list[sympy.Symbol] = field(default_factory=list)
    """The parameters that elimination takes last."""

    def of(self, expression: sympy.Expr) -> sympy.Expr:
        return substituted(expression, self.multipliers)

    def symbol(self, names: tuple[str, ...], positive: bool) -> sympy.Symbol:
        name = fresh_name(names, self.taken)
        self.taken.append(sympy.Symbol(name, **{"positive" if positive else "real": True}))
        return self.taken[-1]

    def trade(
        self, old: sympy.Expr, root: sympy.Expr, new: sympy.Expr, meaning: sympy.Expr
    ) -> None:
        """Replace a parameter by its `root` in a new one, which has this meaning."""
        self.multipliers = {
            name: tidy(substituted(value, {old: root})) for name, value in self.multipliers.items()
        }
        del self.definitions[old]
        self.definitions[new] = meaning

    def introduce(self, meaning: sympy.Expr, names: tuple[str, ...], positive: bool) -> bool:
        """Make this function of the multipliers a parameter, if one can be traded for it."""
        now = tidy(self.of(meaning))
        present = [old for old in self.definitions if now.has(old) and old not in self.shapes]
        if not present or (now.is_positive and names is not _ARGUMENT_NAMES):
            return False
        if len(present) == 1 and (now / present[0]).is_positive and (old := present[0]):
            if positive:
                twin = sympy.Symbol(old.name, positive=True)
                self.trade(old, twin, twin, self.definitions[old])
            return positive
        new = self.symbol(names, positive)
        for old in sorted(present, key=lambda old: bool(old.is_positive)):
            if (root := _linear_root(now - new, old)) is not None:
                self.trade(old, root, new, meaning)
                return True
        return False

    def exponentiate(self, old: sympy.Symbol, means: sympy.Tuple) -> None:
        """Trade the parameter for an exponential of it, if the means are rational in that."""
        powers = [part for part in sympy.ordered(means.atoms(sympy.exp)) if part.has(old)]
        lines = [found for part in powers if (found := line(part.args[0], old))]
        outside = means.xreplace({part: sympy.Dummy() for part in powers})
        if not lines or len(lines) < len(powers) or outside.has(old):
            return
        ratios = [tidy(rate / lines[0][0]) for rate, _ in lines]
        if not all(ratio.is_Rational for ratio in ratios) or lines[0][0].has(*self.definitions):
            return
        step = functools.reduce(sympy.gcd, ratios, sympy.S.One)
        if max(map(abs, ratios)) / step <= MAX_DEGREE:
            unit = lines[0][0] * step
            unit = -unit if unit.could_extract_minus_sign() else unit
            new = self.symbol(("t", "s", "r"), positive=True)
            self.trade(old, -sympy.log(new) / unit, new, sympy.exp(-unit * self.definitions[old]))


def parametrised(
    found: Evaluated, means: sympy.Tuple, unknowns: list[sympy.Symbol], taken: list[sympy.Symbol]
) -> Parameters:
    same = {unknown: unknown for unknown in unknowns}
    parameters = Parameters(dict(same), dict(same), list(taken))
    for shape in found.shapes:
        names = _SHAPE_NAMES
        if len(found.shapes) > 2 and len(own := [m for m in unknowns if shape.has(m)]) == 1:
            names = (own[0].name.replace("lambda", "alpha"),)
        if parameters.introduce(shape, names, shape in found.positive):
            parameters.shapes.append(list(parameters.definitions)[-1])
    if not found.value.has(sympy.zeta):  # That reads best in its own argument.
        for positive in found.positive:
            parameters.introduce(positive, _SHAPE_NAMES, positive=True)
    # With the argument of its one special function as a parameter, the scale can be eliminated.
    arguments = {call.args[-1] for call in found.value.atoms(sympy.erfc, sympy.besselk, ParabolicD)}
    if len(arguments) == 1 and sum(map((argument := arguments.pop()).has, unknowns)) > 1:
        positive = bool(parameters.of(argument).is_positive)
        if parameters.introduce(argument, _ARGUMENT_NAMES, positive):
            parameters.shapes.append(list(parameters.definitions)[-1])
            for old, meaning in list(parameters.definitions.items()):
                if parameters.of(means).has(sympy.sqrt(old), 1 / sympy.sqrt(old)):
                    new = parameters.symbol(("s", "r"), positive=True)
                    parameters.trade(old, new**2, new, sympy.sqrt(meaning))
    for old in list(parameters.definitions):
        parameters.exponentiate(old, parameters.of(means))
    return parameters


@dataclass
class Inversion:
    """The parameters in terms of the values, and of those parameters that stay unknown.

    Solving for placeholders keeps the algebra small, and free of divisions by a stated zero.
    """

    parameters: Parameters
    values: Substitution
    """The stated value of each placeholder."""
    left: Substitution
    """The mean that each placeholder stands for, in the equations that are not yet solved."""
    solution: Substitution = field(default_factory=dict)
    needs: list[sympy.Expr] = field(default_factory=list)
    """What must be positive for the roots to be real."""
    radicand: sympy.Expr | None = None
    inspected: Substitution = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.means = dict(self.left)

    @property
    def zeros(self) -> list[sympy.Expr]:
        return [mean - value for value, mean in self.left.items()]

    @property
    def unknowns(self) -> list[sympy.Symbol]:
        known = self.solution | self.inspected
        return [name for name in self.parameters.definitions if name not in known]

    def at(self, expression: sympy.Expr) -> sympy.Expr:
        """An expression in the parameters, at the solution and the stated values."""
        general = self._simplified(substituted(expression, self.solution, self._simplified))
        if self.radicand is not None:
            general = general.xreplace({_RADICAL: sympy.sqrt(self.radicand)})
        return tidy(substituted(general, self.values | self.inspected))

    def eliminate(self) -> None:
        while self._eliminate_one():
            pass
        if len(self.left) == len(self.unknowns) == 1:
            self._solve_quadratic()
        present = all(map(sympy.Tuple(*self.zeros).has, self.unknowns))
        if self.left and present and len(self.left) == len(self.unknowns):
            self._inspect()

    def _sign(self, expression: sympy.Expr) -> int | None:
        """The sign that it has at every solution."""
        return Signs().of(expression.xreplace(self.means))

    def _eliminate_one(self) -> bool:
        for unknown in sorted(self.unknowns, key=self.parameters.shapes.__contains__):
            for value, mean in sorted(self.left.items(), key=lambda pair: sympy.count_ops(pair[1])):
                if (root := _linear_root(mean - value, unknown)) is not None:
                    self._accept(value, unknown, root)
                    self.needs += [power.base for power in root.atoms(sympy.Pow) if _is_root(power)]
                    return True
        return False

    def _accept(self, used: sympy.Expr, unknown: sympy.Symbol, root: sympy.Expr) -> None:
        def put(expression: sympy.Expr) -> sympy.Expr:
            return self._simplified(substituted(expression, {unknown: root}))

        self.solution = {name: put(value) for name, value in self.solution.items()}
        self.solution[unknown] = root
        self.left = {value: put(mean) for value, mean in self.left.items() if value != used}

    def _solve_quadratic(self) -> None:
        """Of the two roots, take the one at which the slope has the sign that the means give it."""
        (zero,), (unknown,), sign = self.zeros, self.unknowns, self._sign
        coefficients = _coefficients(zero, unknown)
        if not coefficients or set(coefficients) - {1} != {0, 2}:
            return
        c, b, a = (coefficients.get(degree, sympy.S.Zero) for degree in range(3))
        if not (side := sign(2 * a * unknown + b)) or not (sign(a) or sign(c)):
            return
        (number, _), *others = factors(b**2 - 4 * a * c)
        outside, inside = sympy.sqrt(abs(number)), sympy.sign(number)
        if not outside.is_Rational:
            outside, inside = sympy.S.One, number
        for factor, power in others:
            drawn = power // 2 if sign(factor) else 0
            outside *= ((sign(factor) or 1) * factor) ** drawn
            inside *= factor ** (power - 2 * drawn)
        self.radicand = tidy(inside)
        self.needs.append(self.radicand)
        # Each form of the root is used where its denominator cannot vanish.
        slope = side * outside * _RADICAL
        root = (slope - b) / (2 * a) if sign(a) else -2 * c / (slope + b)
        self._accept(next(iter(self.left)), unknown, self._simplified(root))

    def _simplified(self, expression: sympy.Expr) -> sympy.Expr:
        """`tidy`, which may also clear the radical from one side of a fraction."""
        if self.radicand is None or not expression.has(_RADICAL):
            return tidy(expression)
        forms = [tidy(expression)]
        for power in (1, -1):
            cleared = _rationalised(expression**power, self.radicand)
            if cleared is not None and self._sign(sympy.denom(cleared)):
                forms.append(tidy(cleared**power))
        return min(forms, key=sympy.count_ops)

    def _inspect(self) -> None:
        """Try the usual shapes, and those that the values name. The dual has only one minimum."""
        zeros = [substituted(zero, self.values) for zero in self.zeros]
        stated = sympy.Tuple(*self.values.values())
        if sympy.Tuple(*zeros).has(sympy.polygamma):
            named = [call.args[1] for call in sympy.ordered(stated.atoms(sympy.polygamma))]
            choices = [shape for shape in named if not shape.is_nonpositive] or [*_USUAL_SHAPES]
        elif stated.free_symbols or any(p.is_positive for p in self.parameters.shapes):
            return
        else:
            choices = [sympy.S.One, sympy.S.Zero]  # A multiplier is zero, or its exponential is 1.
        trials = itertools.product(choices, repeat=len(self.unknowns))
        for trial in itertools.islice(trials, _MAX_TRIALS):
            guess = dict(zip(self.unknowns, trial, strict=True))
            allowed = not any(name.is_positive and guess[name] == 0 for name in guess)
            if allowed and all(vanishes(zero.xreplace(guess)) for zero in zeros):
                self.inspected, self.left = guess, {}
                return


def radial(
    log_partition: sympy.Expr, parameters: Parameters, values: Substitution
) -> Inversion | None:
    """If Z depends only on the length of λ, then λ points against the vector of values."""
    unknowns = list(parameters.multipliers)
    length = sympy.sqrt(sum(unknown**2 for unknown in unknowns))
    if len(unknowns) < 2 or log_partition.xreplace({length: _RADICAL}).has(*unknowns):
        return None
    kappa = parameters.symbol(("kappa", "rho"), positive=True)
    size = sympy.sqrt(sum(value**2 for value in values))
    if all(value == 0 for value in values.values()):
        return Inversion(parameters, values, {}, dict.fromkeys(unknowns, sympy.S.Zero))
    along = {m: -kappa * value / size for m, value in zip(unknowns, values, strict=True)}
    polar = Parameters({length: kappa, **along}, {kappa: length}, parameters.taken)
    return Inversion(polar, values, {size: polar.of(log_partition).diff(kappa)})


def vanishes(expression: sympy.Expr) -> bool:
    """Whether it is zero once its logarithms are split, as if their factors were positive."""
    if is_long(expression) or expression.has(sympy.nan, sympy.zoo):
        return False
    split = expression.replace(sympy.log, lambda of: sympy.log(factored(of)))
    return tidy(Signs(split.free_symbols).split_logarithms(split)) == 0


def _is_root(power: sympy.Expr) -> bool:
    return not power.exp.is_integer


def _coefficients(zero: sympy.Expr, unknown: sympy.Symbol) -> Substitution | None:
    """The numerator's coefficient of each power of the unknown, with the least power made 0."""
    if not zero.has(unknown) or is_long(zero):
        return None
    calls = [*zero.atoms(sympy.Function), *filter(_is_root, zero.atoms(sympy.Pow))]
    if any(call.has(unknown) and call.args[0] != unknown for call in calls if call.is_Pow):
        return None
    if any(call.has(unknown) for call in calls if not call.is_Pow):
        return None
    try:
        top = expanded(sympy.numer(factored(zero)))
    except TooLarge:
        return None
    coefficients: Substitution = {}
    for term in sympy.Add.make_args(top):
        coefficient, power = term.as_coeff_exponent(unknown)
        if coefficient.has(unknown) or not power.is_Rational:
            return None
        coefficients[power] = coefficients.get(power, 0) + coefficient
    return {power - min(coefficients): value for power, value in coefficients.items()}


def _linear_root(zero: sympy.Expr, unknown: sympy.Symbol) -> sympy.Expr | None:
    """Solve zero = 0, if it is linear in the unknown, or in a power of a positive one."""
    coefficients = _coefficients(zero, unknown)
    if not coefficients or len(coefficients) != 2:
        return None
    power = max(coefficients)
    ratio = tidy(-coefficients[0] / coefficients[power])
    # A whole power of the ratio would hide its sign, so that must be known.
    if power != 1 and not (unknown.is_positive and (power > 1 or Signs().of(ratio) == 1)):
        return None
    return raised(ratio, 1 / power)


def _rationalised(expression: sympy.Expr, radicand: sympy.Expr) -> sympy.Expr | None:
    """The expression as (p + q·radical)/r."""
    plain, parts = masked(expression)
    if is_long(plain) or sympy.Tuple(*parts.values(), radicand).has(_RADICAL, sympy.Function):
        return None
    top, bottom = sympy.together(plain).as_numer_denom()
    conjugate = bottom.xreplace({_RADICAL: -_RADICAL})
    try:
        top, bottom = (
            expanded(side * conjugate).replace(
                lambda part: part.is_Pow and part.base == _RADICAL,
                lambda part: radicand ** (part.exp // 2) * _RADICAL ** (part.exp % 2),
            )
            for side in (top, bottom)
        )
    except TooLarge:
        return None
    if tidy(bottom) == 0:
        return None
    return factored(top / bottom).xreplace(parts)
