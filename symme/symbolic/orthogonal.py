"""Chebyshev and Legendre polynomials that SymPy does not multiply out.

In powers, the terms of T_500 cancel by 190 digits. These classes have SymPy's names, so they print
and lambdify as its own do.
"""

from typing import Any

import sympy
from sympy.functions.special.polynomials import OrthogonalPolynomial

_GUARD_DIGITS = 15


class Unexpanded(OrthogonalPolynomial):
    """p_n(u), for a whole degree n."""

    nargs = 2

    @staticmethod
    def step(n: int, u: Any, newer: Any, older: Any) -> Any:
        """p_{n+1}(u), from p_n(u) and p_{n-1}(u)."""
        raise NotImplementedError

    @classmethod
    def at(cls, degree: int, u: Any) -> Any:
        """The value by the three-term recurrence, in the arithmetic of u."""
        older, newer = u, u * 0 + 1  # p_{-1} = u starts either family
        for n in range(int(degree)):
            older, newer = newer, cls.step(n, u, newer, older)
        return newer

    @classmethod
    def eval(cls, degree: sympy.Expr, u: sympy.Expr) -> sympy.Expr | None:
        return cls.at(degree, u) if u.is_Rational or u.is_Float else None

    def _eval_evalf(self, bits: int) -> sympy.Expr | None:
        degree, u = self.args
        return self.at(degree, u.evalf(bits // 3 + _GUARD_DIGITS)) if u.is_number else None

    def _eval_is_extended_real(self) -> bool | None:
        return self.args[1].is_extended_real or None


class chebyshevt(Unexpanded):
    @staticmethod
    def step(n: int, u: Any, newer: Any, older: Any) -> Any:
        return 2 * u * newer - older


class legendre(Unexpanded):
    @staticmethod
    def step(n: int, u: Any, newer: Any, older: Any) -> Any:
        return ((2 * n + 1) * u * newer - n * older) / (n + 1)


FAMILIES: dict[str, type[Unexpanded]] = {"chebyshevt": chebyshevt, "legendre": legendre}
