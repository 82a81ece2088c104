"""A solved density as a stand-alone function in Python or C.

The exponent is that of `density.expr`, centred or nested against cancellation, with the prior's
logarithm added, so that one exponential is taken and nothing overflows on the way.
"""

import keyword
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from sympy.printing.c import C99CodePrinter, reserved_words, reserved_words_c99
from sympy.printing.pycode import PythonCodePrinter

from symme.distributions.base import Distribution
from symme.errors import InputError, PrecisionError, Wording
from symme.problem.domains import FiniteDomain
from symme.problem.formulas import X, replaced
from symme.problem.priors import Prior
from symme.solvers.solution import UnivariateSolution

TOLERANCE = 1e-9
"""The largest relative difference from `pdf` that the code may show where the mass is."""
_CHECKED_LEVELS = np.linspace(0.001, 0.999, 200)
"""The code is checked at the quantiles of these probabilities."""

_PYTHON_CALLS = "abs", "min", "max", "float", "OverflowError"
"""The built-in names that the Python form may use."""
_C_MATH = r"""a?(cos|sin|tan)(h|pi)? atan2(pi)? sincos (exp|log)(2|10)?(m1|p1)? log1p l?logb ilogb
    frexp ldexp modf scalbl?n scalb significand pow(10|n|r)? r?sqrt cbrt rootn compoundn hypot fabs
    erfc? [lt]?gamma [jy][01n] ceil floor trunc l{0,2}(rint|round) roundeven nearbyint fmod drem
    remainder remquo copysign nan next(after|toward|up|down) fdim fma f(max|min)(mag|imum\w*)?
    finite is(nan|inf) canonicalize u?fromfpx? totalorder(mag)? [gs]etpayload(sig)?
    [fd](32x?|64x?)?(add|sub|mul|div|fma|sqrt) c(abs|arg|imag|real|proj|exp|log|pow|sqrt) conj"""
_C_OTHERS = r"""(M|FP|MATH|HUGE)_[A-Z0-9]\w* INFINITY S?NAN\w* MAXFLOAT math_errhandling
    (float|double|size)_t signgam
    fpclassify signbit is(finite|normal|subnormal|zero|signaling|canonical|unordered|eqsig)
    is(greater|less)(equal)? islessgreater lgamma\w*_r alignas alignof asm bool constexpr false
    nullptr static_assert thread_local true typeof(_unqual)? linux unix l{0,2}(abs|div) abort exit
    free (m|c|re)alloc alloca r?index s?rand(om)? time clock read write open close system signal
    v?(f|sn?)?(printf|scanf) f?put(s|c|char) mem(cpy|move|set|cmp|chr) strn?(len|cpy|cat|cmp)"""
_C_LIBRARY = re.compile(
    f"({'|'.join(_C_MATH.split())})(f|l|[fd](16|32|64|128)x?)?|{'|'.join(_C_OTHERS.split())}"
)
"""What <math.h> declares under C23, POSIX or GNU, and other names that compilers know."""

_PYTHON = '''import math


def {name}(x):
    """A maximum-entropy density on {support}."""
    if math.isnan(x):
        return math.nan
{cases}    if not {lower} < x < {upper}:
        return 0.0
    try:
        logarithm = {exponent}
    except OverflowError:  # far out in a tail
        return 0.0
    return 0.0 if math.isnan(logarithm) else math.exp(logarithm)
'''
_C = """#include <math.h>

/* A maximum-entropy density on {support}. */
double {name}(double x)
{{
    if (isnan(x)) return NAN;
{cases}    if (!({lower} < x && x < {upper})) return 0.0;
    const double logarithm = {exponent};
    /* Terms overflow only far out in a tail. */
    return isnan(logarithm) ? 0.0 : exp(logarithm);
}}
"""
_PYTHON_TABLE = '''_{name}_table = {{
{rows}}}


def {name}(x):
    """A maximum-entropy distribution on {support}."""
    return x if x != x else _{name}_table.get(x, 0.0)
'''
_C_TABLE = """/* A maximum-entropy distribution on {support}. */
double {name}(double x)
{{
    static const double table[][2] = {{
{rows}    }};
    long low = 0, high = (long)(sizeof table / sizeof table[0]) - 1;
    if (x != x) return x;
    while (low < high) {{
        const long middle = low + (high - low) / 2;
        if (table[middle][0] < x) low = middle + 1; else high = middle;
    }}
    return table[low][0] == x ? table[low][1] : 0.0;
}}
"""


class _InOrder:
    """Prints every number as a float, and keeps the grouping that makes the exponent stable."""

    infinity: str
    _print: Callable[[sympy.Expr], str]

    def _print_Float(self, number: sympy.Expr | float) -> str:
        value = float(number)
        if math.isfinite(value):
            return repr(value)
        return f"-{self.infinity}" if value < 0 else self.infinity

    _print_Rational = _print_Integer = _print_Half = _print_Zero = _print_One = _print_Float
    _print_NegativeOne = _print_NumberSymbol = _print_Pi = _print_Exp1 = _print_Float

    def _print_Add(self, total: sympy.Add) -> str:
        return " + ".join(map(self._operand, total.args)).replace("+ -", "- ")

    def _print_Mul(self, product: sympy.Mul) -> str:
        return "*".join(map(self._operand, product.args))

    def _operand(self, part: sympy.Expr) -> str:
        return f"({self._print(part)})" if part.is_Add else self._print(part)


