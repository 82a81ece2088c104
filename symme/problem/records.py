"""The record of a problem: what the user stated, and the functions that the solution is in."""

from typing import Any

import numpy as np

from symme._core.linalg import identity
from symme._core.numbers import ONE, Exact, Objects
from symme.problem.constraints import Constraints, Formulas, Powers, Span
from symme.problem.domains import (
    Box,
    Domain,
    FiniteDomain,
    Interval,
)
from symme.problem.limits import MAX_BREAKS, MAX_CONSTRAINTS, MAX_ORDER
from symme.problem.priors import FormulaPrior, Prior
from symme.problem.problem import Problem
from symme.problem.span import span_of_powers
from symme.problem.targets import Targets
from symme.storage.fields import (
    END,
    EXACT,
    FLAG,
    TEXT,
    checked,
    exacts,
    listed,
    need,
    need_shape,
    optional,
    record,
    whole,
)
from symme.storage.lazy import CONSTANT, EXPRESSION
from symme.storage.stored import stored

FORMULAS = listed(EXPRESSION, 0, MAX_CONSTRAINTS)
PLACE = checked(EXACT, lambda value: abs(value) < 1e308, "a number within the range of floats")
SINGULARITY = optional(CONSTANT)


def need_variables(formulas: Any, names: tuple[str, ...]) -> None:
    """Formulas are compiled to be evaluated, so they must name nothing but their variables."""
    if formulas:
        from symme.problem.formulas import symbol

        used = set().union(*(formula.free_symbols for formula in formulas))
        need(used <= set(map(symbol, names)), "a formula has an unknown variable")


INTERVAL, BOX = Interval._record(), Box._record()


def _span(formulas: Any, combinations: Objects, relations: Any, polynomial: bool) -> Span:
    size, width = combinations.shape
    need(formulas is None or len(formulas) == size - 1, "each function needs a combination")
    need(all(len(row) == width for row in relations), "a relation has the wrong length")
    need(0 < size <= width <= MAX_CONSTRAINTS + 1, "there are more functions than constraints")
    plain = size == width and bool((combinations == identity(size)).all())
    functions = Powers(size - 1) if formulas is None else Formulas(formulas, polynomial)
    return Span(functions, combinations, relations, plain)


def _break(point: Exact, singularity: Any) -> Any:
    from symme.problem.breakpoints import Break

    return Break(point, singularity)


def _problem(
    *,
    names: tuple[str, ...],
    formulas: Any,
    values: Objects,
    roundings: tuple[Objects, ...],
    mass: Exact,
    sampled: bool,
    support: Any,
    prior: Prior | None,
    intervals: Any,
    covariance: Objects | None,
    measured: Objects | None,
    misfit: int | None,
    noise_scale: Exact | None,
    independent: Span | None,
    breaks: Any,
) -> Problem:
    count = len(names)
    span = independent or span_of_powers(count)
    for column in (values, *roundings, *([] if measured is None else [measured]), span.matrix[0]):
        need_shape("a list with an entry for 1 and each constraint", column, count + 1)
    for each in (formulas, intervals):
        need(each is None or len(each) == count, "expected an entry for each constraint")
    joint, spanning = isinstance(support, Box), _formulas_of(span.functions)
    all_formulas = isinstance(prior, FormulaPrior | None) and None not in (formulas, spanning)
    need(all_formulas or not joint, "a box takes only formulas")
    need_variables((*(formulas or ()), *(spanning or ())), support.variables)
    need(values[0] == 1 and mass > 0, "the mass is wrong")
    need(spanning or len(span.matrix) <= MAX_ORDER + 1, "the order is too high")
    if covariance is not None:
        need_shape("covariance", covariance, count + 1, count + 1)
    if prior and prior.weights is not None:
        need(isinstance(support, FiniteDomain), "a prior of weights needs points")
        need_shape("the prior", prior.weights, len(support.values))
    if isinstance(prior, FormulaPrior):
        need_variables([prior.log_formula], support.variables)
        prior = FormulaPrior(prior.log_formula, prior.text, support)
    need(isinstance(support, Interval) or not breaks, "only an interval has breaks")
    stated = Powers(count) if formulas is None else Formulas(formulas)
    table = np.column_stack([values, *roundings])
    targets = Targets(
        table, mass, sampled, intervals or (), covariance, measured, misfit, noise_scale or ONE
    )
    return Problem(Constraints(names, stated, span), support, prior, targets, breaks or ())


def _formulas_of(functions: Any) -> Any:
    """A file leaves out formulas that are just the powers."""
    return None if isinstance(functions, Powers) else functions.formulas


def _noise_scale(problem: Problem) -> Exact | None:
    return None if problem.targets.noise_scale == 1 else problem.targets.noise_scale


def _independent(problem: Problem) -> Span | None:
    return None if problem.span.is_identity and problem.has_power_moments else problem.span


_BREAK = record(_break, point=PLACE, singularity=(SINGULARITY, "origin"))
_BOUNDS = checked(listed(END, 2, 2), lambda ends: ends[0] < ends[1], "a lower and an upper end")
_EXPRESSIONS = optional(FORMULAS)
_SPAN = record(
    _span,
    formulas=(_EXPRESSIONS, lambda span: _formulas_of(span.functions)),
    combinations=(exacts(2), "matrix"),
    relations=listed(exacts(1)),
    polynomial=(FLAG, "functions.polynomial"),
)
_ANY_PROBLEM = record(
    _problem,
    names=listed(TEXT, 0, MAX_CONSTRAINTS),
    formulas=(_EXPRESSIONS, lambda problem: _formulas_of(problem.constraints.stated)),
    values=(exacts(1), lambda problem: problem.targets.values),
    roundings=(listed(exacts(1)), lambda problem: problem.targets.table.T[1:]),
    mass=(EXACT, "targets.mass"),
    sampled=(FLAG, "targets.sampled"),
    support=(stored(Domain), "domain"),
    prior=optional(stored(Prior)),
    intervals=(optional(listed(optional(_BOUNDS))), lambda problem: problem.targets.bounds or None),
    covariance=(optional(exacts(2)), "targets.noise"),
    measured=(optional(exacts(1)), "targets.measured"),
    misfit=(optional(whole(0)), "targets.misfit"),
    noise_scale=(
        optional(checked(EXACT, lambda scale: scale > 0, "a positive number")),
        _noise_scale,
    ),
    independent=(optional(_SPAN), _independent),
    breaks=(optional(listed(_BREAK, 0, MAX_BREAKS)), lambda problem: problem.breaks or None),
)
PROBLEM = checked(_ANY_PROBLEM, lambda given: not isinstance(given.domain, Box), "one variable")
JOINT_PROBLEM = checked(_ANY_PROBLEM, lambda given: isinstance(given.domain, Box), "a box")
