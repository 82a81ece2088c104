"""The dual on a quadrature rule, compiled: a specialisation of SymPy's gradient and Hessian.

Row 0 of a table holds the logarithms of the rule's weights, and row r the function g_r at the
nodes. A table of Chebyshev polynomials runs on to T_2k, because 2·T_r·T_s = T_{r+s} + T_{|r-s|}
folds the whole Hessian into those sums.
"""

import math

from symme.arithmetic import Floats
from symme.compiling import exp, in_place

Dual = tuple[Floats, Floats, Floats, Floats]
"""The table, the targets, and room for the mass at each node and the mean of each row."""


@in_place
def evaluate_table(dual: Dual, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
    """The dual's value; its gradient and Hessian are written in place."""
    table, targets, mass, means = dual
    size, nodes = len(multipliers), len(mass)
    value = 0.0
    for i in range(nodes):
        mass[i] = table[0, i]
    for r in range(size):
        multiplier = multipliers[r]
        value += multiplier * targets[r]
        for i in range(nodes):
            mass[i] -= multiplier * table[r + 1, i]
    peak = -math.inf
    for i in range(nodes):
        peak = mass[i] if mass[i] > peak else peak
    partition = 0.0
    for i in range(nodes):
        mass[i] = exp(mass[i] - peak)
        partition += mass[i]
    share = 1 / partition
    means[0] = 1.0
    for r in range(1, len(means)):
        total = 0.0
        for i in range(nodes):
            total += mass[i] * table[r, i]
        means[r] = total * share
    folded = len(means) > size + 1
    for r in range(1, size + 1):
        gradient[r - 1] = targets[r - 1] - means[r]
        for s in range(1, r + 1):
            if folded:
                product = 0.5 * (means[r + s] + means[r - s])
            else:
                product = 0.0
                for i in range(nodes):
                    product += mass[i] * table[r, i] * table[s, i]
                product *= share
            hessian[r - 1, s - 1] = hessian[s - 1, r - 1] = product - means[r] * means[s]
    return math.log(partition) + peak + value
