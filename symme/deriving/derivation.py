"""`derive`: Jaynes' argument for one problem, as SymPy objects and as a document."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from numpy.typing import ArrayLike

from symme.deriving.closed import ClosedForm, closed_form
from symme.deriving.document import Document
from symme.deriving.statement import (
    MAX_LISTED,
    MAX_VARIABLES,
    Axis,
    Statement,
    read_statement,
    statement_of,
)
from symme.deriving.steps import Step, closed_steps, general_steps
from symme.problem.limits import MAX_ORDER
from symme.problem.moments import Moments
from symme.results import Savable
from symme.storage.fields import FLAG, Field, checked, listed, need, optional, record
from symme.storage.lazy import EXPRESSION
from symme.symbolic.notation import NAME

TITLE = "Maximum-entropy derivation"


def derive(
    constraints: Sequence[object] | Mapping[Any, object] | ArrayLike | Moments,
    support: Sequence[object] | Mapping[Any, Sequence[object] | None] | None = None,
    *,
    points: Iterable[object] | None = None,
    prior: str | sympy.Expr | Sequence[object] | ArrayLike | None = None,
) -> "Derivation":
    """Derive the density of greatest entropy, step by step.

    Parameters
    ----------
    constraints : sequence, mapping or Moments
        A list of formulas, whose means become the symbols a_1, a_2, …; a mapping from formulas to
        numbers or symbols; or the moments [1, m1, m2, …]. Expressions may have free parameters.
    support : pair or mapping, optional
        The ends of an interval, as numbers or symbols, or a mapping from variables to such pairs.
        The default is the real line.
    points : iterable, optional
        The values of a discrete variable. `[0, 1, ...]` and `[1, 2, ..., "n"]` are runs of
        consecutive integers.
    prior : str, sympy.Expr or sequence, optional
        A formula, or a weight for each listed point.

    Returns
    -------
    Derivation
        Each step as SymPy objects, any closed form, and the whole as Markdown or LaTeX.

    Raises
    ------
    InputError
        If the statement is malformed, or has a value that is an interval or has an error.

    Examples
    --------
    >>> import symme
    >>> symme.derive({"x": "mu"}, support=(0, "inf")).closed_form.multipliers
    {lambda_0: log(mu), lambda_1: 1/mu}
    """
    return Derivation(read_statement(constraints, support, points, prior))


@dataclass(frozen=True, repr=False)
class Derivation(Savable, kind="derivation"):
    """Jaynes' argument for one problem, as SymPy objects.

    Each part is computed on first use. Integrals are evaluated only in `closed_form`.
    """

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
        """The entropy, less a multiple of each constraint."""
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
        """∂Γ/∂λr"""
        return self.statement.jaynes.gradient

    @property
    def hessian(self) -> sympy.Matrix:
        """∂²Γ/∂λr∂λs"""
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
        """The steps as a `Document`, to which more can be added."""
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
        """Only the statement is saved, since every step follows from it."""

        def build(
            axes: tuple[Axis, ...],
            functions: tuple[sympy.Expr, ...],
            values: tuple[sympy.Expr, ...],
            prior: sympy.Expr | None,
        ) -> Derivation:
            need(len(functions) == len(values), "each function needs a value")
            need(len({axis.variable for axis in axes}) == len(axes), "a variable has two axes")
            need((prior is None) == bool(axes[0].weights), "expected either a prior or weights")
            return cls(statement_of(functions, values, axes, prior))

        term = checked(
            EXPRESSION,
            lambda term: all(NAME.fullmatch(symbol.name) for symbol in term.free_symbols),
            "names that can be typeset",
        )
        axis = record(
            Axis,
            variable=checked(term, lambda term: term.is_Symbol, "a symbol"),
            lower=term,
            upper=term,
            discrete=FLAG,
            listed=listed(term, 0, MAX_LISTED),
            weights=listed(term, 0, MAX_LISTED),
        )
        axis = checked(
            axis, lambda axis: len(axis.weights) in (0, len(axis.listed)), "a weight for each point"
        )
        return record(
            build,
            axes=(listed(axis, 1, MAX_VARIABLES), "statement.axes"),
            functions=listed(term, 0, MAX_ORDER + 1),
            values=listed(term),
            prior=(optional(term), "statement.prior_formula"),
        )
