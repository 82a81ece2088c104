"""What the references in one and in two variables share."""

import abc
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import gmpy2
import mpmath
import numpy as np
from mpmath import mpc, mpf

from symme._core.numbers import Context, Exact, Objects, to_mp
from symme._core.threads import Function, one_at_a_time
from symme.errors import InputError, Wording
from symme.problem.problem import Problem
from symme.problem.quantity import QuantityLike
from symme.references.arithmetic import to_mpmath
from symme.references.quantities import PreciseQuantity
from symme.results import Drawings, Result

if TYPE_CHECKING:
    from symme.distributions.joint import JointDensity
    from symme.distributions.maxent import Density, DiscreteDensity

Nested: TypeAlias = Any
"""A number, or lists of numbers to any depth. A result has the shape of its argument."""

_locked = one_at_a_time()
"""mpmath's caches are shared even between contexts, and FLINT's precision is global."""

VERIFY = Wording("symme.verify", "symme verify without --certify")
VERIFY_INSTEAD = (VERIFY, " can still check an answer to any number of digits, without a proof.")


def exclusive(function: Function) -> Function:
    """Run under the references' lock, whatever the user has set in NumPy and gmpy2."""

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"), gmpy2.context():
            return function(*arguments, **options)

    return _locked(run)  # type: ignore[return-value]


class Precise(Result, abc.ABC):
    """A maximum-entropy density whose multipliers are known to many digits."""

    if TYPE_CHECKING:
        # A subclass holds these as fields or computes them.
        @property
        def digits(self) -> int: ...

        @property
        def density(self) -> "Density | DiscreteDensity | JointDensity": ...

    @property
    @abc.abstractmethod
    def problem(self) -> Problem: ...

    @property
    @abc.abstractmethod
    def exact_multipliers(self) -> Objects:
        """`multipliers` as rationals."""

    @property
    @abc.abstractmethod
    def _mp(self) -> Context:
        """The context with the digits that arithmetic on the multipliers needs."""

    @property
    def multipliers(self) -> tuple[mpf, ...]:
        """λ0 … λk, for the constraints as written and a mass of 1."""
        return tuple(map(self._from_exact, self.exact_multipliers))

    def __repr__(self) -> str:
        title = f"<{type(self).__name__} on {self.problem.domain}, with multipliers"
        pairs = zip(("1", *self.problem.names), self.multipliers, strict=True)
        rows = (f"  {name}: {mpmath.nstr(value, self.digits)}" for name, value in pairs)
        return "\n".join([title, *rows]) + ">"

    def _from_exact(self, value: Exact) -> mpf:
        return public(to_mp(value, self._mp))

    @exclusive
    def jacobian(self, func: "QuantityLike | None" = None) -> Nested:
        """A density's `jacobian`, as lists of mpmath numbers.

        Parameters
        ----------
        func : str, SymPy expression or callable, optional
            What to differentiate the mean of, as for `expect`. By default, `multipliers`.
        """
        variables = self.problem.domain.variables
        quantity = None if func is None else PreciseQuantity(func, variables, self.digits)
        rows = [[to_mpmath(each, self._mp) for each in row] for row in self._jacobian(quantity)]
        if quantity is None:
            return [list(map(public, row)) for row in rows]
        return list(map(public_number, zip(*rows[: 1 + quantity.is_complex], strict=True)))

    @abc.abstractmethod
    def _jacobian(self, quantity: PreciseQuantity | None) -> Objects:
        """In gmpy2's floats, with a row for the real part and one for the imaginary."""

    def _drawings(self) -> Drawings:
        return self.density._drawings()


def public(value: mpf) -> mpf:
    """A number of any context as mpmath's own type, which pickles, with every digit kept."""
    return mpmath.mp.make_mpf(value._mpf_)


def public_number(parts: Sequence[mpf]) -> mpf | mpc:
    """`public` for a real part and any imaginary part."""
    if len(parts) == 1:
        return public(parts[0])
    return mpmath.mp.make_mpc((parts[0]._mpf_, parts[1]._mpf_))


def out_of_scope(what: str) -> InputError:
    """`certify`'s refusal of something that only a closer look at the formulas shows."""
    return InputError(f"certify cannot take {what}. ", *VERIFY_INSTEAD)
