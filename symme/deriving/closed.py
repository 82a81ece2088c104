"""From the partition function in closed form to the multipliers, the density and the entropy."""

import enum
import functools
from dataclasses import replace
from typing import Any

import sympy

from symme._core.threads import uses_sympy
from symme.deriving import names
from symme.deriving.algebra import (
    TooLarge,
    expanded,
    exponential,
    raised,
    split_logarithm,
    substituted,
    tidy,
)
from symme.deriving.document import Step, said
from symme.deriving.existence import Hull, hull, ranges
from symme.deriving.forms import ClosedForm, Reduced
from symme.deriving.gaussian import multivariate_normal
from symme.deriving.inversion import Inversion, parametrised, radial
from symme.deriving.moments import moments
from symme.deriving.partition import evaluate, partition
from symme.deriving.signs import Signs, all_positive, comparison, joined_logarithms, powers_in
from symme.deriving.special import derivative
from symme.deriving.statement import Statement, statement_of
from symme.deriving.steps import closed_steps
from symme.deriving.terms import Evaluated
from symme.symbolic.notation import equal


class Open(enum.Enum):
    """Why a problem has no closed form."""

    NO_RULE = enum.auto()
    DIVERGES = enum.auto()


@uses_sympy
def closed_form(statement: Statement) -> ClosedForm | Open:
    try:
        if normal := multivariate_normal(statement):
            return normal
        if not (evaluated := evaluate(statement)):
            return Open.NO_RULE
        solver = _Solver(statement, *evaluated)
        if solver.never_converges():
            return Open.NO_RULE if solver.has_edges or solver.assumed else Open.DIVERGES
        closed = solver.closed_form()
        if not closed.reduced:
            return closed
        return _at_the_prior(statement, closed) or _if_positive(statement) or closed
    except TooLarge:
        return Open.NO_RULE


def _at_the_prior(statement: Statement, closed: ClosedForm) -> ClosedForm | None:
    """The solution with zero multipliers, if that is where the formula for Z is only a limit."""
    jaynes = statement.jaynes
    level, *unknowns = jaynes.multipliers
    zeros = dict.fromkeys(unknowns, sympy.S.Zero)
    if not any(zero.xreplace(zeros) == 0 for zero in closed.removable):
        return None
    bare = statement_of((), (), statement.axes, jaynes.prior)
    if not isinstance(base := closed_form(bare), ClosedForm) or not base.multipliers:
        return None
    for function, value in zip(jaynes.functions, jaynes.values, strict=True):
        mean = moments(bare, base, (function,))((1,))
        if mean is None or tidy(mean - value) != 0:
            return None
    explanation = said("The stated values are the means in the limit of zero multipliers.")
    step = Step("Multipliers", explanation, (equal(level, base.multipliers[level]),))
    return replace(
        closed,
        family=base.family,
        solved=zeros,
        remaining=(),
        multipliers=base.multipliers | zeros,
        reduced=None,
        admissible=sympy.true,
        necessary=sympy.true,
        density=base.density,
        entropy=base.entropy,
        relative_entropy=base.relative_entropy,
        steps=(*closed.steps[:2], step, base.steps[-1]),
    )


def _if_positive(statement: Statement) -> ClosedForm | None:
    """Which root of a sum's quadratic is the solution can depend on the parameters' signs."""
    doubtful = [free for free in statement.shaping if free.is_positive is None]
    if not doubtful or not statement.axes[0].discrete:
        return None
    evaluated = evaluate(statement, doubtful)
    closed = _Solver(statement, *evaluated).closed_form() if evaluated else None
    return closed if closed and closed.multipliers else None


