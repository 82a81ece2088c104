"""`derive`: Jaynes' argument for one problem, as SymPy objects and as a document."""

import functools
from dataclasses import dataclass
from typing import Any

import sympy

from symme.deriving.closed import ClosedForm, closed_form
from symme.deriving.document import Document
from symme.deriving.statement import Statement, read_statement
from symme.deriving.steps import Step, closed_steps, general_steps
from symme.results import Savable
from symme.storage.fields import Field

TITLE = "Maximum-entropy derivation"


def derive(
    constraints: Any, support: Any = None, *, points: Any = None, prior: Any = None
) -> "Derivation":
    """Derive the density of greatest entropy, step by step.

    Parameters
    ----------
    constraints
        A list of formulas, whose means become the symbols a_1, a_2, …; a mapping from formulas to
        numbers or symbols; or the moments [1, m1, m2, …]. Expressions may have free parameters.
    support
        The ends of an interval, as numbers or symbols, or a mapping from variables to such pairs.
        The default is the real line.
    points
        The values of a discrete variable. `[0, 1, ...]` and `[1, 2, ..., "n"]` are runs of
        consecutive integers.
    prior
        A formula, or a weight for each listed point.

    Examples
    --------
    >>> derive({"x": "mu"}, support=(0, "inf")).closed_form.multipliers
    {lambda_0: log(mu), lambda_1: 1/mu}
    """
    return Derivation(read_statement(constraints, support, points, prior))


@dataclass(frozen=True, repr=False)
class Derivation(Savable, kind="derivation"):
    """Each part is computed on first use. Integrals are evaluated only in `closed_form`."""

    statement: Statement

    @property
    def variables(self) -> tuple[sympy.Symbol, ...]:
        return tuple(axis.variable for axis in self.statement.axes)

    @property
    def functions(self) -> tuple[sympy.Expr, ...]:
        """g_1 … g_k"""
        return self.statement.jaynes.functions

    @property
    def values(self) -> tuple[sympy.Expr, ...]:
        """a_1 … a_k"""
        return self.statement.jaynes.values

    @property
    def multipliers(self) -> tuple[sympy.Symbol, ...]:
        """The symbols λ0 … λk."""
        return self.statement.jaynes.multipliers

    @property
    def lagrangian(self) -> sympy.Expr:
        return self.statement.jaynes.lagrangian

    @property
    def stationarity(self) -> sympy.Eq:
        """δL/δf = 0"""
        return sympy.Eq(self.statement.jaynes.variation, 0, evaluate=False)

    @property
    def density(self) -> sympy.Expr:
        """q·exp(-λ0 - Σ λr·gr)"""
        return self.statement.jaynes.density

    @property
    def partition(self) -> sympy.Expr:
        """Z = exp(λ0), as an integral or a sum."""
        return self.statement.jaynes.partition

    @property
    def equations(self) -> tuple[sympy.Eq, ...]:
        """The moment equations for λ1 … λk."""
        return self.statement.jaynes.equations

    @property
    def dual(self) -> sympy.Expr:
        """Γ = log Z + Σ λr·ar, whose least value is the entropy."""
        return self.statement.jaynes.dual

    @property
    def entropy(self) -> sympy.Expr:
        """λ0 + Σ λr·ar, at the solution; relative to the prior if there is one."""
        return self.statement.jaynes.dual_of(sympy.exp(self.multipliers[0]))

    @property
    def gradient(self) -> sympy.Matrix:
        return self.statement.jaynes.gradient

    @property
    def hessian(self) -> sympy.Matrix:
        return self.statement.jaynes.hessian

    @property
    def newton_step(self) -> sympy.MatrixExpr:
        """-H⁻¹·G, with the inverse left unevaluated."""
        hessian, gradient = map(sympy.ImmutableMatrix, (self.hessian, self.gradient))
        return sympy.MatMul(-1, sympy.Inverse(hessian), gradient) if self.functions else gradient

    @functools.cached_property
    def closed_form(self) -> ClosedForm | None:
        """Z evaluated, and what follows from it; None if no rule gives it a finite value."""
        return closed_form(self.statement)

    @functools.cached_property
    def steps(self) -> tuple[Step, ...]:
        """The argument in order, each step with its explanation and equations."""
        closing = closed_steps(self.statement.jaynes, self.closed_form)
        return (*general_steps(self.statement), *closing)

    def document(self, title: str = TITLE) -> Document:
        document = Document(str(title))
        for step in self.steps:
            step.write(document.heading(step.title))
        return document

    def to_markdown(self, title: str = TITLE) -> str:
        """The derivation as Markdown that GitHub renders."""
        return self.document(title).to_markdown()

    def to_latex(self, title: str = TITLE) -> str:
        """The derivation as a whole LaTeX document."""
        return self.document(title).to_latex()

    def _repr_markdown_(self) -> str:
        return self.document()._repr_markdown_()

    def __repr__(self) -> str:
        pairs = zip(self.functions, self.values, strict=True)
        return f"<Derivation: {', '.join(f'E[{g}] = {a}' for g, a in pairs) or 'no constraints'}>"

    @classmethod
    def _record(cls) -> Field:
        from symme.deriving.records import DERIVATION

        return DERIVATION
