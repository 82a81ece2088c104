"""The array that the Chebyshev kernels fill, and the only place outside them that knows it."""

from typing import Any, Self

import numpy as np

from symme._core.numbers import Floats

# The k + 1 coefficients of -log f on [-1, 1] come first, and then these.
ITERATIONS, ERROR, SENSITIVITY = -3, -2, -1
EXTRAS = 3


class Series:
    """A Chebyshev series of -log f with the solver's diagnostics, or one for each row of a batch.

    The properties are views, so assigning into them changes the series.
    """

    __slots__ = ("packed",)

    def __init__(self, packed: Floats) -> None:
        self.packed = packed

    @classmethod
    def empty(cls, order: int, *rows: int) -> Self:
        """Room for a kernel to fill."""
        return cls(np.empty((*rows, order + 1 + EXTRAS)))

    @classmethod
    def of(
        cls, coefficients: Floats, iterations: Any = 0, error: Any = 0.0, sensitivity: Any = 0.0
    ) -> Self:
        series = cls.empty(coefficients.shape[-1] - 1, *coefficients.shape[:-1])
        series.coefficients[...], series.iterations[...] = coefficients, iterations
        series.error[...], series.sensitivity[...] = error, sensitivity
        return series

    @property
    def order(self) -> int:
        return self.packed.shape[-1] - 1 - EXTRAS

    @property
    def coefficients(self) -> Floats:
        return self.packed[..., :-EXTRAS]

    @property
    def iterations(self) -> Floats:
        return self.packed[..., ITERATIONS]

    @property
    def error(self) -> Floats:
        return self.packed[..., ERROR]

    @property
    def sensitivity(self) -> Floats:
        """A bound on how far rounding of the input could move the density."""
        return self.packed[..., SENSITIVITY]
