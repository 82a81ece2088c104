"""A density's formula and summary, as the Markdown that Jupyter shows."""

import math
import re
from collections.abc import Callable

import sympy

from symme._core.numbers import to_floats
from symme.distributions.base import Distribution
from symme.distributions.choice import WARPED_NAMES
from symme.distributions.discrete import Discrete
from symme.problem.formulas import replaced
from symme.problem.priors import WeightsPrior
from symme.problem.problem import Problem
from symme.solvers.solution import Solution
from symme.symbolic.notation import latex

_MAX_LATEX = 600
"""The longest formula, in characters of LaTeX, that fits on a line or two."""
_MAX_ROWS = 20
"""A longer table of constraints is shortened."""
_DROPPED_DIGITS = 10
"""`expr` has 17 digits, and more where its terms cancel. Those extra ones are kept."""
_MIN_DIGITS = 7
"""The digits that a number in the formula always keeps."""
_MAX_NUMERATOR, _MAX_DENOMINATOR = 10**15, 10**6
"""A longer fraction is a float of a fitted prior, and is shown as a decimal."""
_MAX_DISTANCE = 1e11
"""At this many widths from zero, a position needs all 17 digits."""


def markdown(
    density: Distribution, solution: Solution, expr: Callable[[], sympy.Expr], remarks: list[str]
) -> str:
    """The title, the formula and two tables. `expr` is called only if the formula may fit."""
    problem = solution.problem
    kind = "Maximum-entropy" if problem.prior is None else "Minimum cross-entropy"
    noun, letter = ("distribution", "p") if isinstance(density, Discrete) else ("density", "f")
    title = f"**{kind} {noun}** on {_escape(problem.domain)}"
    if problem.prior is not None and problem.prior.text:
        title += f", with the prior {_escape(problem.prior.text)}"
    mean, std = density.mean(), density.std()
    lower, upper = density.interval(0.95)
    # Far from zero, positions need more digits to differ.
    distance = min(abs(upper) / (upper - lower or 1), _MAX_DISTANCE)
    digits = 5 + len(f"{distance:.0f}")
    summary = {
        "mean": f"{mean:.{digits}g}",
        "std": f"{std:.6g}",
        "central 95%": f"{lower:.{digits}g} to {upper:.{digits}g}",
        "entropy (nats)": f"{density.entropy():.6g}",
        "estimated error": f"{solution.diagnostics.error:.1g} of the peak",
    }
    names, values = ("1", *problem.names), (1, *solution.means())
    multipliers = to_floats(solution.multipliers())
    rows = [
        [_escape(name), f"{value:.{digits}g}", f"{multiplier:.{digits}g}"]
        for name, value, multiplier in zip(names, values, multipliers, strict=True)
    ]
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS - 2 : -1] = [["…"] * 3]
    parts = [
        title,
        f"$$\n{letter}(x) = {_formula(problem, expr, digits + 1)}\n$$",
        _table(list(summary), list(summary.values())),
        _table(["constraint g", "mean of g", "multiplier λ"], *rows),
        *map(_escape, remarks),
    ]
    if "T1(v)" in problem.names:
        parts.append(WARPED_NAMES)
    return "\n\n".join(parts) + "\n"


def _formula(problem: Problem, expr: Callable[[], sympy.Expr], digits: int) -> str:
    """The formula with its numbers, or in general terms if that would not fit on a line or two."""
    prior = problem.prior
    if len(problem.names) < _MAX_ROWS and not isinstance(prior, WeightsPrior):
        expression = expr()
        shorter = {}
        for number in expression.atoms(sympy.Float):
            held = round(number._prec * math.log10(2)) - 1
            shorter[number] = sympy.Float(number, max(_MIN_DIGITS, held - _DROPPED_DIGITS))
        for ratio in expression.atoms(sympy.Rational):
            if ratio.q > _MAX_DENOMINATOR or abs(ratio.p) > _MAX_NUMERATOR:
                shorter[ratio] = sympy.Float(ratio, digits)
        if len(text := latex(replaced(expression, shorter))) <= _MAX_LATEX:
            return text
    return ("" if prior is None else r"q(x)\,") + r"\exp\left(-\sum_r \lambda_r\,g_r(x)\right)"


def _table(heads: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _escape(text: object) -> str:
    """Hide special characters from Markdown and MathJax, as HTML entities in their own spans."""
    line = " ".join(str(text).split())
    return re.sub(r"[\\`*_\[\]<>#|~&$:@]", lambda sign: f"<span>&#{ord(sign[0])};</span>", line)
