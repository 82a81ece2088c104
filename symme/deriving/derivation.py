"""`derive`: Jaynes' argument for one problem, as SymPy objects and as a document."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from numpy.typing import ArrayLike

from symme.deriving.closed import Open, closed_form
from symme.deriving.document import Document, Step
from symme.deriving.forms import ClosedForm
from symme.deriving.reading import read_statement
from symme.deriving.series import Series, series
from symme.deriving.statement import MAX_LISTED, MAX_VARIABLES, Axis, Statement, statement_of
from symme.deriving.steps import apart_from, brief_problem, general_steps, open_step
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
        An end may depend on an earlier variable. The default is the real line.
    points : iterable, optional
        The values of a discrete variable, as numbers or symbols. `[0, 1, ...]` and
        `[1, 2, ..., "n"]` are runs of consecutive integers.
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
        return self.statement.variables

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
    def relative_entropy(self) -> sympy.Expr:
        """λ0 + Σ λr·ar: the greatest value of -E[log(f/q)], where q is the prior or 1."""
        return self.statement.jaynes.dual_of(sympy.exp(self.multipliers[0]))

    @property
    def entropy(self) -> sympy.Expr:
        """Shannon's entropy -E[log f], at the solution."""
        return self.statement.shannon_entropy(self.relative_entropy, self.density)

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
    def _outcome(self) -> ClosedForm | Open:
        return closed_form(self.statement)

    @property
    def closed_form(self) -> ClosedForm | None:
        """Z evaluated, and what follows from it; None if no rule gives it a finite value."""
        return self._outcome if isinstance(self._outcome, ClosedForm) else None

    @property
    def diverges(self) -> bool | None:
        """Whether Z is infinite for all multipliers; None if that is not known."""
        return None if self._outcome is Open.NO_RULE else self._outcome is Open.DIVERGES

    def series(self, about: Mapping[Any, object], order: int) -> Series:
        """The multipliers, density and entropy as power series in the values.

        Parameters
        ----------
        about : mapping
            From symbols in the values to where they are in a solved case: one in which the prior,
            or the closed form for some of the constraints, meets them all.
        order : int
            The highest total degree to keep.

        Returns
        -------
        Series

        Raises
        ------
        InputError
            If no solution is known at `about`, or its cumulants have no closed form.

        Examples
        --------
        >>> import symme
        >>> symme.derive({"x": "m"}, (-1, 1)).series({"m": 0}, order=4).multipliers
        {lambda_0: 27*m**4/20 + 3*m**2/2 + log(2), lambda_1: -9*m**3/5 - 3*m}
        """
        return series(self.statement, about, order)

    @functools.cached_property
    def steps(self) -> tuple[Step, ...]:
        """The argument in order, each step with its explanation and equations."""
        general = general_steps(self.statement, bool(self.diverges))
        return apart_from(self.statement, [*general, *self._closing])

    @property
    def brief_steps(self) -> tuple[Step, ...]:
        """The steps that are particular to this problem."""
        return apart_from(self.statement, [brief_problem(self.statement), *self._closing])

    @property
    def _closing(self) -> tuple[Step, ...]:
        if self.closed_form:
            return self.closed_form.steps
        return (open_step(self.statement, bool(self.diverges)),)

    def document(self, title: str = TITLE, *, brief: bool = False) -> Document:
        """The steps as a `Document`. If `brief`, it has no general argument and no headings."""
        document = Document(str(title))
        for step in self.brief_steps if brief else self.steps:
            step.write(document if brief else document.heading(step.title))
        return document

    def to_markdown(self, title: str = TITLE, *, brief: bool = False) -> str:
        """The derivation as Markdown that GitHub renders. `brief` omits the general argument."""
        return self.document(title, brief=brief).to_markdown()

    def to_latex(self, title: str = TITLE, *, brief: bool = False) -> str:
        """The derivation as a whole LaTeX document. `brief` omits the general argument."""
        return self.document(title, brief=brief).to_latex()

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
