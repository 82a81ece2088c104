"""The L·D·Lᵀ factorisation. One source runs compiled, and as Python on any kind of number."""

from typing import Any

from numpy.typing import NDArray

from symme._core.jit import compiled_for_floats


@compiled_for_floats
def factorise(matrix: NDArray[Any], epsilon: float) -> None:
    """Overwrite a symmetric matrix with L below the diagonal and 1/D on it, for L·D·Lᵀ.

    A pivot lost to rounding is replaced by a small positive one, so each step still descends.
    """
    for r in range(len(matrix)):
        pivot = matrix[r, r]
        least = epsilon * abs(pivot) + 1e-100
        for s in range(r):
            scaled = matrix[s, r]
            for t in range(s):
                scaled -= matrix[t, r] * matrix[s, t]
            matrix[s, r] = scaled
            matrix[r, s] = scaled * matrix[s, s]
            pivot -= scaled * matrix[r, s]
        matrix[r, r] = 1 / max(abs(pivot), least)


@compiled_for_floats
def substitute(factors: NDArray[Any], vector: NDArray[Any]) -> None:
    """Overwrite the vector with the solution of the factorised system."""
    size = len(vector)
    for r in range(size):
        total = vector[r]
        for s in range(r):
            total -= factors[r, s] * vector[s]
        vector[r] = total
    for r in range(size - 1, -1, -1):
        total = vector[r] * factors[r, r]
        for s in range(r + 1, size):
            total -= factors[s, r] * vector[s]
        vector[r] = total
