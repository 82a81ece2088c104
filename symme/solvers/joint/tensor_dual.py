"""The dual on a product grid, compiled, one axis at a time.

The exponent and the mean of every product of two terms are contractions with a small table for each
axis. Only one line of the grid exists at once.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symme._core.jit import compiled, exp, in_place, vectorised
from symme._core.numbers import Floats, Integers
from symme.solvers.newton import Settings, minimise_in_place, register_kernel


class Tensor(NamedTuple):
    """The dual on a product grid, as the arrays that the kernel takes."""

    tables: Floats
    """For each axis, its functions followed by their products, at its nodes."""
    log_weights: Floats
    sizes: Integers
    """Rows: the numbers of functions, of products and of nodes on each axis."""
    places: Integers
    """Where each term lies in the tensor of coefficients."""
    folds: Integers
    """For each pair of terms, the means of products that average to the mean of theirs."""
    targets: Floats

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        return _evaluate_from_python(tuple(self), multipliers, gradient, hessian)

    @property
    def compiled_minimiser(self) -> Callable[..., tuple[int, float, float]]:
        return _minimise_from_python


@vectorised
def chebyshev_rows(u: Floats, degree: int) -> Floats:
    table = np.ones((degree + 1, len(u)))
    for k in range(1, degree + 1):
        for i in range(len(u)):
            table[k, i] = u[i] if k == 1 else 2 * u[i] * table[k - 1, i] - table[k - 2, i]
    return table


@vectorised
def _contract(table: Floats, new: int, old: int, source: Floats, before: int) -> Floats:
    """The table applied to the middle index of source[before, old, after]."""
    after = len(source) // (before * old)
    result = np.zeros(before * new * after)
    for a in range(before):
        for j in range(new):
            into = result[(a * new + j) * after :]
            for k in range(old):
                weight, part = table[j, k], source[(a * old + k) * after :]
                for b in range(after):
                    into[b] += weight * part[b]
    return result


@in_place
def _line(table: Floats, logs: Floats, weights: Floats, mass: Floats, sums: Floats) -> float:
    """The sums of each product along one line of the grid, over e to the peak that is returned."""
    for i in range(len(mass)):
        mass[i] = logs[i]
    for k in range(len(weights)):
        weight = weights[k]
        for i in range(len(mass)):
            mass[i] -= weight * table[k, i]
    peak = -math.inf
    for i in range(len(mass)):
        peak = mass[i] if mass[i] > peak else peak
    for i in range(len(mass)):
        # Numbers near underflow are slow, and these count for nothing.
        mass[i] = exp(max(mass[i] - peak, -400.0))
    for k in range(len(sums)):
        total = 0.0
        for i in range(len(mass)):
            total += mass[i] * table[k, i]
        sums[k] = total
    return peak


@vectorised
def evaluate_tensor(dual: Tensor, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
    """The dual's value; its gradient and Hessian are written in place."""
    tables, logs, sizes, places, folds, targets = dual
    last, size, lines, value = len(tables) - 1, 1, 1, 0.0
    for axis in range(last + 1):
        size *= sizes[0, axis]
    values = np.zeros(size)
    for r in range(len(multipliers)):
        values[places[r]] = multipliers[r]
        value += multipliers[r] * targets[r]
    for axis in range(last):
        values = _contract(tables[axis].T, sizes[2, axis], sizes[0, axis], values, lines)
        lines *= sizes[2, axis]
    m, q = sizes[0, last], sizes[1, last]
    sums, peaks, mass = np.zeros(lines * q), np.zeros(lines), np.zeros(sizes[2, last])
    peak = -math.inf
    for a in range(lines):
        weights, into = values[a * m : (a + 1) * m], sums[a * q : (a + 1) * q]
        peaks[a], rest = _line(tables[last], logs[last], weights, mass, into), a
        for axis in range(last - 1, -1, -1):
            peaks[a] += logs[axis, rest % sizes[2, axis]]
            rest //= sizes[2, axis]
        peak = max(peak, peaks[a])
    for a in range(lines):
        share = exp(peaks[a] - peak)
        for k in range(q):
            sums[a * q + k] *= share
    lines = 1
    for axis in range(last):
        sums = _contract(tables[axis], sizes[1, axis], sizes[2, axis], sums, lines)
        lines *= sizes[1, axis]
    share = 1 / sums[0]
    for r in range(len(multipliers)):
        mean = sums[folds[r + 1, 0, 0]] * share
        gradient[r] = targets[r] - mean
        for s in range(r + 1):
            total = 0.0
            for f in range(folds.shape[2]):
                total += sums[folds[r + 1, s + 1, f]]
            total = (total / folds.shape[2] - mean * sums[folds[s + 1, 0, 0]]) * share
            hessian[r, s] = hessian[s, r] = total
    return math.log(sums[0]) + peak + value


register_kernel(Tensor, evaluate_tensor)


@compiled
def _evaluate_from_python(
    dual: Any, multipliers: Floats, gradient: Floats, hessian: Floats
) -> float:
    return evaluate_tensor(Tensor(*dual), multipliers, gradient, hessian)


@compiled
def _minimise_from_python(
    dual: Any, multipliers: Floats, scales: Floats, hessian: Floats, work: Floats, settings: Any
) -> tuple[int, float, float]:
    found = minimise_in_place(
        Tensor(*dual), multipliers, scales, hessian, work, Settings(*settings)
    )
    return found.steps, found.last_step, found.value


@compiled
def hidden_peaks(logs: Floats, at: Floats, least: float, found: Floats) -> None:
    """Mark the nodes along the middle index beside which a parabola rises far over them all."""
    for a in range(logs.shape[0]):
        for i in range(1, logs.shape[1] - 1):
            left, right = at[i] - at[i - 1], at[i + 1] - at[i]
            for b in range(logs.shape[2]):
                up, down = logs[a, i, b] - logs[a, i - 1, b], logs[a, i, b] - logs[a, i + 1, b]
                if up > 0 and down > 0 and up + down > 20 and 0.3 < left / right < 3:
                    bend = (up / left + down / right) / (left + right)
                    rise = (up / left - bend * left) ** 2 / (4 * bend)
                    if rise > 5 and logs[a, i, b] + rise > least:
                        found[i] = 1.0
