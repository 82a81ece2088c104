"""The symbols and functions that symme adds to SymPy's, and their LaTeX."""

import re

import sympy
from sympy.printing.latex import LatexPrinter

X = sympy.Symbol("x", real=True)

NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
"""A symbol's name that is safe to typeset."""

_LONG_EXPONENT = 3
"""From this many operations, an exponent reads better in exp(…) than as a superscript."""


class Mean(sympy.Function):
    """E[g], the mean of g under the density."""

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return _raised(rf"\mathbb{{E}}\left[{printer._print(self.args[0])}\right]", exp)


class Indicator(sympy.Function):
    """1 where a condition holds, else 0. An integral of k `Piecewise` would unfold 2**k cases."""

    is_commutative = True

    @classmethod
    def eval(cls, condition: sympy.Basic) -> sympy.Expr | None:
        return sympy.Integer(bool(condition)) if condition in (sympy.true, sympy.false) else None

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return _raised(rf"\mathbf{{1}}\left[{printer._print(self.args[0])}\right]", exp)


class Entry(sympy.Function):
    """Entry(name, values, i) is printed as name_i, and becomes the i-th value, counted from 1."""

    is_commutative = True

    @classmethod
    def eval(cls, name: sympy.Expr, values: sympy.Tuple, index: sympy.Expr) -> sympy.Expr | None:
        return values[index - 1] if index.is_Integer else None

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return _raised(f"{self.args[0]}_{{{printer._print(self.args[2])}}}", exp)


class OpenSum(sympy.Sum):
    """A sum over an unknown function. To order terms, SymPy would try to evaluate a plain `Sum`."""

    is_number = False


class Label(sympy.Symbol):
    """A symbol whose name is LaTeX, for the author of a document. Users' text never becomes one."""


def equal(left: sympy.Expr, right: sympy.Expr) -> sympy.Eq:
    """An equation to display, which SymPy must not decide."""
    return sympy.Eq(left, right, evaluate=False)


def latex(expression: sympy.Basic) -> str:
    """LaTeX that pdflatex, MathJax and GitHub all accept."""
    text = _Printer({"mat_delim": "[", "mat_str": "matrix"}).doprint(expression)
    # GitHub forbids \operatorname, and reads < as the start of a tag.
    text = text.replace(r"\operatorname", r"\mathrm").replace(r"\limits", "")
    return text.replace("<", r"\lt ").replace(">", r"\gt ")


class _Printer(LatexPrinter):
    def _print_Label(self, label: Label) -> str:
        return label.name

    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> str:
        if NAME.fullmatch(symbol.name):
            return super()._print_Symbol(symbol, style)
        return rf"\mathrm{{{re.sub('[^A-Za-z0-9]', '?', symbol.name)}}}"

    def _print_Add(self, total: sympy.Expr, order: str | None = None) -> str:
        """Positive terms first, as in b - a, and each sum in brackets so that its end is seen."""
        terms = sorted(total.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
        text = ""
        for term in terms:
            negative = term.could_extract_minus_sign()
            size = -term if negative else term
            shown = self._print(size)
            if size.is_Add or isinstance(size, sympy.Sum):
                shown = rf"\left({shown}\right)"
            text += (" - " if negative else " + ") + shown
        return text.removeprefix(" + ").strip()

    def _print_And(self, conditions: sympy.And) -> str:
        return r" \text{ and } ".join(
            rf"\left({self._print(part)}\right)"
            if isinstance(part, sympy.Or)
            else self._print(part)
            for part in sympy.ordered(conditions.args)
        )

    def _print_polygamma(self, call: sympy.Expr, exp: str | None = None) -> str:
        order, argument = map(self._print, call.args)
        name = r"\psi" if order == "0" else rf"\psi_{{{order}}}"
        return _raised(rf"{name}\left({argument}\right)", exp)

    def _print_ExpBase(self, call: sympy.Expr, exp: str | None = None) -> str:
        if sympy.count_ops(call.args[0]) < _LONG_EXPONENT:
            return super()._print_ExpBase(call, exp)
        return _raised(rf"\exp\left({self._print(call.args[0])}\right)", exp)


def _raised(text: str, exponent: str | None) -> str:
    return text if exponent is None else f"{text}^{{{exponent}}}"
