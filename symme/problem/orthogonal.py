"""Chebyshev or Legendre moments of a degree that powers cannot reach."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from symme._core.numbers import Exact, Floats, rational
from symme.problem.constraints import Functions, Powers

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions


@dataclass(frozen=True)
class Orthogonal(Functions):
    """Polynomials p_n(u) of one family, where u = (x - centre) / radius."""

    noun = "Chebyshev or Legendre moments"

    family: str
    degrees: tuple[int, ...]
    centre: Exact
    radius: Exact

    @functools.cached_property
    def formulas(self) -> "Expressions":
        from symme.symbolic.notation import X
        from symme.symbolic.orthogonal import FAMILIES

        u = (X - rational(self.centre)) / rational(self.radius)
        return tuple(FAMILIES[self.family](degree, u) for degree in self.degrees)

    @property
    def polynomial(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.degrees)

    def select(self, kept: Sequence[int]) -> Functions:
        return replace(self, degrees=tuple(self.degrees[i] for i in kept)) if kept else Powers(0)

    @functools.cached_property
    def in_chebyshev(self) -> Floats:
        """Row j: the Chebyshev series in u of function j, after a first row for 1."""
        degrees = (0, *self.degrees)
        rows = np.zeros((len(degrees), max(degrees) + 1))
        if self.family == "chebyshevt":
            rows[np.arange(len(degrees)), degrees] = 1
            return rows
        # P_n(cos θ) = Σ c_k·c_{n-k}·cos((n - 2k)·θ), where c_k = binomial(2k, k) / 4**k.
        central, binomial = np.ones(max(degrees) + 1), 1
        for k in range(1, len(central)):
            binomial = binomial * (4 * k - 2) // k
            central[k] = binomial / 4**k
        for row, n in zip(rows, degrees, strict=True):
            np.add.at(row, abs(np.arange(-n, n + 1, 2)), central[: n + 1] * central[n::-1])
        return rows
