"""A density's formula and summary, as the Markdown that Jupyter shows."""

import re
from typing import Any

import sympy

from symme.deriving.notation import latex
from symme.distributions.choice import WARPED_NAMES
from symme.distributions.discrete import Discrete
from symme.distributions.maxent import MaximumEntropy
from symme.problem.formulas import replaced

_MOST_LATEX = 600
_MOST_ROWS = 20
_DROPPED_DIGITS = 10
"""`expr` has 17 digits, and more where its terms cancel. Those extra ones are kept."""


def markdown(density: MaximumEntropy) -> str:
    problem = density.problem
    kind = "Maximum-entropy" if problem.prior is None else "Minimum cross-entropy"
    noun, letter = ("distribution", "p") if isinstance(density, Discrete) else ("density", "f")
    title = f"**{kind} {noun}** on {_escape(problem.domain)}"
    if problem.prior is not None and problem.prior.text:
        title += f", with the prior {_escape(problem.prior.text)}"
    mean, std = density.mean(), density.std()
    lower, upper = density.interval(0.95)
    # Far from zero, places need more digits to differ.
    digits = 5 + len(f"{min(abs(upper) / (upper - lower or 1), 1e11):.0f}")
    summary = {
        "mean": f"{mean:.{digits}g}",
        "std": f"{std:.6g}",
        "central 95%": f"{lower:.{digits}g} to {upper:.{digits}g}",
        "entropy (nats)": f"{density.entropy():.6g}",
        "estimated error": f"{density.solution.diagnostics.error:.1g} of the peak",
    }
    names, values = ("1", *problem.names), (1, *density.means())
    rows = [
        [_escape(name), f"{value:.{digits}g}", f"{multiplier:.{digits}g}"]
        for name, value, multiplier in zip(names, values, density.multipliers, strict=True)
    ]
    if len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS - 2 : -1] = [["…"] * 3]
    parts = [
        title,
        f"$$\n{letter}(x) = {_formula(density, digits + 1)}\n$$",
        _table(list(summary), list(summary.values())),
        _table(["constraint g", "mean of g", "multiplier λ"], *rows),
    ]
    if "T1(v)" in problem.names:
        parts.append(WARPED_NAMES)
    return "\n\n".join(parts) + "\n"


def _formula(density: MaximumEntropy, digits: int) -> str:
    """The formula with its numbers, or in general terms if that would not fit on a line or two."""
    problem = density.problem
    prior = problem.prior
    if len(problem.names) < _MOST_ROWS and (prior is None or prior.weights is None):
        expression = density.expr
        shorter = {
            number: sympy.Float(number, max(7, round(number._prec * 0.301) - 1 - _DROPPED_DIGITS))
            for number in expression.atoms(sympy.Float)
        }
        # A fitted prior holds floats as exact ratios, which no one can read.
        for ratio in expression.atoms(sympy.Rational):
            if ratio.q > 10**6 or abs(ratio.p) > 10**15:
                shorter[ratio] = sympy.Float(ratio, digits)
        if len(text := latex(replaced(expression, shorter))) <= _MOST_LATEX:
            return text
    return ("" if prior is None else r"q(x)\,") + r"\exp\left(-\sum_r \lambda_r\,g_r(x)\right)"


def _table(heads: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _escape(text: Any) -> str:
    """Each sign is an entity in an element of its own, so neither Markdown nor MathJax sees it."""
    line = " ".join(str(text).split())
    return re.sub(r"[\\`*_\[\]<>#|~&$:@]", lambda sign: f"<span>&#{ord(sign[0])};</span>", line)
