"""Jaynes' solution for unspecified constraints, whose derivatives the solvers evaluate."""

import sympy

from symme.deriving.document import Document
from symme.deriving.statement import Axis, Statement
from symme.deriving.steps import general_steps
from symme.symbolic.jaynes import generic
from symme.symbolic.notation import Label


def build():
    problem = generic(2)
    axis = Axis(*problem.partition.limits[0])
    document = Document("Jaynes' solution").text(
        "Of all densities with given means of some functions, which has the greatest entropy? Two"
        " functions, {} and {}, show every step; more of them only add terms.",
        *problem.functions,
    )
    for step in general_steps(Statement(problem, (axis,))):
        step.write(document.heading(step.title))

    t = sympy.Symbol("t", positive=True)
    f, h = sympy.symbols("f h", positive=True)
    phi = Label(r"\phi(h/f)")
    gap = t * sympy.log(t) - t + 1
    document.heading("No other density does better").text(
        "Let {} be any density that meets the constraints. Since {} is a combination of the"
        " constrained functions, it has the same mean under {} as under {}. Both have mass 1, so"
        " the entropy of {} less that of {} is the integral of",
        *(h, sympy.log(f), h, f, f, h),
    )
    document.checked(
        h * sympy.log(h) - h * sympy.log(f) - h + f,
        f * phi,
        by=lambda zero: sympy.expand(zero.subs(phi, gap.subs(t, h / f))),
    )
    document.text("where").computed(Label(r"\phi(t)"), gap)
    document.text("This function is strictly convex, and it and its slope vanish at 1:")
    document.computed(Label(r"\phi''(t)"), gap.diff(t, 2))
    document.computed(Label(r"\phi(1)"), gap.subs(t, 1))
    document.computed(Label(r"\phi'(1)"), gap.diff(t).subs(t, 1))
    return document.text("So the difference is positive unless the two agree almost everywhere.")