class _Python(_InOrder, PythonCodePrinter):
    infinity = "math.inf"


class _C99(_InOrder, C99CodePrinter):
    infinity = "INFINITY"

    def _print_Pow(self, power: sympy.Pow) -> str:
        return f"pow({self._print(power.base)}, {self._print(power.exp)})"


def source_code(
    density: Distribution,
    solution: UnivariateSolution,
    expr: Callable[[], sympy.Expr],
    language: str,
    name: str,
) -> str:
    """The function's source: a table for points, or else the formula that `expr` gives."""
    if not isinstance(language, str) or language.lower() not in ("python", "c"):
        raise InputError(f"The language must be 'python' or 'c', not {language!r:.40}.")
    python = language.lower() == "python"
    if not isinstance(name, str) or not _is_free(name, python):
        raise InputError(
            f"{name!r:.40} cannot name the function. Use letters, digits and _, and no word that"
            " the language or its standard library uses."
        )
    support = solution.problem.domain
    if isinstance(support, FiniteDomain):
        row = "    {!r}: {!r},\n" if python else "        {{{!r}, {!r}}},\n"
        masses = density.pdf(support.values).tolist()
        rows = "".join(map(row.format, support.values.tolist(), masses))
        return (_PYTHON_TABLE if python else _C_TABLE).format(name=name, support=support, rows=rows)
    exponent = _exponent(expr(), solution.problem.prior)
    _require_accurate(density, _function(density, solution, exponent, "density", python=True))
    return _function(density, solution, exponent, name, python)


def _is_free(name: str, python: bool) -> bool:
    """Whether a function of this name compiles, and hides nothing that its own code calls."""
    taken = {*keyword.kwlist, *reserved_words, *reserved_words_c99, *dir(math), "math", "main"}
    if name in taken or not re.fullmatch(r"[A-Za-z]\w*", name, re.A):
        return False
    return name not in _PYTHON_CALLS if python else not _C_LIBRARY.fullmatch(name)


def _exponent(expr: sympy.Expr, prior: Prior | None) -> sympy.Expr:
    """log f, from the expression exp(…) or q·exp(…)."""
    if prior is None:
        return expr.args[0]
    if prior.log_formula is None:
        raise InputError(
            "This SciPy prior cannot be written as stand-alone code. Give the prior as a formula."
        )
    log_prior = replaced(prior.log_formula, {X: sympy.Symbol("x")})
    return sympy.Add(log_prior, expr.args[1].args[0], evaluate=False)


def _with_gamma(formula: sympy.Expr) -> sympy.Expr:
    """With Γ for factorials and binomials, which the libraries have only for integers."""
    parts = formula.atoms(sympy.factorial, sympy.binomial)
    return replaced(formula, {part: part.rewrite(sympy.gamma, piecewise=False) for part in parts})


def _function(
    density: Distribution,
    solution: UnivariateSolution,
    exponent: sympy.Expr,
    name: str,
    python: bool,
) -> str:
    printer = _Python({"strict": True}) if python else _C99({"strict": True, "math_macros": {}})
    try:
        text = " ".join(printer._print(_with_gamma(exponent)).split())
    except NotImplementedError:
        raise InputError(
            "A constraint or the prior uses a special function that the standard mathematical"
            " library lacks.",
            Wording(" Use the density's `expr` with sympy.lambdify.", ""),
        ) from None
    number = printer._print_Float
    lower, upper = density.support()
    # At an end or a singular point the formula may take log(0), so its limit is written in.
    anchors = solution.anchors.pairs[:, 0].tolist()
    special = sorted(x for x in {lower, upper, *anchors} if math.isfinite(x))
    case = "    if x == {}:\n        return {}\n" if python else "    if (x == {}) return {};\n"
    cases = "".join(case.format(number(x), number(density.pdf(x))) for x in special)
    return (_PYTHON if python else _C).format(
        name=name,
        support=solution.problem.domain,
        cases=cases,
        lower=number(lower),
        upper=number(upper),
        exponent=text,
    )


def _require_accurate(density: Distribution, code: str) -> None:
    """Run the Python form. It holds only what the printer wrote: numbers, x and math's names."""
    namespace: dict[str, Any] = {}
    try:
        exec(code, namespace)
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError("This density's formula is too long or too deep to compile.") from None
    points = density.ppf(_CHECKED_LEVELS)
    expected = density.pdf(points)
    try:
        found = np.array([namespace["density"](x) for x in points.tolist()])
    except (ArithmeticError, ValueError):
        found = np.full_like(expected, np.nan)
    if not np.allclose(found, expected, rtol=TOLERANCE, atol=0):
        raise PrecisionError(
            f"The terms of this density's exponent cancel too much for plain floats to give it to"
            f" {TOLERANCE:g}. Centre and scale the constraints",
            Wording(", or evaluate `expr` with mpmath.", "."),
        )
