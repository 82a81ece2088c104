"""The symbols and functions that symme adds to SymPy's, and their LaTeX."""

import itertools
import re

import sympy
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.precedence import PRECEDENCE

X = sympy.Symbol("x", real=True)

NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
"""A symbol's name that is safe to typeset."""

_LONG_EXPONENT = 3
"""From this many operations, an exponent reads better in exp(…) than as a superscript."""
_PRODUCT = PRECEDENCE["Mul"]
_GREEK = (greek_letters_set - {"omicron", "lamda"}) | {
    *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"),
    *("varepsilon", "vartheta", "varphi", "varrho", "hbar", "ell"),
}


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


class InOrder(sympy.Function):
    """A sum whose terms are printed in the order given, as those of a series are."""

    def doit(self, **hints: object) -> sympy.Expr:
        return sympy.Add(*(term.doit() for term in self.args))

    def _latex(self, printer: "_Printer") -> str:
        return printer.terms([term for term in self.args if term != 0] or [sympy.S.Zero])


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
        """A name as itself. SymPy would read the end of `local` or `that` as an accent."""
        if not NAME.fullmatch(symbol.name):
            return rf"\mathrm{{{re.sub('[^A-Za-z0-9]', '?', symbol.name)}}}"
        head, *subscripts = symbol.name.split("_")
        if numbered := re.fullmatch(r"([A-Za-z]+)([0-9]+)", head):
            head, subscripts = numbered[1], [numbered[2], *subscripts]
        below = ",".join(map(_word, subscripts))
        return _word(head) + (f"_{{{below}}}" if below else "")

    def _print_Mul(self, product: sympy.Expr) -> str:
        """Square roots are gathered, as in 1/√(2π), and a long exponential follows its fraction."""
        factors = sympy.Mul.make_args(product)
        if not product.is_commutative or any(factor.is_Mul for factor in factors):
            return super()._print_Mul(product)
        if product.could_extract_minus_sign() and product.as_coeff_Mul()[0].is_negative:
            size = -product
            return "- " + (self._print(size) if size.is_Mul else self.parenthesize(size, _PRODUCT))
        rest, last = product.as_independent(sympy.exp, as_Add=False)
        if last.func is sympy.exp and _is_long(last) and sympy.denom(rest) != 1:
            return f"{self.parenthesize(rest, _PRODUCT, strict=True)} {self._print(last)}"
        roots = [f for f in factors if f.is_Pow and abs(f.exp) == sympy.S.Half]
        if len(roots) < 2:
            return super()._print_Mul(product)
        rest = sympy.Mul(*(factor for factor in factors if factor not in roots))
        above, below = (
            [r.base for r in roots if r.exp == half / 2] for half in (sympy.S.One, -sympy.S.One)
        )
        for base in list(above):
            if base.is_Integer and sympy.denom(rest.as_coeff_Mul()[0]) % base == 0:
                above.remove(base)
                below.insert(0, base)
                rest *= base
        for bases, power in ((above, 1), (below, -1)):
            if bases:
                inside = self._print(sympy.Mul(*bases, evaluate=False))
                rest *= Label(rf"\sqrt{{{inside}}}") ** power
        return self._print(rest)

    def _print_Add(self, total: sympy.Expr, order: str | None = None) -> str:
        """Positive terms first, as in b - a, and each sum in brackets so that its end is seen."""
        ordered = total.as_ordered_terms()
        return self.terms(sorted(ordered, key=lambda term: term.could_extract_minus_sign()))

    def terms(self, terms: list[sympy.Expr]) -> str:
        text = ""
        for term in terms:
            negative = not term.is_Add and term.could_extract_minus_sign()
            size = -term if negative else term
            shown = self._print(size)
            if (negative and size.is_Add) or isinstance(size, sympy.Sum):
                shown = rf"\left({shown}\right)"
            text += (" - " if negative else " + ") + shown
        return text.removeprefix(" + ").strip()

    def _print_And(self, conditions: sympy.And) -> str:
        """Two bounds on one quantity are chained, as in 0 < p < 1."""
        parts, shown = list(sympy.ordered(conditions.args)), []
        bounds = [part for part in parts if part.is_Relational and part.rel_op not in ("==", "!=")]
        for low, high in itertools.permutations(bounds, 2):
            if low in parts and high in parts and low.gts == high.lts and not low.gts.is_number:
                parts = [part for part in parts if part not in (low, high)]
                signs = ("<" if len(part.rel_op) == 1 else r"\leq" for part in (low, high))
                sides = map(self._print, (low.lts, low.gts, high.gts))
                shown.append("{0} {3} {1} {4} {2}".format(*sides, *signs))
        for part in parts:
            text = self._print(part)
            shown.append(rf"\left({text}\right)" if isinstance(part, sympy.Or) else text)
        return r" \text{ and } ".join(shown)

    def _print_polygamma(self, call: sympy.Expr, exp: str | None = None) -> str:
        order, argument = map(self._print, call.args)
        name = r"\psi" if order == "0" else rf"\psi_{{{order}}}"
        return _raised(rf"{name}\left({argument}\right)", exp)

    def _print_ExpBase(self, call: sympy.Expr, exp: str | None = None) -> str:
        if not _is_long(call):
            return super()._print_ExpBase(call, exp)
        return _raised(rf"\exp\left({self._print(call.args[0])}\right)", exp)


def _word(word: str) -> str:
    if word in _GREEK:
        return f"\\{word}"
    return word if len(word) == 1 or word.isdigit() else rf"\mathit{{{word}}}"


def _is_long(exponential: sympy.Expr) -> bool:
    return sympy.count_ops(exponential.args[0]) >= _LONG_EXPONENT


def _raised(text: str, exponent: str | None) -> str:
    return text if exponent is None else f"{text}^{{{exponent}}}"
