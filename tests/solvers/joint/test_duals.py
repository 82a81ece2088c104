"""The tensor kernel against SymPy's derivatives, and the linearisation that it gives."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symme
from symme.problem.statement import state
from symme.problem.terms import expand
from symme.quadrature.tensor import Frame
from symme.solvers.joint.basis import basis_in
from symme.solvers.joint.duals import dual_at, dual_on
from symme.solvers.joint.layout import GridLayout
from symme.symbolic.lambdified import LambdifiedDual


def powers(names, order):
    terms = itertools.combinations_with_replacement(["1", *names], order)
    return ["*".join(term) for term in terms][1:]


CONSTRAINTS = [
    ("xy", powers("xy", 4)),
    ("xyz", powers("xyz", 3)),
    ("xyzw", powers("xyzw", 2)),
    ("xy", ["x*y", "x**3 + y"]),
    ("xy", ["x", "exp(x)", "y*exp(x)", "sin(3*y)"]),
    ("xyz", ["x*cos(z)", "y**2*z", "exp(x)*exp(y)"]),
]


@pytest.mark.parametrize(("names", "formulas"), CONSTRAINTS)
@settings(max_examples=10, deadline=None)
@given(seed=st.integers(0, 2**32), count=st.integers(2, 7), spread=st.sampled_from([0, 1, 100]))
def test_the_tensor_kernel_agrees_with_sympy(names, formulas, seed, count, spread):
    random, size = np.random.default_rng(seed), len(names)
    problem = state(dict.fromkeys(formulas, 0), dict.fromkeys(names, (0, 1)))
    box, expansion = problem.box, expand(problem.formulas, problem.box)
    frame = Frame(random.uniform(0.4, 0.6, size), random.uniform(0.6, 1, size), np.eye(size))
    basis = basis_in(frame, expansion, box)
    grid = GridLayout(box, expansion).grid(frame, [[s.lower, s.upper] for s in box.sides], count)
    grid = grid.with_axis(seed % size, grid.axes[seed % size].checking())
    targets = random.uniform(-1, 1, problem.size)
    multipliers = random.normal(0, spread, problem.size)

    points, log_weights = grid.place(grid.lines, crossed=True)
    table = basis.table(points)
    table[0] = log_weights.ravel()
    derived = dual_at(LambdifiedDual(table, targets), multipliers)
    compiled = dual_at(dual_on(basis, grid, targets, None, dense=False), multipliers)
    for found, expected in zip(compiled, derived, strict=True):
        assert found == pytest.approx(expected, rel=0, abs=1e-13 * (1 + abs(multipliers).sum()))


@pytest.mark.parametrize("constraint", ["x*y", "abs(x - y)"])
def test_the_linearisation_standardises_a_constraint(constraint):
    d = symme.solve({constraint: "0.3"}, dict.fromkeys("xy", (0, 1)))
    deviation = d.expect(f"({constraint} - 0.3)**2") ** 0.5
    table = d.problem.independent_targets.table
    assert d.solution.linearisation.whitened(table) == pytest.approx(0, abs=1e-9)
    table = d.problem.independent_targets.table.copy()
    table[1] += 1
    assert abs(d.solution.linearisation.whitened(table)) == pytest.approx(1 / deviation)
