"""From raw float moments to the means of Chebyshev polynomials, with no rounding of our own."""

from symme._core.jit import fma, pair_add, pair_multiply, strictly_in_place, two_sum
from symme._core.numbers import EPSILON, Floats


@strictly_in_place
def tabulate_powers(lower: float, upper: float, table: Floats) -> bool:
    """Write table[j, r], the pair of floats that is T_j's coefficient of x**r, for r ≤ j."""
    if not 1e-100 < upper - lower < 1e100:
        return False
    width = two_sum(upper, -lower)
    rough = 2 / width[0]
    miss = pair_add((2.0, 0.0), pair_multiply((-rough, 0.0), width))
    slope = (rough, miss[0] / width[0])
    offset = pair_add(pair_multiply((-lower, 0.0), slope), (-1.0, 0.0))
    table[0, 0, 0], table[0, 0, 1] = 1.0, 0.0
    for j in range(len(table) - 1):
        twice = 2.0 if j else 1.0
        for r in range(j + 2):
            term = (0.0, 0.0)
            if r <= j:
                term = pair_multiply(offset, (table[j, r, 0], table[j, r, 1]))
            if r:
                term = pair_add(
                    term, pair_multiply(slope, (table[j, r - 1, 0], table[j, r - 1, 1]))
                )
            older = (-table[j - 1, r, 0], -table[j - 1, r, 1]) if r < j else (0.0, 0.0)
            table[j + 1, r, 0], table[j + 1, r, 1] = pair_add(
                (twice * term[0], twice * term[1]), older
            )
    return True


@strictly_in_place
def change_basis(moments: Floats, table: Floats, means: Floats, errors: Floats) -> bool:
    """Write E[T_1] … E[T_k], and how far the rounding of the moments may have moved each."""
    valid = moments[0] == 1
    for j in range(1, len(moments)):
        total, lost, size = table[j, 0, 0], table[j, 0, 1], 0.0
        for r in range(1, j + 1):
            term = table[j, r, 0] * moments[r]
            total, error = two_sum(total, term)
            lost += error + fma(table[j, r, 1], moments[r], fma(table[j, r, 0], moments[r], -term))
            size += abs(term)
        means[j - 1], errors[j - 1] = total + lost, size * EPSILON / 2
        # A float this small has lost digits of its own.
        valid &= abs(moments[j]) > 1e-290 or moments[j] == 0
    return valid
