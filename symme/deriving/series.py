"""The solution as a power series in the values, about a case that is solved in closed form.

With t = λ* - λ, the values are the gradient of the cumulant generating function K(t) of the
constraints under the solved density. That series is reverted one order at a time.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
from sympy.polys.rings import PolyElement

from symme._core.threads import uses_sympy
from symme.deriving.algebra import TooLarge, substituted
from symme.deriving.closed import closed_form
from symme.deriving.document import Document, Step, said
from symme.deriving.forms import ClosedForm
from symme.deriving.inversion import vanishes
from symme.deriving.moments import Moment, Powers, moments
from symme.deriving.partition import is_bounded, partition
from symme.deriving.reading import read_about
from symme.deriving.reversion import Reversion, term_of
from symme.deriving.signs import all_positive
from symme.deriving.statement import Expressions, Statement, statement_of
from symme.deriving.steps import brief_problem, greatest_entropy
from symme.errors import InputError
from symme.symbolic.notation import InOrder, Label, equal, latex

MAX_SERIES_ORDER = 20
MAX_CUMULANTS = 500
_MAX_SEARCHED = 4
"""With more constraints, the solved case is sought only among the leading ones."""
TITLE = "Maximum-entropy series"


@dataclass(frozen=True)
class Series:
    """The solution as polynomials in the values' distances from a solved case.

    Attributes
    ----------
    about, order
        The solved case, and the highest total degree that is kept.
    multipliers
        λ0 … λk, keyed like those of a closed form.
    density
        The solved density times a polynomial. It has the stated means, but may be negative.
    entropy, relative_entropy
        Shannon's entropy, and what is maximised.
    formal
        False if Z is shown to be finite on all sides of the solved case, so that the series
        converges near it. Otherwise it may converge nowhere, and no solution need exist.
    """

    about: dict[sympy.Symbol, sympy.Expr]
    order: int
    multipliers: dict[sympy.Symbol, sympy.Expr]
    density: sympy.Expr
    entropy: sympy.Expr
    relative_entropy: sympy.Expr
    formal: bool
    steps: tuple[Step, ...] = field(repr=False)

    def document(self, title: str = TITLE) -> Document:
        """The series as a `Document`, to which more can be added."""
        document = Document(str(title))
        for step in self.steps:
            step.write(document)
        return document

    def to_markdown(self, title: str = TITLE) -> str:
        """The series as Markdown that GitHub renders."""
        return self.document(title).to_markdown()

    def to_latex(self, title: str = TITLE) -> str:
        """The series as a whole LaTeX document."""
        return self.document(title).to_latex()

    def _repr_markdown_(self) -> str:
        return self.document()._repr_markdown_()


@uses_sympy
def series(statement: Statement, about: Mapping[Any, object], order: int) -> Series:
    point = read_about(statement, about)
    count = len(statement.jaynes.functions)
    if isinstance(order, bool) or not hasattr(order, "__index__") or order < 0:
        raise InputError(f"The order of a series is a whole number, 0 or more, not {order!r:.40}.")
    if order > MAX_SERIES_ORDER or math.comb(count + order + 1, count) > MAX_CUMULANTS:
        raise InputError(
            f"A series has an order of at most {MAX_SERIES_ORDER}, and takes at most"
            f" {MAX_CUMULANTS} joint cumulants of its constraints. Lower the order."
        )
    try:
        return _series(statement, point, int(order))
    except TooLarge:
        raise InputError("The terms of this series are too long. Lower the order.") from None


def _series(statement: Statement, point: dict[sympy.Symbol, sympy.Expr], order: int) -> Series:
    jaynes = statement.jaynes
    centres = tuple(substituted(value, point) for value in jaynes.values)
    base, start, moment = _solved_case(statement, centres)
    gaps = [value - centre for value, centre in zip(jaynes.values, centres, strict=True)]
    reverted = Reversion(moment, [gap != 0 for gap in gaps], order)

    def written(first: sympy.Expr, change: PolyElement) -> sympy.Expr:
        return InOrder(first, *reverted.terms(change, gaps, jaynes.functions))

    changes = [reverted.level, *(-tilt for tilt in reverted.tilts)]
    shown = dict(zip(jaynes.multipliers, map(written, start, changes), strict=True))
    ratio = written(sympy.S.One, reverted.excess())
    # To first order, the entropy changes by λ·δ.
    slope = [term_of(first, gap) for first, gap in zip(start[1:], gaps, strict=True) if order]
    gain = reverted.terms(reverted.entropy(), gaps, jaynes.functions)
    greatest = InOrder(base.relative_entropy, *slope, *gain)
    multipliers = {name: value.doit() for name, value in shown.items()}
    density, entropy = base.density * ratio.doit(), greatest.doit()
    formal = not _is_interior(statement, dict(zip(jaynes.multipliers, start, strict=True)))
    case = ", ".join(["{}"] * len(point))
    family = f"the {base.family} distribution" if base.family else "known"
    status = (
        "{} is not shown to be finite on all sides of that case, so the series is only formal: it"
        " may converge nowhere, and the entropy need have no maximum."
        if formal
        else "{} is finite on all sides of that case, so the series converges near it."
    )
    first, *others = (equal(*pair) for pair in shown.items())
    explanation = said(
        f"At {case}, the solution {{}} is {family}. Under it, the cumulants of the constrained"
        " functions give their means as a series in the multipliers. Reverting that series to"
        f" order {order} gives",
        *(equal(*pair) for pair in point.items()),
        Label("f_{*}"),
    )
    results = (
        equal(Label("f_{*}"), base.density),
        equal(Label(rf"\frac{{{latex(jaynes.unknown)}}}{{f_{{*}}}}"), ratio),
        equal(greatest_entropy(statement), greatest),
    )
    steps = (
        brief_problem(statement),
        Step("Multipliers", explanation, (*others, first)),
        Step("Result", said(f"{status} To the same order,", Label("Z")), results),
    )
    shannon = statement.shannon_entropy(entropy, density)
    return Series(point, order, multipliers, density, shannon, entropy, formal, steps)


def _solved_case(
    statement: Statement, centres: Expressions
) -> tuple[ClosedForm, list[sympy.Expr], Moment]:
    """A solution for some of the constraints that meets the rest, its λ0 … λk and its moments."""
    jaynes = statement.jaynes
    count = len(centres)
    for kept in _subsets(count):
        functions, values = (tuple(row[r] for r in kept) for row in (jaynes.functions, centres))
        base = statement_of(functions, values, statement.axes, jaynes.prior)
        closed = closed_form(base)
        if not isinstance(closed, ClosedForm) or closed.multipliers is None:
            continue
        moment = moments(base, closed, jaynes.functions)
        means = ((moment(_unit(r, count)), centres[r]) for r in range(count) if r not in kept)
        if all(mean is not None and vanishes(mean - centre) for mean, centre in means):
            level, *solved = closed.multipliers.values()
            known = dict(zip(kept, solved, strict=True))
            return closed, [level, *(known.get(r, sympy.S.Zero) for r in range(count))], moment
    raise InputError(
        f"No solution is known in closed form at the values {', '.join(map(str, centres))}. Expand"
        " about the means of the uniform density or of the prior, or about those of a family that"
        " some of the constraints give, such as the normal."
    )


def _subsets(count: int) -> Iterator[tuple[int, ...]]:
    for size in range(count + 1):
        choices = itertools.combinations(range(count), size)
        yield from choices if count <= _MAX_SEARCHED else [next(choices)]


def _unit(index: int, count: int) -> Powers:
    return tuple(int(r == index) for r in range(count))


def _is_interior(statement: Statement, start: dict[sympy.Symbol, sympy.Expr]) -> bool:
    """Whether Z is sure to be finite near these multipliers, given that it is finite at them."""
    ends = [end for axis in statement.axes for end in (axis.lower, axis.upper)]
    if not any(end.is_infinite for end in ends):
        functions, variables = statement.jaynes.functions, statement.variables
        finite = (is_bounded(g) or g.is_polynomial(*variables) for g in functions)
        if statement.axes[0].discrete or all(finite):
            return True
    if all(map(is_bounded, statement.jaynes.functions)):
        return True
    found = partition(statement)
    return (
        found is not None and all_positive(p.xreplace(start) for p in found.positive) == sympy.true
    )