class _Solver:
    """Works in `statement`, whose parameters carry their assumptions, and answers in `stated`."""

    def __init__(self, stated: Statement, statement: Statement, found: Evaluated) -> None:
        self.stated, self.statement, self.found = stated, statement, found
        self.jaynes = statement.jaynes
        self.unknowns = list(self.jaynes.multipliers[1:])
        self.has_edges = sympy.Tuple(*found.edges).has(*self.unknowns)
        own = {free.name: free for free in stated.parameters}
        self.own = {twin: own[twin.name] for twin in statement.parameters}
        self.assumed = [
            free for twin, free in self.own.items() if twin.is_positive and not free.is_positive
        ]
        self.means = _means(found.value, self.unknowns)
        self.reducible = _relative_to_first_term(found.value)
        self.reducible_means = _means(self.reducible, self.unknowns)
        taken = [*statement.parameters, *statement.variables]
        self.parameters = parametrised(found, self.reducible_means, self.unknowns, taken)

    def never_converges(self) -> bool:
        return any(tidy(self.parameters.of(need)).is_nonpositive for need in self.found.positive)

    @functools.cached_property
    def inversion(self) -> Inversion:
        values = {}
        for index, bounds in enumerate(ranges(self.statement)):
            fact = "positive" if bounds and bounds[0].is_nonnegative else "real"
            values[sympy.Symbol(f"_value{index:02}", **{fact: True})] = self.jaynes.values[index]
        if polar := radial(split_logarithm(self.found.value), self.parameters, values):
            return polar
        means = zip(self.parameters.of(self.reducible_means), values, strict=True)
        inversion = Inversion(self.parameters, values, {a: tidy(mean) for mean, a in means})
        inversion.eliminate()
        return inversion

    def at(self, expression: sympy.Expr) -> sympy.Expr:
        """An expression in the multipliers, at the solution."""
        return self.inversion.at(self.inversion.parameters.of(expression))

    def closed_form(self) -> ClosedForm:
        found, inversion, jaynes = self.found, self.inversion, self.jaynes
        needs, admissible, necessary = self._existence()
        pairs = zip(self.means, jaynes.values, strict=True)
        remaining = tuple(equal(mean, value) for mean, value in pairs)
        family, multipliers, reduced = found.family, None, None
        solved: dict[sympy.Symbol, sympy.Expr] = {}
        density, entropy = jaynes.kernel / found.value, jaynes.dual_of(found.value)
        if admissible != sympy.false:
            solution = self._solution(needs)
            family = names.member(family, [self.at(shape) for shape in found.shapes])
            if inversion.unknowns or inversion.left:
                reduced = solution
                solved, remaining = self._in_multipliers(solution) or (solved, remaining)
            else:
                multipliers, remaining = solution.multipliers, ()
                solved = {unknown: multipliers[unknown] for unknown in self.unknowns}
                density, entropy = solution.density, solution.relative_entropy
        convergent = Signs(found.positive)
        fields = {
            "partition": found.value,
            "removable": tuple(zero for zero in found.removable if not convergent.of(zero)),
            "means": tuple(self.means),
            "solved": solved,
            "remaining": remaining,
            "multipliers": multipliers,
            "reduced": reduced,
            "density": density,
            "entropy": self.statement.shannon_entropy(entropy, density),
            "relative_entropy": entropy,
        }
        closed = ClosedForm(
            family=family,
            assumptions=all_positive(self.assumptions),
            conditions=self._condition(list(found.positive)),
            admissible=admissible,
            necessary=necessary,
            method=found.method,
            **self._as_stated(fields),
        )
        means = [tidy(self.parameters.of(mean)) for mean in self.reducible_means]
        steps = closed_steps(self.stated, closed, inversion, means)
        return replace(closed, steps=tuple(steps))

    def _as_stated(self, value: Any) -> Any:
        """The value, or those in it, with the user's own symbols."""
        if isinstance(value, Reduced):
            return Reduced(**self._as_stated(vars(value)))
        if isinstance(value, dict):
            return {key: self._as_stated(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._as_stated, value))
        if isinstance(value, sympy.Eq):
            return equal(*self._as_stated(value.args))
        return value if value is None else value.xreplace(self.own)

    @functools.cached_property
    def assumptions(self) -> list[sympy.Expr]:
        """What is taken to be positive, in the user's own symbols."""
        needs = [need for need in self.found.positive if not need.has(*self.unknowns)]
        inspected = self.inversion.inspected.items()
        needs += [shape for name, shape in inspected if name.is_positive]
        return [*self.assumed, *self._as_stated(tuple(needs))]

    def _condition(self, positive: list[sympy.Expr]) -> sympy.Basic:
        return all_positive(self._as_stated(tuple(positive)), given=self.assumptions)

    def _existence(self) -> tuple[list[sympy.Expr], sympy.Basic | None, sympy.Basic]:
        """What is positive at a solution; the exact condition if known; and a necessary one."""
        inversion = self.inversion
        region = hull(self.statement, tuple(inversion.values))
        fixed = [need for need in self.found.positive if not need.has(*self.unknowns)]
        needs = [*fixed, *(tidy(substituted(gap, inversion.values)) for gap in region.positive)]
        necessary = self._condition(needs)
        gaps = [tidy(substituted(zero, inversion.values)) for zero in inversion.zeros]
        if necessary == sympy.false or any(gap.is_number and gap.is_nonzero for gap in gaps):
            return needs, sympy.false, sympy.false
        if not inversion.unknowns and not inversion.left:
            positive = [name for name in inversion.parameters.definitions if name.is_positive]
            roots = [*map(inversion.at, [*inversion.needs, *positive])]
            roots += [self.at(need) for need in self.found.positive]
            if inversion.inspected:
                ranged = [value for name, value in inversion.values.items() if name.is_positive]
                necessary = self._condition(needs := [*ranged, *roots])
            elif not region.exact or self.has_edges:
                necessary = self._condition(needs := [*needs, *roots])
            return [*needs, *roots], necessary, necessary
        if region.exact and not self.has_edges:
            return needs, necessary, necessary
        if (slack := self._slack_at_the_edge(region)) is None:
            return needs, None, necessary
        slack = self._as_stated(slack)
        bound = comparison(slack, strict=False) if slack.free_symbols else slack >= 0
        return needs, necessary & bound, necessary & bound

    def _slack_at_the_edge(self, region: Hull) -> sympy.Expr | None:
        """Given E[g] and E[g²], how far the second is below its value when its multiplier is zero.

        No finite multiplier raises it past that value, so the entropy then has no maximum.
        """
        jaynes = self.jaynes
        if not region.exact or len(self.unknowns) != 2 or jaynes.prior != 1:
            return None
        for r, s in ((0, 1), (1, 0)):
            function, value = jaynes.functions[r], jaynes.values[r]
            if jaynes.functions[s] != function**2:
                continue
            face = statement_of((function,), (value,), self.statement.axes, jaynes.prior)
            closed, found = closed_form(face), partition(face)
            if isinstance(closed, ClosedForm) and closed.multipliers and found and not found.edges:
                variance = -closed.means[0].diff(face.jaynes.multipliers[1])
                return tidy(substituted(variance, closed.solved) + value**2) - jaynes.values[s]
        return None

    def _solution(self, needs: list[sympy.Expr]) -> Reduced:
        inversion, jaynes = self.inversion, self.jaynes
        widths = [axis.upper - axis.lower for axis in self.statement.axes if not axis.discrete]
        known = [inversion.parameters.of(need) for need in self.found.positive]
        known += [width for width in widths if width.is_finite]
        signs = Signs([*needs, *known])
        split = signs.split_logarithms
        value = inversion.parameters.of(self.reducible)
        # A radical can be cleared from the whole of Z, but not from its factors.
        log_z = signs.logarithm(value) if inversion.radicand is None else sympy.log(value)
        level = split(sympy.Add(*map(inversion.at, sympy.Add.make_args(log_z))))
        multipliers = [split(self.at(unknown)) for unknown in self.unknowns]
        at_values = sympy.Add(
            *(m * a for m, a in zip(self.unknowns, inversion.values, strict=True))
        )
        exponent = sympy.Add(*(m * g for m, g in zip(multipliers, jaynes.functions, strict=True)))
        solved = (joined_logarithms(each, signs, ()) for each in (level, *multipliers))
        entropy = level + split(self.at(at_values))
        definitions = inversion.parameters.definitions
        return Reduced(
            unknowns={name: definitions[name] for name in sorted(inversion.unknowns, key=str)},
            equations=tuple(_separated(zero, inversion) for zero in inversion.zeros),
            multipliers=dict(zip(jaynes.multipliers, solved, strict=True)),
            density=_density(-level - exponent, self.statement, signs),
            relative_entropy=joined_logarithms(entropy, signs, jaynes.values),
        )

    def _in_multipliers(self, reduced: Reduced) -> tuple[dict[Any, Any], Any] | None:
        """The isolated multipliers and the equations left, if the unknowns are as many others."""
        free = [m for m in self.unknowns if sympy.Tuple(*reduced.unknowns.values()).has(m)]
        if len(free) != len(reduced.unknowns):
            return None

        def back(expression: sympy.Expr) -> sympy.Expr:
            return expression.xreplace(reduced.unknowns)

        solved = {m: back(reduced.multipliers[m]) for m in self.unknowns if m not in free}
        return solved, tuple(equal(*map(back, equation.args)) for equation in reduced.equations)


