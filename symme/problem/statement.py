"""The `Problem`: what the user stated, validated once and never changed."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from symme.arithmetic import ONE, Exact, Objects, identity, show
from symme.errors import InfeasibleError, InputError
from symme.problem.box import Box
from symme.problem.mappings import key_name, power_names, read_mapping
from symme.problem.moments import Moments, normalised
from symme.problem.numbers import as_entries, is_sequence, read_number
from symme.problem.priors import Prior, read_prior
from symme.problem.span import Span, find_span, span_of_powers
from symme.problem.supports import Interval, Support, read_support
from symme.problem.uncertainty import (
    Bounds,
    is_interval,
    most_misfit,
    read_noise,
)

if TYPE_CHECKING:
    from symme.problem.breaks import Break
    from symme.problem.evaluation import Formulas

ROUNDINGS = 8
"""How many times its last rounding a float may be off, since arithmetic went into it."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the entropy of f on the support, subject to E[g_r] = a_r (eq. 2)."""

    names: tuple[str, ...]
    """The constraints as the user wrote them, without the mass."""
    given: "Formulas | None"
    """The g_r; None when they are x, x**2, …"""
    table: Objects
    """Row r is for g_r, with g_0 = 1. Column 0 holds a_r; the others, what roundings may add."""
    span: Span
    support: Support
    prior: Prior | None = None
    breaks: tuple["Break", ...] = ()
    mass: Exact = ONE
    sampled: bool = False
    bounds: tuple[Bounds | None, ...] = ()
    """If any value is an interval, that of each constraint, or None for a plain value."""
    noise: Objects | None = None
    """The covariance Σ of the rows of `table`. The entropy then pays χ²/2 for moving them."""
    measured: Objects | None = None
    """The values as given, if noisy ones had to be reconciled with each other."""

    @functools.cached_property
    def targets(self) -> Objects:
        """`table` for the independent functions of the span, which the solver works with."""
        return self.table if self.span.plain else self.span.matrix @ self.table

    @property
    def size(self) -> int:
        """The number of independent constraints besides the mass."""
        return len(self.span.matrix) - 1

    @property
    def rounded(self) -> bool:
        return self.table.shape[1] > 1

    @property
    def stated_formulas(self) -> "Formulas":
        return powers(len(self.names)) if self.given is None else self.given

    @property
    def formulas(self) -> "Formulas":
        """The independent functions."""
        return powers(self.size) if self.span.formulas is None else self.span.formulas

    @functools.cached_property
    def target_noise(self) -> Objects:
        """`noise` for the independent functions."""
        return self.span.matrix @ self.noise @ self.span.matrix.T

    def settled(self, multipliers: Objects) -> "Problem":
        """The problem with plain values a + Σ·λ, which a density with these multipliers has."""
        if self.noise is None:
            return self
        table = self.table.copy()
        table[:, 0] += self.noise @ multipliers
        return replace(self, table=table, noise=None)

    def itself(self) -> "Problem":
        """For what takes a statement to be made later. Unlike a lambda, this pickles."""
        return self

    def leading(self, count: int) -> "Problem":
        """The problem with only the first `count` independent constraints."""
        formulas = self.span.formulas and self.span.formulas[:count]
        span = Span(formulas or None, self.span.matrix[: count + 1], (), self.span.polynomial)
        return replace(self, span=span)

    def combined(self, matrix: Objects) -> "Problem":
        """The problem that constrains these combinations (rows) of the independent functions."""
        import sympy

        functions = (sympy.Integer(1), *self.formulas)
        formulas = tuple(
            sympy.expand_mul(
                sympy.Add(*(rational(c) * g for c, g in zip(row, functions, strict=True)))
            )
            for row in matrix[1:]
        )
        return replace(
            self, span=Span(formulas, matrix @ self.span.matrix, (), self.span.polynomial)
        )


def state(
    constraints: Any,
    support: Any = None,
    points: Any = None,
    prior: Any = None,
    errors: Any = None,
    covariance: Any = None,
) -> Problem:
    """Read the arguments of `solve`."""
    prior, domain = read_prior(prior, read_support(support, points))
    return state_on(domain, constraints, prior, errors, covariance)


def state_on(
    domain: Any, constraints: Any, prior: Prior | None, errors: Any, covariance: Any
) -> Problem:
    """`state`, on a support that has been read. It may be a `Box`."""
    if isinstance(constraints, list | tuple) and any(map(is_interval, constraints[1:])):
        as_moments(constraints[:1])
        constraints = dict(enumerate(constraints))
    bounds: tuple[Bounds | None, ...] = ()
    mass_index: int | None = 0
    if isinstance(constraints, Mapping):
        variables = domain.names if isinstance(domain, Box) else ("x",)
        names, given, mass_index, values, bounds = read_mapping(constraints, variables)
        table, mass, sampled = normalised(values), values[0][0], False
    else:
        moments = as_moments(constraints)
        names, given = power_names(moments.order), None
        table, mass, sampled = moments.table, moments.exact_mass, moments.sampled
    if isinstance(errors, Mapping):
        errors = {key_name(key): error for key, error in errors.items()}
    if (noise := read_noise(errors, covariance, names, mass_index)) is not None:
        noise, noisy = noise / mass**2, np.diag(noise) != 0
        if any(noisy[r] and each for r, each in enumerate(bounds, 1)):
            raise InputError("A value has both an interval and an error. Give one or the other.")
        # An error covers the rounding of its value.
        table = table[:, np.append(True, table[~noisy, 1:].any(axis=0))]

    domain, breaks = _with_breaks(given, prior, domain)
    span = span_of(given, len(names), domain)
    problem = Problem(
        names, given, table, span, domain, prior, breaks, mass, sampled, bounds, noise
    )
    return problem if bounds else _reconciled(problem)


