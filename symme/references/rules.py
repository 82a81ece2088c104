"""Quadrature rules on (0, 1) at any precision. No two of them share a node."""

import functools
import math
from typing import NamedTuple

import gmpy2
import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from symme._core.numbers import Objects
from symme.quadrature.rules import legendre_pair
from symme.references.arithmetic import to_mpfrs

_FLOAT_BITS, _FLOAT_STEPS = 32, 5
"""This many steps of Newton's method in floats find a root to this many bits of the roots' gap."""
_SPARE_BITS = 24
"""Lost in the recurrence, and in the weights, with a thousand nodes."""


class Rule(NamedTuple):
    """Increasing nodes, and weights that sum to 1, as gmpy2's floats."""

    nodes: Objects
    weights: Objects


@functools.lru_cache(maxsize=64)
def legendre(count: int, bits: int) -> Rule:
    """Gauss–Legendre's rule with an even number of nodes."""
    with gmpy2.context(precision=bits + _SPARE_BITS):
        x, series, step = _roots(count, 0, np.arange(count // 2) + 0.75)
        weights = 1 / ((1 - x) * (1 + x) * polyval(step, polyder(series), tensor=False) ** 2)
        return Rule((1 + _mirrored(x, -1)) / 2, _mirrored(weights))


@functools.lru_cache(maxsize=64)
def lobatto(count: int, bits: int) -> Rule:
    """Gauss–Lobatto's rule of the same degree as `legendre`: both ends, and count - 1 nodes."""
    with gmpy2.context(precision=bits + _SPARE_BITS):
        x, series, step = _roots(count, 1, np.arange(count // 2) + 1.25)
        weights = 1 / (count * (count + 1) * polyval(step, series, tensor=False) ** 2)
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


def _roots(count: int, order: int, places: np.ndarray) -> tuple[Objects, Objects, Objects]:
    """Roots of Legendre's polynomial, or of its derivative, near these places among the roots.

    Floats find each root. Newton's method then runs on the Taylor series about that float, which is
    far shorter than the recurrence. Returns the roots, the series, and the steps from the floats.
    """
    near = -np.cos(math.pi * places / (count + 0.5))
    for _ in range(_FLOAT_STEPS):
        series = polyder(_taylor(count, near, 3), order)
        near = near - series[0] / series[1]
    centres, stages = to_mpfrs(near), [gmpy2.get_context().precision]
    whole = _taylor(count, centres, stages[0] // _FLOAT_BITS + 4)
    series, step = polyder(whole, order), 0 * centres
    slopes = polyder(series)
    # Each step doubles the bits, so only the last needs them all.
    while stages[-1] > 2 * _FLOAT_BITS:
        stages.append(stages[-1] // 2 + _FLOAT_BITS // 2)
    for bits in reversed(stages):
        terms = bits // _FLOAT_BITS + 3
        value, slope = (polyval(step, part[:terms], tensor=False) for part in (series, slopes))
        step = step - value / slope
    return centres + step, whole, step


def _taylor(count: int, x: np.ndarray, terms: int) -> np.ndarray:
    """Taylor's coefficients (rows) of Legendre's polynomial, by its differential equation."""
    rows, room = list(legendre_pair(count, x)[1:]), (1 - x) * (1 + x)
    for k in range(terms - 2):
        following = 2 * (k + 1) ** 2 * x * rows[-1] + (k * (k + 1) - count * (count + 1)) * rows[-2]
        rows.append(following / ((k + 1) * (k + 2)) / room)
    return np.array(rows)


def _mirrored(half: Objects, parity: int = 1) -> Objects:
    """The values at all nodes of a symmetric rule, from those at the first half."""
    return np.concatenate([half, parity * half[::-1]])
