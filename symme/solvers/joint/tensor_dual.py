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

_LEAST_LOG_MASS = -400.0
"""Numbers near underflow are slow, and a mass this far under its line's peak counts for nothing."""


_SCOUTING_STRIDE = 61
"""One line in this many is looked at first, to learn early which are too light to sum."""

_BLOCK = 16
"""The nodes that a vectorised loop takes at once."""


class TensorDual(NamedTuple):
    """The dual on a product grid, as the arrays that the kernel takes."""

    tables: Floats
    """For each axis, its functions followed by their products, at its nodes."""
    log_weights: Floats
    sizes: Integers
    """Rows: the numbers of functions, of products and of nodes on each axis."""
    places: Integers
    """Where each term lies in the tensor of coefficients."""
    folds: Integers
    """For each pair of terms, the places of the products whose average is the pair's product."""
    targets: Floats
    depth: float
    """A node whose log mass is this far under the greatest adds nothing to any sum."""

    def __call__(self, multipliers: Floats, gradient: Floats, hessian: Floats) -> float:
        return _evaluate_from_python(tuple(self), multipliers, gradient, hessian)

    @property
    def compiled_minimiser(self) -> Callable[..., tuple[int, float, float]]:
        return _minimise_from_python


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
def _fill_line(table: Floats, logs: Floats, weights: Floats, mass: Floats) -> float:
    """Write the log mass at each node of one line, and return the greatest."""
    for i in range(len(mass)):
        mass[i] = logs[i]
    for k in range(len(weights)):
        weight = weights[k]
        for i in range(len(mass)):
            mass[i] -= weight * table[k, i]
    peak = -math.inf
    for i in range(len(mass)):
        peak = mass[i] if mass[i] > peak else peak
    return peak


@in_place
def _sum_line(table: Floats, mass: Floats, peak: float, least: float, sums: Floats) -> None:
    """Write each product's sum, divided by exp(peak), over the stretch with logs above `least`."""
    first, last = 0, len(mass)
    while last - first > _BLOCK and mass[first] < least:
        first += 1
    while last - first > _BLOCK and mass[last - 1] < least:
        last -= 1
    last = min(first + (last - first + _BLOCK - 1) // _BLOCK * _BLOCK, len(mass))
    part = mass[first:last]
    for i in range(len(part)):
        part[i] = exp(max(part[i] - peak, _LEAST_LOG_MASS))
    for k in range(len(sums)):
        row, total = table[k, first:last], 0.0
        for i in range(len(part)):
            total += part[i] * row[i]
        sums[k] = total


@in_place
def _line_weight(log_weights: Floats, nodes: Integers, line: int) -> float:
    """The log weight of a line of the last axis, from the other axes."""
    total = 0.0
    for axis in range(len(nodes) - 2, -1, -1):
        total += log_weights[axis, line % nodes[axis]]
        line //= nodes[axis]
    return total


@vectorised
def evaluate_tensor(
    dual: TensorDual, multipliers: Floats, gradient: Floats, hessian: Floats
) -> float:
    """The dual's value; its gradient and Hessian are written in place."""
    tables, log_weights, sizes, places, folds, targets, depth = dual
    functions, products, nodes = sizes[0], sizes[1], sizes[2]
    last = len(tables) - 1

    # The exponent along each line of the last axis, as weights of that axis's functions.
    size, lines, linear = 1, 1, 0.0
    for axis in range(last + 1):
        size *= functions[axis]
    weights = np.zeros(size)
    for r in range(len(multipliers)):
        weights[places[r]] = multipliers[r]
        linear += multipliers[r] * targets[r]
    for axis in range(last):
        weights = _contract(tables[axis].T, nodes[axis], functions[axis], weights, lines)
        lines *= nodes[axis]

    # The sums along each line, brought to a common peak.
    m, q = functions[last], products[last]
    sums, peaks, mass = np.zeros(lines * q), np.zeros(lines), np.zeros(nodes[last])
    table, logs, peak = tables[last], log_weights[last], -math.inf
    for a in range(_SCOUTING_STRIDE // 2, lines, _SCOUTING_STRIDE):
        own = _fill_line(table, logs, weights[a * m : (a + 1) * m], mass)
        peak = max(peak, own + _line_weight(log_weights, nodes, a))
    for a in range(lines):
        own = _fill_line(table, logs, weights[a * m : (a + 1) * m], mass)
        shift = _line_weight(log_weights, nodes, a)
        peaks[a] = own + shift
        peak = max(peak, peaks[a])
        if not peaks[a] < peak - depth:
            _sum_line(table, mass, own, peak - depth - shift, sums[a * q : (a + 1) * q])
    for a in range(lines):
        share = exp(peaks[a] - peak)
        for k in range(q):
            sums[a * q + k] *= share

    # The sums over the other axes, and from them the means and covariances of the terms.
    done = 1
    for axis in range(last):
        sums = _contract(tables[axis], products[axis], nodes[axis], sums, done)
        done *= products[axis]
    share = 1 / sums[0]
    for r in range(len(multipliers)):
        mean = sums[folds[r + 1, 0, 0]] * share
        gradient[r] = targets[r] - mean
        for s in range(r + 1):
            total = 0.0
            for f in range(folds.shape[2]):
                total += sums[folds[r + 1, s + 1, f]]
            covariance = (total / folds.shape[2] - mean * sums[folds[s + 1, 0, 0]]) * share
            hessian[r, s] = hessian[s, r] = covariance
    return np.log(sums[0]) + peak + linear


register_kernel(TensorDual, evaluate_tensor)


@compiled
def _evaluate_from_python(
    dual: tuple[Any, ...], multipliers: Floats, gradient: Floats, hessian: Floats
) -> float:
    return evaluate_tensor(TensorDual(*dual), multipliers, gradient, hessian)


@compiled
def _minimise_from_python(
    dual: tuple[Any, ...],
    multipliers: Floats,
    scales: Floats,
    hessian: Floats,
    work: Floats,
    settings: tuple[Any, ...],
) -> tuple[int, float, float]:
    found = minimise_in_place(
        TensorDual(*dual), multipliers, scales, hessian, work, Settings(*settings)
    )
    return found.steps, found.last_step, found.value
