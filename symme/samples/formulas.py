"""Fitting the sample means of formulas."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Floats, to_floats
from symme.distributions.bands import FormulaSampling
from symme.distributions.maxent import Density
from symme.errors import InputError
from symme.problem.arguments import is_sequence
from symme.problem.domains import Interval
from symme.problem.evaluation import Expressions, float_table
from symme.problem.formulas import as_formula
from symme.problem.limits import MAX_CONSTRAINTS
from symme.problem.samples import Samples, chunks, refuse_ambiguous_weights
from symme.problem.statement import state
from symme.solvers.route import solve_as
from symme.solvers.solution import IntervalSolution


def fit_formulas(samples: Samples, constraints: Any, support: Interval) -> Density:
    """The density that has the sample's mean of each formula."""
    if isinstance(constraints, Mapping) or not is_sequence(constraints):
        raise InputError(
            'constraints must be a list of formulas, such as ["x", "log(x)"], whose means the'
            f" sample gives; not {constraints!r:.60}."
        )
    if not 0 < len(constraints) <= MAX_CONSTRAINTS:
        raise InputError(f"Give from 1 to {MAX_CONSTRAINTS} formulas, not {len(constraints)}.")
    given = {key: as_formula(key) for key in constraints}
    # The mass is always matched, and is the sample's own.
    stated = {key: formula for key, formula in given.items() if formula != 1}
    formulas = tuple(stated.values())
    means = np.zeros(len(formulas))
    for table, shares, _ in _tables(samples, formulas):
        means += (table * shares).sum(axis=1)
    scatter, squares = np.zeros((len(means), len(means))), 0.0
    for table, _, squared in _tables(samples, formulas):
        centred = (table - means[:, None]) * np.sqrt(squared)
        with np.errstate(over="ignore"):
            scatter += centred @ centred.T
        squares += float(squared.sum())
    problem = state(dict(zip(stated, means.tolist(), strict=True)), support)
    solution = solve_as(
        IntervalSolution, problem.with_targets(mass=mpq(samples.mass), sampled=True)
    )
    if samples.weighting.could_be_counts(samples.values):
        return Density(solution, refuse_ambiguous_weights)
    independent = to_floats(solution.problem.span.matrix[1:, 1:])
    covariance = independent @ scatter @ independent.T / squares
    return Density(solution, functools.partial(FormulaSampling, covariance, 1 / squares))


def _tables(samples: Samples, formulas: Expressions) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Piece by piece: the formulas at the rows with weight, their shares and squared shares."""
    for start, x, _ in chunks(samples.values, None):
        rows = slice(start, start + len(x))
        shares = samples.weighting.shares(rows)
        kept = np.flatnonzero(shares)
        table = float_table(formulas, x[kept])
        if not np.isfinite(table).all():
            row, column = np.argwhere(~np.isfinite(table))[0]
            raise InputError(
                f"{formulas[row]} is not a finite number at sample {start + kept[column]} (counting"
                f" from 0), which is {x[kept[column]]:.15g}. Drop it, or change the formula."
            )
        yield table, shares[kept], samples.weighting.squares(rows)[kept]
