"""Reading a formula into SymPy without running it.

`sympify` evaluates Python, so the text is parsed by `ast` and rebuilt from a short list of nodes.
Sizes are checked before each node is built, because SymPy evaluates eagerly.
"""

import ast
import functools
import itertools
import operator
import re
from collections.abc import Callable, Sequence

import sympy

from symme._core.threads import ignoring_warnings, uses_sympy
from symme.errors import InputError, Part, Wording
from symme.problem import limits
from symme.problem.decimals import read_decimal
from symme.problem.limits import IRRATIONAL_DIGITS
from symme.symbolic.notation import X as X
from symme.symbolic.orthogonal import FAMILIES
from symme.symbolic.sizes import eager_coefficients, exponent_size, growth, magnitude

_CONSTANTS = {"pi": sympy.pi, "e": sympy.E, "E": sympy.E}
_FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    **{
        name: getattr(sympy, name)
        for name in (
            *("log", "exp", "sqrt", "Abs", "sign", "erf"),
            *("factorial", "gamma", "loggamma", "digamma"),
            *("sin", "cos", "tan", "asin", "acos", "atan"),
            *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
    },
    "abs": sympy.Abs,
    "ln": sympy.log,
    "log2": lambda value: sympy.log(value, 2),
    "log10": lambda value: sympy.log(value, 10),
}
_BINARY = {
    "binomial": sympy.binomial,
    "min": sympy.Min,
    "Min": sympy.Min,
    "max": sympy.Max,
    "Max": sympy.Max,
}
_POLYNOMIALS = {"chebyshevt": sympy.chebyshevt, "legendre": sympy.legendre}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_COMPARISONS = {
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
}
_FACTORIALS, _LARGEST_FACTORIAL = ("factorial", "gamma", "loggamma", "digamma", "binomial"), 10_000
"""SymPy works these functions of a number out in full, so their arguments are limited."""

_LARGEST_SHIFT = 10**30

_MOST_ROOT_BITS = 1400
"""SymPy takes an exact root quickly while the number's bits times its degree are under this."""

_LARGEST = sympy.Float(10) ** limits.MAX_NUMBER_DIGITS


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def indicator(condition: sympy.Basic) -> sympy.Expr:
    """1 where the condition holds and 0 elsewhere: its mean is a probability."""
    return sympy.Piecewise((1, condition), (0, True))


def replaced(formula: sympy.Basic, parts: dict[sympy.Basic, sympy.Basic]) -> sympy.Basic:
    """`xreplace` that keeps the formula's form.

    Under `sympy.evaluate(False)`, other threads would draw unevaluated results from SymPy's cache.
    """
    if formula in parts:
        return parts[formula]
    arguments = [replaced(argument, parts) for argument in formula.args]
    if all(map(operator.is_, arguments, formula.args)):
        return formula
    held = isinstance(formula, sympy.Add | sympy.Mul | sympy.Pow | sympy.Function | sympy.Rel)
    return formula.func(*arguments, **({"evaluate": False} if held else {}))


@uses_sympy
def is_whole_power(part: sympy.Basic) -> bool:
    """Whether this is a power with a positive whole exponent, and so a plain product."""
    return bool(part.is_Pow and part.exp.is_Integer and part.exp > 0)


def as_formula(given: str | sympy.Basic, variables: Sequence[str] | None = ("x",)) -> sympy.Expr:
    """A formula from text or from SymPy, in real symbols and exact numbers.

    With `variables=None` any name that is not a function or a constant is a symbol.
    """
    if isinstance(given, str):
        return read_formula(given, None if variables is None else tuple(variables))
    if not isinstance(given, sympy.Expr | sympy.logic.boolalg.Boolean):
        raise InputError(f"{given!r:.60} is not a formula. Give text or a SymPy expression.")
    names = {free: free.name for free in given.free_symbols}
    if variables is not None and (unknown := sorted(set(names.values()) - set(variables))):
        raise InputError(f"The formula {given} has ", *_unknown(unknown[0], variables))
    if undefined := given.atoms(sympy.core.function.AppliedUndef):
        raise InputError(f"The formula {given} calls the undefined function {undefined.pop()}.")
    decimals = {f: sympy.Rational(_shortest(f)) for f in given.atoms(sympy.Float)}
    if calls := given.atoms(*_POLYNOMIALS.values()):
        # Any change to its argument would make SymPy multiply out one that was left unevaluated.
        high = [p for p in calls if p.args[0].is_Integer and p.args[0] > limits.MAX_ORDER]
        try:
            given = given.xreplace({p: _polynomial(type(p).__name__, *p.args) for p in high})
        except InputError as error:
            raise InputError(f"The formula {given} ", error) from None
    formula = given.xreplace({free: symbol(name) for free, name in names.items()} | decimals)
    if growth(formula) > limits.MAX_EXPONENT:
        raise InputError(f"The formula {given} has a power over {limits.MAX_EXPONENT}.")
    return _number(formula)


