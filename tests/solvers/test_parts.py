"""The test of the design: a new kind of part is one class, and every other part works with it."""

import itertools
import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
import sympy
from pytest import approx
from scipy import special

import symme
from symme import InfeasibleError, InputError, PrecisionError
from symme.distributions.maxent import density_of
from symme.distributions.report import account
from symme.problem.constraints import Functions
from symme.problem.domains import Box, Interval, read_interval
from symme.problem.formulas import X
from symme.problem.priors import read_prior
from symme.problem.problem import Problem
from symme.problem.records import PROBLEM
from symme.problem.rows import Rows
from symme.problem.scope import Scope
from symme.problem.statement import state
from symme.solvers.route import solve_problem
from symme.solvers.solution import Solution
from symme.storage.fields import record, whole
from symme.storage.stored import stored


@dataclass(frozen=True)
class Dice(Rows, kind="two dice"):
    """A new domain."""

    faces: int
    variables = ("a", "b")

    @property
    def columns(self):
        return np.array(list(itertools.product(range(1, self.faces + 1), repeat=2)), float).T

    def __str__(self):
        return f"two dice of {self.faces} faces"

    @classmethod
    def _record(cls):
        return record(cls, faces=whole(1))


@dataclass(frozen=True)
class Cosines(Functions):
    """A new kind of constraint."""

    count: int

    @property
    def formulas(self):
        return tuple(sympy.cos(k * X) for k in range(1, self.count + 1))


DICE = Dice(6)
A, B = DICE.columns


def masses(solution):
    return np.exp(solution.logpdf(DICE.values))


def normalised(weights):
    return weights / weights.sum()


@pytest.mark.parametrize("prior", [None, "a/b", A / B], ids=["none", "formula", "weights"])
def test_a_new_domain_takes_priors_and_is_reported_and_saved(prior):
    truth = normalised((1 if prior is None else A / B) * np.exp(0.3 * A - 0.2 * np.log(A + B)))
    values = {"a": truth @ A, "log(a + b)": truth @ np.log(A + B), "2*a + 1": truth @ (2 * A + 1)}
    solution = solve_problem(state(values, DICE, prior=prior))
    assert masses(solution) == approx(truth, rel=1e-11)
    report = account(solution)
    assert report.route == "block sums" and 0 < report.sensitivity < 1e-11
    assert max(map(abs, report.residuals.values())) < 1e-13

    saved = json.dumps([PROBLEM.write(solution.problem), stored(Solution).write(solution)])
    problem, exponent = json.loads(saved)
    loaded = stored(Solution).read(exponent)(PROBLEM.read(problem))
    assert loaded.problem.domain == DICE and (masses(loaded) == masses(solution)).all()


def test_a_new_domain_takes_intervals_and_errors():
    held = solve_problem(state({"a*b": (14, 20), "a - b": (-1, 1)}, DICE))
    assert held.means() == approx([14, 0], abs=1e-12) and held.multipliers()[2] == 0
    noisy = solve_problem(state({"a*b": 14}, DICE, errors=[0.5]))
    assert 12.25 < noisy.means()[0] < 14
    assert account(noisy).moved["a*b"] == approx(noisy.means()[0] - 14)


def test_a_new_domain_gets_the_refusals():
    with pytest.raises(InfeasibleError, match="two dice of 6 faces"):
        solve_problem(state({"a*b": 3, "a + b": 10}, DICE))
    with pytest.raises(InputError, match="at a = 1, b = 1"):
        state({"log(a - b)": 0}, DICE)
    with pytest.raises(PrecisionError):
        solve_problem(state({"a + 10**16": 1e16 + 4}, DICE))


@pytest.mark.parametrize("prior", [None, "exp(-cos(x))"])
@pytest.mark.parametrize("kind", ["exact", "interval", "error"])
def test_a_new_constraint_works_with_every_other_part(kind, prior, tmp_path):
    """With the mean of cos(x) alone, each answer is von Mises' density."""
    mean = special.i1(2) / special.i0(2)
    value, errors = ((mean, 1) if kind == "interval" else mean), [1e-7 * (kind == "error")]
    circle = read_interval((-math.pi, math.pi))
    targets = state({"x": value}, circle, errors=errors).targets
    problem = Problem.of(("cos(x)",), Cosines(1), circle, read_prior(prior, circle)[0], targets)
    density = density_of(solve_problem(problem))
    assert density.pdf(0.4) == approx(math.exp(2 * math.cos(0.4)) / math.tau / special.i0(2), 1e-5)
    assert abs(density.report.residuals["cos(x)"]) < 1e-12
    density.save(tmp_path / "d.json")
    assert symme.load(tmp_path / "d.json").pdf(0.4) == density.pdf(0.4)


@pytest.mark.parametrize(
    ("limits", "arguments", "named"),
    [
        ({"domains": (Box,)}, {}, r"the support \[0, inf\)"),
        ({"unbounded": False}, {}, "the unbounded support"),
        ({"priors": ()}, {"prior": "exp(-x)"}, "a prior"),
        ({"intervals": False}, {"constraints": [1, (1, 2)]}, "intervals"),
        ({"errors": False}, {"errors": [0.1]}, "errors"),
    ],
)
def test_a_scope_names_the_part_that_it_cannot_take(limits, arguments, named):
    problem = state(**{"constraints": [1, 1], "support": (0, math.inf)} | arguments)
    Scope("This", (Interval,)).require(problem)
    with pytest.raises(InputError, match=f"This cannot take .*{named}"):
        Scope("This", **limits).require(problem)


@pytest.mark.parametrize(
    ("arguments", "route"),
    [
        ({"constraints": [1, 0.4], "support": (0, 1)}, "Chebyshev series"),
        ({"constraints": [1, 0, 1]}, "Chebyshev series on a window"),
        ({"constraints": {"log(x)": -2}, "support": (0, 1)}, "adaptive mesh"),
        ({"constraints": [1, 4.5], "points": range(1, 7)}, "finite sum"),
        ({"constraints": {"x*y": 0.3}, "support": {"x": (0, 1), "y": (0, 1)}}, "tensor grid"),
    ],
)
def test_the_report_names_the_route(arguments, route):
    assert symme.solve(**arguments).report.route == route
