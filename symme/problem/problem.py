"""The `Problem`: what the user stated, validated once and never changed."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from symme._core.linalg import identity
from symme._core.numbers import Floats, Objects, exact_array, rational, show, to_float
from symme.errors import InfeasibleError
from symme.problem.constraints import Constraints, Formulas, Functions, Powers, Span
from symme.problem.domains import Box, Domain, Interval, Points, Support
from symme.problem.priors import Prior, read_prior
from symme.problem.span import allowed_by, find_span, span_of_powers
from symme.problem.targets import ROUNDINGS, Targets

if TYPE_CHECKING:
    import sympy

    from symme.problem.breakpoints import Break
    from symme.problem.evaluation import Expressions
    from symme.quadrature.mesh import Nodes

_DECIMAL_AGREEMENT = 10**15
"""Exact decimals of irrational values agree only to their digits: one part in this is allowed."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the entropy of f on the domain, subject to E[g_r] = a_r (eq. 2)."""

    constraints: Constraints
    domain: Domain
    prior: Prior | None
    targets: Targets
    breaks: tuple["Break", ...] = ()
    """On an interval, where the formulas or the prior are not smooth."""

    @classmethod
    def of(
        cls,
        names: tuple[str, ...],
        functions: Functions,
        domain: Domain,
        prior: Prior | None,
        targets: Targets,
    ) -> "Problem":
        """The problem with these parts, once its breaks and redundant constraints are found."""
        domain, breaks = _with_breaks(functions, prior, domain)
        constraints = Constraints(names, functions, span_of(functions, domain, prior))
        problem = cls(constraints, domain, prior, targets, breaks)
        return problem if targets.bounds else problem._reconciled()

    @property
    def names(self) -> tuple[str, ...]:
        return self.constraints.names

    @property
    def support(self) -> Support:
        """The domain, for code that takes only problems in one variable."""
        assert isinstance(self.domain, Support)
        return self.domain

    @property
    def box(self) -> Box:
        """The domain, for code that takes only problems on a box."""
        assert isinstance(self.domain, Box)
        return self.domain

    @property
    def span(self) -> Span:
        return self.constraints.span

    @property
    def functions(self) -> Functions:
        """The independent functions, which the solver works with."""
        return self.constraints.span.functions

    @property
    def size(self) -> int:
        """The number of independent functions besides 1."""
        return len(self.span.matrix) - 1

    @property
    def formulas(self) -> "Expressions":
        return self.functions.formulas

    @property
    def stated_formulas(self) -> "Expressions":
        return self.constraints.stated.formulas

    @property
    def nonpolynomial_formulas(self) -> "Expressions":
        """Those of the constraints and the prior that could have a break or a narrow feature."""
        return _formulas_to_examine(self.functions, self.prior)

    @property
    def examined_formulas(self) -> "Expressions":
        """The same, of the constraints as stated. A mesh must suit those that are slack too."""
        return _formulas_to_examine(self.constraints.stated, self.prior)

    @property
    def has_power_moments(self) -> bool:
        """Whether the constraints, however written, amount to E[x], …, E[x**k]."""
        return isinstance(self.functions, Powers)

    @property
    def states_powers(self) -> bool:
        """Whether the constraints were written as x, …, x**k."""
        return isinstance(self.constraints.stated, Powers)

    @functools.cached_property
    def independent_targets(self) -> Targets:
        """The targets of `functions`."""
        span = self.span
        return self.targets if span.is_identity else self.targets.combined(span.matrix)

    def log_prior(self, nodes: "Nodes") -> Floats:
        """log q at the nodes; 0 without a prior."""
        return np.zeros(len(nodes.high)) if self.prior is None else self.prior.log_at(nodes)

    def itself(self) -> "Problem":
        """This problem, for a caller that wants a function. Unlike a lambda, a method pickles."""
        return self

    def with_targets(self, **changes: Any) -> "Problem":
        """The same problem with these fields of its `Targets` replaced."""
        return replace(self, targets=replace(self.targets, **changes))

    def with_span(self, span: Span) -> "Problem":
        return replace(self, constraints=replace(self.constraints, span=span))

    def with_prior(self, formula: Any) -> "Problem":
        """The same problem, with a formula for its prior."""
        prior, domain = read_prior(formula, self.domain)
        domain, breaks = _with_breaks(self.constraints.stated, prior, domain)
        return replace(self, prior=prior, domain=domain, breaks=breaks)

    def settled(self, multipliers: Objects) -> "Problem":
        """The problem with the plain values that a density with these multipliers has."""
        if self.targets.noise is None:
            return self
        return replace(self, targets=self.targets.settled(multipliers))

    def leading(self, count: int) -> "Problem":
        """The problem with only the first `count` independent constraints."""
        functions = self.functions.select(range(count))
        return self.with_span(Span(functions, self.span.matrix[: count + 1]))

    def only(self, kept: Sequence[int]) -> "Problem":
        """The problem that leaves all but these stated constraints (counted from 0) free."""
        span = span_of(self.constraints.stated.select(kept), self.domain, self.prior)
        choice = identity(len(self.names) + 1)[[0, *(r + 1 for r in kept)]]
        relations = tuple(relation @ choice for relation in span.relations)
        return self.with_span(Span(span.functions, span.matrix @ choice, relations))._reconciled()

    def combined(self, matrix: Objects) -> "Problem":
        """The problem that constrains these combinations (rows) of the independent functions."""
        import sympy

        functions = (sympy.Integer(1), *self.formulas)
        formulas = []
        for row in matrix[1:]:
            terms = (rational(weight) * g for weight, g in zip(row, functions, strict=True))
            formulas.append(sympy.expand_mul(sympy.Add(*terms)))
        combinations = Formulas(tuple(formulas), self.functions.polynomial)
        return self.with_span(Span(combinations, matrix @ self.span.matrix))

    def _reconciled(self) -> "Problem":
        """The problem with its redundant values checked, or combined by their errors."""
        targets = self.targets
        for relation in self.span.relations:
            if (combined := _combined_by_errors(targets, relation)) is not None:
                targets = combined
                continue
            gap, *roundings = relation @ targets.table
            slack = ROUNDINGS * sum(map(abs, roundings))
            if gap and (own := self.domain.slack(self.stated_formulas)) is not None:
                slack += exact_array(own) @ abs(relation[1:])
            if abs(gap) > slack + abs(relation) @ abs(targets.values) / _DECIMAL_AGREEMENT:
                raise self._contradiction(relation, targets.values)
        return self if targets is self.targets else replace(self, targets=targets)

    def _contradiction(self, relation: Objects, values: Objects) -> InfeasibleError:
        *earlier, last = np.flatnonzero(relation)
        others = [self.names[r - 1] for r in earlier if r]
        cause = f"follows from {', '.join(others)}" if others else "is constant"
        gap = relation @ values
        sign = -1 if gap > 0 else 1
        weights = zip(self.names, relation[1:], strict=True)
        return InfeasibleError(
            f"On {self.domain}, {self.names[last - 1]} {cause}, so its mean must be"
            f" {show(values[last] - gap, 15)}, not {show(values[last], 15)}. Correct that value,"
            " or leave it out.",
            combination={name: sign * float(weight) for name, weight in weights},
            moves={self.names[last - 1]: -to_float(gap)},
        )