def _means(value: sympy.Expr, unknowns: list[sympy.Symbol]) -> sympy.Tuple:
    means = (-derivative(split_logarithm(value), unknown) for unknown in unknowns)
    if value.has(sympy.sinh):
        means = (
            mean.replace(sympy.cosh, lambda z: sympy.coth(z) * sympy.sinh(z)) for mean in means
        )
    return sympy.Tuple(*map(tidy, means))


def _relative_to_first_term(value: sympy.Expr) -> sympy.Expr:
    """A sum of two exponentials as one times (1 + their ratio), so that only the gap matters."""
    if not value.is_Add or len(value.args) != 2:
        return value
    (a, first), (b, second) = (t.as_independent(sympy.exp, as_Add=False) for t in value.args)
    if first.func is not sympy.exp or second.func is not sympy.exp:
        return value
    return first * (a + b * exponential(tidy(second.args[0] - first.args[0])))


def _separated(zero: sympy.Expr, inversion: Inversion) -> sympy.Eq:
    """zero = 0, with the unknowns on the left and, as far as can be, the values on the right."""
    unknowns = inversion.unknowns
    split = Signs().split_logarithms(zero)
    if split.has(sympy.log) or not split.is_Add:
        split = expanded(split)
    constant, left = split.as_independent(*unknowns, as_Add=True)
    scale, rest = tidy(left).as_independent(*unknowns, as_Add=False)
    left, right = (rest, -constant / scale) if scale.is_nonzero else (left, -constant)
    sample = left.xreplace(dict.fromkeys(unknowns, sympy.S(2))) if right.is_Add else right
    if sample.is_negative if sample.is_number else sample.could_extract_minus_sign():
        left, right = -left, -right
    return equal(*(tidy(substituted(side, inversion.values)) for side in (left, right)))


def _density(exponent: sympy.Expr, statement: Statement, signs: Signs) -> sympy.Expr:
    """q·exp(exponent) as a textbook has it: powers in front, and a square completed."""
    variables, prior = statement.variables, statement.jaynes.prior
    squared = [
        power.base
        for power in sympy.ordered(expanded(exponent).atoms(sympy.Pow))
        if power.base.func is sympy.log and power.has(*variables)
    ]
    front = sympy.S.One
    if squared:  # The exponent is quadratic in log x, as the lognormal's is, beside its 1/x.
        hidden = sympy.Symbol("_logarithm", real=True)
        exponent = exponent.xreplace({squared[0]: hidden}) + hidden
        front = 1 / squared[0].args[0]
    powers, rest = powers_in(exponent)
    for factor in sympy.Mul.make_args(prior):
        if factor.func is sympy.exp:
            rest += factor.args[0]
        else:
            front *= factor
    rest = signs.oriented(rest)
    if squared:
        rest = rest.xreplace({hidden: squared[0]})
    return front * sympy.Mul(*(raised(base, power) for base, power in powers)) * exponential(rest)
