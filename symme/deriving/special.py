"""The special functions that SymPy lacks, and derivatives that it cannot evaluate."""

from collections.abc import Callable
from typing import Any, ClassVar

import mpmath
import sympy
from sympy.printing.latex import LatexPrinter


class _Numerical(sympy.Function):
    """A function that mpmath evaluates."""

    @classmethod
    def numerically(cls, *arguments: Any) -> Any:
        raise NotImplementedError

    def _eval_evalf(self, bits: int) -> sympy.Expr | None:
        if not all(argument.is_number for argument in self.args):
            return None
        with mpmath.workprec(bits):
            value = self.numerically(*(argument._to_mpmath(bits) for argument in self.args))
        return sympy.Expr._from_mpmath(value, bits)


class ParabolicD(_Numerical):
    """ParabolicD(ν, z) is Whittaker's parabolic cylinder function."""

    @classmethod
    def numerically(cls, *arguments: Any) -> Any:
        return mpmath.pcfd(*arguments)

    def fdiff(self, argindex: int = 2) -> sympy.Expr:
        order, z = self.args
        if argindex == 1:
            return ParabolicDByOrder(order, z)
        return order * ParabolicD(order - 1, z) - z * self / 2

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        order, z = map(printer._print, self.args)
        power = "" if exp is None else f"^{{{exp}}}"
        return rf"D_{{{order}}}{power}\left({z}\right)"


class Partial(_Numerical):
    """The derivative of the function `of` by its argument at `position`, counted from 0."""

    of: ClassVar[type[sympy.Function]]
    in_mpmath: ClassVar[Callable[..., Any]]
    position = 0

    @classmethod
    def numerically(cls, *arguments: Any) -> Any:
        orders = [int(index == cls.position) for index in range(len(arguments))]
        return mpmath.diff(cls.in_mpmath, arguments, orders)

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        call = printer._print(self.of(*self.args, evaluate=False))
        shown = rf"\partial_{{{self.position + 1}}} {call}"
        return shown if exp is None else rf"\left({shown}\right)^{{{exp}}}"


class ParabolicDByOrder(Partial):
    of, in_mpmath = ParabolicD, staticmethod(mpmath.pcfd)


class BesselKByOrder(Partial):
    of, in_mpmath = sympy.besselk, staticmethod(mpmath.besselk)


class LowerGammaByShape(Partial):
    of, in_mpmath = sympy.lowergamma, staticmethod(lambda s, z: mpmath.gammainc(s, 0, z))


class UpperGammaByShape(Partial):
    of, in_mpmath = sympy.uppergamma, staticmethod(mpmath.gammainc)


class BetaByFirst(Partial):
    of, in_mpmath = sympy.betainc, staticmethod(mpmath.betainc)


class BetaBySecond(Partial):
    of, in_mpmath, position = sympy.betainc, staticmethod(mpmath.betainc), 1


class ZetaByOrder(Partial):
    of, in_mpmath = sympy.zeta, staticmethod(mpmath.zeta)


class PolylogByOrder(Partial):
    of, in_mpmath = sympy.polylog, staticmethod(mpmath.polylog)


_PARTIALS: dict[tuple[type, int], Callable[..., sympy.Expr]] = {
    (partial.of, partial.position): partial for partial in Partial.__subclasses__()
}
# This recurrence brings in one new function, where SymPy's brings in two.
_PARTIALS[sympy.besselk, 1] = lambda p, z: p / z * sympy.besselk(p, z) - sympy.besselk(p + 1, z)
_SPECIAL = tuple({function for function, _ in _PARTIALS})


def derivative(expression: sympy.Expr, by: sympy.Symbol) -> sympy.Expr:
    """`diff`, with a result that `evalf` can evaluate."""
    names = {call: sympy.Dummy() for call in expression.atoms(*_SPECIAL) if call.has(by)}
    outer = expression.xreplace(names)
    total = outer.diff(by)
    for call, name in names.items():
        for position, argument in enumerate(call.args):
            if argument.has(by):
                partial = _PARTIALS.get((call.func, position))
                slope = partial(*call.args) if partial else call.fdiff(position + 1)
                total += outer.diff(name) * slope * argument.diff(by)
    return total.xreplace({name: call for call, name in names.items()})