@functools.lru_cache(maxsize=4096)
@uses_sympy
def read_formula(text: str, variables: tuple[str, ...] | None = ("x",)) -> sympy.Expr:
    """The SymPy expression that the text spells. A comparison becomes its indicator."""
    try:
        if len(text) > limits.MAX_FORMULA_LENGTH:
            raise InputError(f"is longer than {limits.MAX_FORMULA_LENGTH} characters.")
        source = " ".join(text.split()).replace("^", "**")
        if "#" in source:
            raise InputError("has a #, which is not allowed.")
        with ignoring_warnings():
            tree = ast.parse(source, mode="eval").body
        return _number(_Reader(source, variables).read(tree, 0))
    except InputError as error:
        raise InputError(f"The formula {text!r:.80} ", error) from None
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise InputError(
            f"The formula {text!r:.80} cannot be read. Write it as in Python: 2*x**2, log(x),"
            " x <= 1/2."
        ) from None
    except (TypeError, AttributeError, ArithmeticError):  # how SymPy fails to order two values
        raise InputError(
            f"The formula {text!r:.80} has values that are not real, or cannot be ordered."
        ) from None


class _Reader:
    def __init__(self, source: str, variables: tuple[str, ...] | None) -> None:
        self.source = source
        self.variables = variables

    def read(self, node: ast.expr, depth: int) -> sympy.Basic:
        if depth > limits.MAX_NESTING:
            raise InputError(f"is nested more than {limits.MAX_NESTING} deep.")
        return _checked(self._build(node, depth + 1))

    def _build(self, node: ast.expr, depth: int) -> sympy.Basic:
        def number(child: ast.expr) -> sympy.Basic:
            return _number(self.read(child, depth))

        def condition(child: ast.expr) -> sympy.Basic:
            if isinstance(value := self.read(child, depth), sympy.Expr):
                raise InputError("applies and, or or not to something that is not a comparison.")
            return value

        match node:
            case ast.Constant(value=int() | float()):
                literal = (ast.get_source_segment(self.source, node) or "").replace("_", "")
                if (value := read_decimal(literal, "has a number that")) is not None:
                    return sympy.Rational(int(value.numerator), int(value.denominator))
            case ast.Name(id=name):
                return self._name(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -number(operand)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return number(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return sympy.Not(condition(operand))
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return _raised(number(left), number(right))
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                # A long sum leans left in the tree, but is not nested for the one who wrote it.
                steps = []
                while isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
                    steps.append((_ARITHMETIC[type(node.op)], node.right))
                    node = node.left
                total = number(node)
                for apply, operand in reversed(steps):
                    total = apply(total, number(operand))
                return total
            case ast.BoolOp(op=op, values=values):
                return (sympy.And if isinstance(op, ast.And) else sympy.Or)(*map(condition, values))
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                sides = itertools.pairwise(map(number, [node.left, *node.comparators]))
                pairs = zip(ops, sides, strict=True)
                return sympy.And(*(_compared(_COMPARISONS[type(op)], *two) for op, two in pairs))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return _call(name, [number(argument) for argument in arguments])
        piece = ast.get_source_segment(self.source, node)
        raise InputError(f"has {piece!r:.40}, which is not arithmetic, a function or a comparison.")

    def _name(self, name: str) -> sympy.Expr:
        if self.variables is not None and name in self.variables:
            return symbol(name)
        # Where any name may be a parameter, E is one: to a physicist it is the energy.
        if name in _CONSTANTS and not (name == "E" and self.variables is None):
            return _CONSTANTS[name]
        if self.variables is None and name.isascii() and not name.startswith("_"):
            return symbol(name)
        raise InputError("has ", *_unknown(name, self.variables or ()))


def _compared(relation: type[sympy.Rel], left: sympy.Expr, right: sympy.Expr) -> sympy.Basic:
    # SymPy would try to solve either kind of comparison, for as long as that takes.
    if left.has(sympy.Piecewise) or right.has(sympy.Piecewise):
        raise InputError("compares a comparison. Join comparisons with and, or and not.")
    if (difference := left - right).is_number and not difference.is_Rational:
        value = difference.evalf(30)
        if not value.is_comparable:
            raise InputError("compares two numbers that are too close to tell apart.")
        return relation(value, 0)
    return relation(left, right)


def _call(name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
    known = _FUNCTIONS | _BINARY | _POLYNOMIALS
    if name not in known:
        raise InputError(f"calls {name!r}, which is not one of {', '.join(known)}.")
    if len(arguments) != (count := 1 if name in _FUNCTIONS else 2):
        raise InputError(f"gives {name} {len(arguments)} arguments; it takes {count}.")
    last = arguments[-1]
    if name in _POLYNOMIALS:
        return _polynomial(name, *arguments)
    grows = name in ("exp", "sinh", "cosh")
    if grows and _is_too_large_to_raise(last):
        raise InputError(f"takes {name} of too large a number.")
    if name in _FACTORIALS and any(
        each.is_number and magnitude(each) > _LARGEST_FACTORIAL for each in arguments
    ):
        raise InputError(f"takes {name} of a number over {_LARGEST_FACTORIAL}.")
    if name == "exp":
        terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(last)]
        factors = (
            _raised(t.args[0], c) if t.func is sympy.log else sympy.exp(c * t) for c, t in terms
        )
        if any(term.func is sympy.log for _, term in terms):
            return sympy.Mul(*factors)
    return known[name](*arguments)


def _polynomial(name: str, degree: sympy.Expr, argument: sympy.Expr) -> sympy.Expr:
    """A Chebyshev or Legendre polynomial, in powers if its degree allows that."""
    if not (degree.is_Integer and 0 <= degree <= limits.MAX_DEGREE):
        raise InputError(f"needs a whole degree from 0 to {limits.MAX_DEGREE} in {name}.")
    if degree <= limits.MAX_ORDER:
        _raised(argument, degree)
        return _POLYNOMIALS[name](degree, argument)
    if not _is_linear(argument):
        raise InputError(
            f"needs an argument that is linear in one variable, for {name} past degree"
            f" {limits.MAX_ORDER}."
        )
    return FAMILIES[name](degree, argument)


@functools.lru_cache(maxsize=16)
def _is_linear(formula: sympy.Expr) -> bool:
    if len(formula.free_symbols) != 1 or not formula.is_polynomial() or growth(formula) != 1:
        return False
    return not formula.diff(*formula.free_symbols).is_zero


def _is_too_large_to_raise(exponent: sympy.Expr) -> bool:
    """A constant beside a variable, as in exp(5000 - x), is left as it is, and so may be large."""
    constant, rest = exponent.as_coeff_Add() if exponent.free_symbols else (0, exponent)
    sizes = eager_coefficients(rest)
    return abs(constant) > _LARGEST_SHIFT or any(size > limits.MAX_NUMBER_DIGITS for size in sizes)


def _raised(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if base is sympy.E:
        return _call("exp", [exponent])
    size = exponent_size(exponent)
    if base.is_number:
        digits = sum(abs(n.p).bit_length() + n.q.bit_length() for n in base.atoms(sympy.Rational))
        if size * max(digits, 1) > 8 * limits.MAX_NUMBER_DIGITS:
            raise InputError(f"has a number past {limits.MAX_NUMBER_DIGITS} digits.")
    elif size * growth(base) > limits.MAX_EXPONENT:
        raise InputError(f"has a power over the limit of {limits.MAX_EXPONENT}.")
    return power(base, exponent)


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """base**exponent, with a long float for an exponent that SymPy would labour over.

    SymPy factors the number under a root and raises the factors to the exponent's numerator.
    """
    coefficient = base.as_coeff_Mul()[0]
    if exponent.is_Rational and not exponent.is_Integer and coefficient.is_Rational:
        bits = abs(coefficient.p).bit_length() + coefficient.q.bit_length()
        if bits > 2 and bits * exponent.q > _MOST_ROOT_BITS:
            exponent = sympy.Float(exponent, IRRATIONAL_DIGITS)
    return base**exponent


def _checked(value: sympy.Basic) -> sympy.Basic:
    if value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I):
        raise InputError("is infinite or not real.")
    if isinstance(value, sympy.Expr) and value.is_number:
        size = value.evalf(5)
        if not size.is_real:
            raise InputError("is infinite or not real.")
        if size and not 1 / _LARGEST <= abs(size) <= _LARGEST:
            raise InputError(f"has a number past {limits.MAX_NUMBER_DIGITS} digits.")
    if growth(value) > limits.MAX_EXPONENT:
        raise InputError(f"has a power over the limit of {limits.MAX_EXPONENT}.")
    return value


def _number(value: sympy.Basic) -> sympy.Expr:
    return value if isinstance(value, sympy.Expr) else indicator(value)


def _shortest(number: sympy.Float) -> str:
    return repr(float(number)) if number._prec <= 53 else str(number)


def _unknown(name: str, variables: Sequence[str]) -> tuple[Part, ...]:
    known = ", ".join([*variables, "pi", "e"])
    message = f"the unknown name {name!r}. The known names are {known}."
    if not re.search("mean|std|var|skew|kurt", name.lower()):
        return (message,)
    advice = Wording(
        "use Moments.from_standardized", "give only mean=, std=, skewness= and excess_kurtosis="
    )
    return message, " For a mean, std, skewness and kurtosis, ", advice, "."