def only(problem: Problem, kept: list[int]) -> Problem:
    """The problem that leaves all but these constraints (counted from 0) free."""
    given = (
        None
        if problem.given is None and kept == list(range(len(kept)))
        else problem.stated_formulas
    )
    span = span_of((given and tuple(given[r] for r in kept)) or None, len(kept), problem.support)
    choice = identity(len(problem.table))[[0, *(r + 1 for r in kept)]]
    relations = tuple(relation @ choice for relation in span.relations)
    span = replace(span, matrix=span.matrix @ choice, relations=relations, plain=False)
    return _reconciled(replace(problem, span=span))


def span_of(given: "Formulas | None", count: int, support: Support | Box) -> Span:
    if isinstance(support, Box):
        from symme.problem.terms import span_on_box

        return span_on_box(given or (), support)
    if given is None and (isinstance(support, Interval) or len(support.values) > count):
        return span_of_powers(count)
    return find_span(powers(count) if given is None else given, support)


def with_prior(problem: Problem, formula: Any) -> Problem:
    """The same problem, with a formula for its prior."""
    prior, domain = read_prior(formula, problem.support)
    domain, breaks = _with_breaks(problem.given, prior, domain)
    return replace(problem, prior=prior, support=domain, breaks=breaks)


def _with_breaks(
    given: "Formulas | None", prior: Prior | None, support: Support
) -> tuple[Support, tuple["Break", ...]]:
    formulas = given or ()
    if prior is not None and prior.log_formula is not None:
        formulas += (prior.log_formula,)
    if not formulas or not isinstance(support, Interval):
        return support, ()
    from symme.problem.breaks import find_breaks

    return find_breaks(formulas, support)


def as_moments(constraints: Any) -> Moments:
    """Moments from a sequence of them, which must start with m0 = 1."""
    if isinstance(constraints, Moments):
        return constraints
    if not is_sequence(constraints):
        raise InputError(
            "Constraints are a sequence of moments [1, m1, m2, …], a mapping such as {'x': 0.5},"
            f" or a Moments; not {constraints!r:.60}."
        )
    entries = as_entries(constraints)
    first, radius = read_number(next(iter(entries), 0), "The moment of order 0")
    if abs(first - 1) > ROUNDINGS * radius:
        start = f"starts with {show(first, 17)}" if len(entries) else "is empty"
        raise InputError(
            f"Entry r of a sequence is E[x**r], so it must start with 1, but this one {start}."
            " Either add m0 = 1 in front or, if the first entry is the total mass, give it as"
            ' "1": {"1": mass, "x": …}. For samples, use fit.'
        )
    return Moments.from_raw(constraints)


@functools.cache
def powers(order: int) -> "Formulas":
    from symme.problem.formulas import X

    return tuple(X**r for r in range(1, order + 1))


def rational(value: Exact) -> Any:
    import sympy

    return sympy.Rational(int(value.numerator), int(value.denominator))


def _reconciled(problem: Problem) -> Problem:
    """The problem with its redundant values checked, or combined by their errors."""
    for relation in problem.span.relations:
        value, *roundings = relation @ problem.table
        if (noise := problem.noise) is not None:
            shared = noise @ relation
            variance = relation @ shared
            if variance and value**2 <= most_misfit(noise) * variance:
                table, measured = problem.table.copy(), problem.measured
                table[:, 0] -= shared * (value / variance)
                measured = problem.table[:, 0] if measured is None else measured
                noise = noise - np.outer(shared, shared) / variance
                problem = replace(problem, table=table, noise=noise, measured=measured)
                continue
        # Exact decimals of irrational values can agree only to the digits that they have.
        slack = (
            ROUNDINGS * sum(map(abs, roundings)) + abs(relation) @ abs(problem.table[:, 0]) / 10**15
        )
        if abs(value) > slack:
            last = int(np.flatnonzero(relation)[-1])
            others = [problem.names[r - 1] for r in np.flatnonzero(relation)[:-1] if r]
            cause = f"follows from {', '.join(others)}" if others else "is constant"
            sign = -1 if value > 0 else 1
            raise InfeasibleError(
                f"On {problem.support}, {problem.names[last - 1]} {cause}, so its mean must be"
                f" {show(problem.table[last, 0] - value, 15)}, not"
                f" {show(problem.table[last, 0], 15)}. Correct that value, or leave it out.",
                combination={
                    name: sign * float(c)
                    for name, c in zip(problem.names, relation[1:], strict=True)
                },
            )
    return problem