def span_of(functions: Functions, domain: Domain, prior: Prior | None = None) -> Span:
    """The independent functions among these, on the part of the domain that the prior allows."""
    if isinstance(domain, Box):
        from symme.problem.terms import span_on_box

        return span_on_box(functions.formulas, domain)
    allowed = allowed_by(prior, domain)
    enough_points = (
        isinstance(domain, Points) and not allowed and len(domain.values) > len(functions)
    )
    if isinstance(functions, Powers) and (isinstance(domain, Interval) or enough_points):
        return span_of_powers(len(functions))
    return find_span(functions.formulas, domain, allowed)


def _formulas_to_examine(functions: Functions, prior: Prior | None) -> "Expressions":
    formulas = () if functions.polynomial else functions.formulas
    if prior is None or not prior.searched:
        return formulas
    return (*formulas, *prior.searched, *map(_polynomial_factor, prior.searched))


@functools.lru_cache(maxsize=512)
def _polynomial_factor(log_prior: "sympy.Expr") -> "sympy.Expr":
    """A normal prior's logarithm has no function in it to show how narrow its peak is."""
    import sympy

    powers = [term for term in sympy.Add.make_args(log_prior) if term.is_polynomial()]
    return sympy.exp(sympy.Add(*powers).as_coeff_Add()[1], evaluate=False)


def _with_breaks(
    functions: Functions, prior: Prior | None, domain: Domain
) -> tuple[Domain, tuple["Break", ...]]:
    formulas = _formulas_to_examine(functions, prior)
    if not formulas or not isinstance(domain, Interval):
        return domain, ()
    from symme.problem.breakpoints import find_breaks

    return find_breaks(formulas, domain)


def _combined_by_errors(targets: Targets, relation: Objects) -> Targets | None:
    """The values conditioned on the relation; None if their errors cannot explain its gap."""
    if targets.noise is None:
        return None
    gap, covariances = relation @ targets.values, targets.noise @ relation
    variance = relation @ covariances
    if not variance or gap**2 > targets.max_misfit * variance:
        return None
    table = targets.table.copy()
    table[:, 0] -= covariances * (gap / variance)
    return replace(
        targets,
        table=table,
        noise=targets.noise - np.outer(covariances, covariances) / variance,
        misfit=targets.misfit and targets.misfit - 1,
        measured=targets.values if targets.measured is None else targets.measured,
    )
