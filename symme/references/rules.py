"""Quadrature rules on (0, 1) at any precision. No two of them share a node."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import gmpy2
import numpy as np

from symme._core.numbers import Floats, Objects
from symme.quadrature.rules import legendre_pair
from symme.references.arithmetic import to_mpfrs

_FLOAT_BITS, _FLOAT_STEPS = 40, 5
"""This many steps of Newton's method in floats give a root to at least this many bits."""
_SPARE_BITS = 24
"""Lost in each step, and in the weights, with a thousand nodes."""


class Rule(NamedTuple):
    """Increasing nodes, and weights that sum to 1, as gmpy2's floats."""

    nodes: Objects
    weights: Objects


@functools.lru_cache(maxsize=64)
def legendre(count: int, bits: int) -> Rule:
    """Gauss–Legendre's rule with an even number of nodes."""

    def step(x: Objects) -> tuple[Objects, Objects]:
        value, slope, bend = _derivatives(count, x)
        root = x - value / slope
        return root, 1 / ((1 - root) * (1 + root) * (slope + (root - x) * bend) ** 2)

    with gmpy2.context(precision=bits + _SPARE_BITS):
        x, weights = _newton(step, _guesses(count, np.arange(count // 2) + 0.75))
        return Rule((1 + _mirrored(x, -1)) / 2, _mirrored(weights))


@functools.lru_cache(maxsize=64)
def lobatto(count: int, bits: int) -> Rule:
    """Gauss–Lobatto's rule of the same degree as `legendre`: both ends, and count - 1 nodes."""

    def step(x: Objects) -> tuple[Objects, Objects]:
        value, slope, bend = _derivatives(count, x)
        return x - slope / bend, 1 / (count * (count + 1) * value**2)

    with gmpy2.context(precision=bits + _SPARE_BITS):
        x, weights = _newton(step, _guesses(count, np.arange(count // 2) + 1.25))
        x, weights = np.append(-1, x), np.append(1 / gmpy2.mpfr(count * (count + 1)), weights)
        # The last of these is the middle node, which has no mirror image.
        x, weights = (np.delete(part, len(x)) for part in (_mirrored(x, -1), _mirrored(weights)))
        return Rule((1 + to_mpfrs(x)) / 2, weights)


@functools.lru_cache(maxsize=32)
def fejer(half: int, bits: int) -> Rule:
    """Fejér's first rule. It takes twice the nodes to match Gauss's degree."""
    count = 2 * half
    with gmpy2.context(precision=bits):
        angles = [gmpy2.const_pi() * k / (2 * count) for k in range(4 * count)]
        cosines = np.array(list(map(gmpy2.cos, angles)))
        odd, j = 2 * np.arange(half) + 1, np.arange(1, half + 1)
        series = cosines[np.outer(odd, 2 * j) % (4 * count)] @ (2 / to_mpfrs(4 * j * j - 1))
        return Rule((1 - _mirrored(cosines[odd], -1)) / 2, _mirrored((1 - series) / count))


def _guesses(count: int, places: Floats) -> Floats:
    return -np.cos(math.pi * places / (count + 0.5))


def _derivatives(count: int, x: Objects) -> tuple[Objects, Objects, Objects]:
    """Legendre's polynomial and its first two derivatives."""
    _, value, slope = legendre_pair(count, x)
    return value, slope, (2 * x * slope - count * (count + 1) * value) / ((1 - x) * (1 + x))


def _newton(
    step: Callable[[Objects], tuple[Objects, Objects]], x: np.ndarray
) -> tuple[Objects, Objects]:
    """The roots and their weights. Each step doubles the bits, so only the last needs them all."""
    for _ in range(_FLOAT_STEPS):
        x, _ = step(x)
    stages = [gmpy2.get_context().precision]
    while stages[-1] > 2 * _FLOAT_BITS:
        stages.append(stages[-1] // 2 + _SPARE_BITS)
    for bits in reversed(stages):
        with gmpy2.context(precision=bits):
            x, weights = step(to_mpfrs(x))
    return x, weights


def _mirrored(half: Objects, parity: int = 1) -> Objects:
    """The values at all nodes of a symmetric rule, from those at the first half."""
    return np.concatenate([half, parity * half[::-1]])
