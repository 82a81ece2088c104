"""The argument of every `expect`: a formula or a function, with real or complex values."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from symme._core.numbers import Floats
from symme._core.threads import uses_sympy
from symme.errors import ConvergenceError, InputError
from symme.problem.arguments import read_floats

if TYPE_CHECKING:
    import sympy

QuantityLike: TypeAlias = "str | sympy.Basic | Callable[..., Any]"

_IMAGINARY_LITERAL = re.compile(r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[jJ]\b")


@dataclass(frozen=True)
class Quantity:
    """A real function of the variables, whose mean is wanted."""

    values: Callable[..., Floats]
    """The function of an array for each variable. The arrays broadcast."""
    formula: "sympy.Expr | None" = None
    """None for a plain function, which can only be sampled."""

    def __call__(self, *coordinates: Floats) -> Floats:
        return self.values(*coordinates)

    @property
    def argument(self) -> "QuantityLike":
        """The quantity, as `expect` takes it."""
        return self.values if self.formula is None else self.formula

    @functools.cached_property
    def is_polynomial(self) -> bool:
        return self.formula is not None and _is_polynomial(self.formula)


@functools.lru_cache(maxsize=512)
@uses_sympy
def _is_polynomial(formula: "sympy.Expr") -> bool:
    return bool(formula.is_polynomial())


def expectation(
    func: object, mean_of: Callable[[Quantity], Any], variables: tuple[str, ...] = ("x",)
) -> Any:
    """E[func], from `mean_of` its real part and, if it has one, of its imaginary part."""
    if is_formula(func):
        parts = formula_parts(func, variables)
        means = [mean_of(quantity_of(part, variables)) for part in parts]
    else:
        function = _Sampled(read_function(func, variables))
        means = [mean_of(Quantity(function.real))]
        if function.is_complex:
            try:
                means.append(mean_of(Quantity(function.imaginary)))
            except ConvergenceError:  # it may be nothing but the real part's rounding
                means.append(mean_of(Quantity(function.both)) - means[0])
    if len(means) == 1:
        return means[0]
    # Multiplying by 1j would spread an infinite part to the other as NaN.
    mean = np.array(means[0], dtype=np.complex128)
    mean.imag = means[1]
    return mean[()]


def is_formula(func: object) -> bool:
    """Whether this is text or SymPy. A `sympy.Lambda` is a formula too."""
    return isinstance(func, str) or (hasattr(func, "free_symbols") and not isinstance(func, type))


def quantity_of(formula: "sympy.Expr", variables: tuple[str, ...] = ("x",)) -> Quantity:
    """A real formula as a `Quantity`."""
    from symme.problem.evaluation import float_rows
    from symme.problem.formulas import symbol

    symbols = tuple(map(symbol, variables))
    return Quantity(lambda *columns: float_rows((formula,), symbols, list(columns))[0], formula)


@functools.lru_cache(maxsize=512)
@uses_sympy
def formula_parts(given: Any, variables: tuple[str, ...] = ("x",)) -> tuple["sympy.Expr", ...]:
    """A formula's real part, and any imaginary part. Text writes the imaginary unit as 1j or I."""
    import sympy

    from symme.problem.formulas import as_formula, symbol

    if isinstance(given, sympy.Lambda):
        if len(given.variables) != len(variables):
            raise InputError(f"func must take the variables {', '.join(variables)}.")
        given = given(*map(symbol, variables))
    if isinstance(given, str) and "I" not in variables:
        text = _IMAGINARY_LITERAL.sub(r"(\1*I)", given)
        if re.search(r"\bI\b", text):
            try:
                given = as_formula(text, (*variables, "I")).xreplace({symbol("I"): sympy.I})
            except TypeError:
                raise InputError(f"The formula {text!r:.80} compares complex values.") from None
    formula = as_formula(given, variables)
    if not formula.has(sympy.I):
        return (formula,)
    # SymPy cannot tell that log(x) or an indicator is real, so each real part becomes a symbol.
    parts = sympy.preorder_traversal(formula)
    real = {p: sympy.Dummy(real=True) for p in parts if _is_real_call(p)}
    restored = {dummy: part for part, dummy in real.items()}
    return tuple(part.xreplace(restored) for part in formula.xreplace(real).as_real_imag())


def _is_real_call(part: Any) -> bool:
    import sympy

    return bool((part.is_Function or part.is_Pow) and not part.has(sympy.I))


def read_function(func: object, variables: tuple[str, ...] = ("x",)) -> Callable[..., Any]:
    """A function of the variables in order. Parameters that all have their names match by name."""
    if not callable(func):
        example = f'a formula such as "{variables[0]}**2", or a function'
        raise InputError(f"func must be {example}; not {func!r:.60}.")
    if len(variables) == 1:
        return func
    try:
        parameters = inspect.signature(func).parameters.values()
    except (TypeError, ValueError):
        return func
    names = [p.name for p in parameters if p.default is p.empty or p.name in variables]
    if not names or not set(names) <= set(variables):
        return func
    places = {name: variables.index(name) for name in names}
    unnamed = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY and p.name in places]
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name in places for p in parameters):
        return func

    def by_name(*values: Any) -> Any:
        named = {name: values[place] for name, place in places.items()}
        return func(*[named.pop(name) for name in unnamed], **named)

    return by_name


def read_limits(lb: float | None, ub: float | None) -> tuple[float, float]:
    """The bounds of `expect`, with ±inf for one that is not given."""
    lower = read_floats(-math.inf if lb is None else lb)
    upper = read_floats(math.inf if ub is None else ub)
    if lower.ndim or upper.ndim or not lower <= upper:
        raise InputError(f"The bounds must be numbers with lb ≤ ub, not {lb} and {ub}.")
    return float(lower), float(upper)


class _Sampled:
    """The user's function at every point, whether it takes arrays or only single numbers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_complex = False
        """Whether it has returned a complex number so far."""

    def real(self, *coordinates: Floats) -> Floats:
        return self._values(coordinates).real

    def imaginary(self, *coordinates: Floats) -> Floats:
        return self._values(coordinates).imag

    def both(self, *coordinates: Floats) -> Floats:
        values = self._values(coordinates)
        return values.real + values.imag

    def _values(self, coordinates: tuple[Floats, ...]) -> Any:
        spread = np.broadcast_arrays(*coordinates)
        columns = [each.ravel() for each in spread]
        try:
            values = self.function(*(column.copy() for column in columns))
        except (TypeError, ValueError):
            values = None
        if np.shape(values) != columns[0].shape:
            values = [self._at(*point) for point in zip(*columns, strict=True)]
        if np.shape(values) != columns[0].shape:
            raise InputError("func must return one number for each point.")
        if np.iscomplexobj(values):
            self.is_complex = True
            return np.asarray(values, dtype=np.complex128).reshape(spread[0].shape)
        return read_floats(values).reshape(spread[0].shape)

    def _at(self, *point: float) -> Any:
        try:
            return self.function(*point)
        except (OverflowError, ZeroDivisionError):
            return math.inf
