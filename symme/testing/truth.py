"""The means of a density with given multipliers, by a quadrature that the solver does not use.

Each smooth piece has a double-exponential rule. Values come from mpmath and are kept as integers
over UNIT, so that sums are exact and the tables serve every draw.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symme._core.numbers import Context, Floats, Integers, Objects, context
from symme.testing.cases import LEVELS, TAIL_LEVELS

_DIGITS = 60
_BITS = 200
UNIT = 1 << _BITS
# Nodes come within exp(-280) of each end, which leaves under 1e-24 of the mass of x**-0.8.
_MAX_ABSCISSA = math.asinh(280)
# Halving the step of such a rule about doubles its digits.
_AGREEMENT = 1e-12
# A node this many e-folds below the heaviest has under 1e-52 of its mass.
_NEGLIGIBLE_DEPTH = 120
# Means are cut to a few digits less than the working precision.
_DENOMINATOR = 10**55
# Nodes nearer than this to a cut, or farther out than its inverse, are unfit to be floats.
_MARGIN = 1e-5

Real: TypeAlias = Any
"""An mpmath number, which has no type that mypy knows."""

Term = int | str
"""A power of x, or a key of FORMULAS."""

FORMULAS: dict[str, Callable[[Context, Real], Real]] = {
    "x": lambda mp, x: x,
    "x**2": lambda mp, x: x * x,
    "1/x": lambda mp, x: 1 / x,
    "1/(1 + x**2)": lambda mp, x: 1 / (1 + x * x),
    "sqrt(x)": lambda mp, x: mp.sqrt(x),
    "log(x)": lambda mp, x: mp.log(x),
    "log(x)**2": lambda mp, x: mp.log(x) ** 2,
    "log(1 - x)": lambda mp, x: mp.log(1 - x),
    "log(1 + x)": lambda mp, x: mp.log(1 + x),
    "log(1 + x**2)": lambda mp, x: mp.log(1 + x * x),
    "exp(-x)": lambda mp, x: mp.exp(-x),
    "cos(x)": lambda mp, x: mp.cos(x),
    "cos(7*x)": lambda mp, x: mp.cos(7 * x),
    "atan(x)": lambda mp, x: mp.atan(x),
    "abs(x - 1/2)": lambda mp, x: abs(x - 0.5),
    "x <= 1/2": lambda mp, x: mp.mpf(x <= 0.5),
}


@dataclass(frozen=True)
class Domain:
    """Smooth pieces between `cuts`, with 2**level nodes to a unit step; or, at level 0, points."""

    cuts: tuple[float, ...]
    level: int = 6


@dataclass(frozen=True, eq=False)
class Integrals:
    log_partition: Real
    means: list[Fraction]
    quantiles: Floats
    """The nodes at which the cdf passes `LEVELS`."""
    tails: Floats
    """The same for `TAIL_LEVELS`."""
    rule: tuple[Floats, Floats, float]
    """Nodes and weights in floats, and the share of the mass that those nodes carry."""


def integrate(
    domain: Domain, exponent: dict[Term, Fraction], stated: Sequence[Term]
) -> Integrals | None:
    """The means under exp(-Σ multiplier·term), or None if the rule cannot confirm them."""
    mp = context(_DIGITS)
    _, log_weights, steps = _rule(domain)
    logs = log_weights - sum(
        _column(domain, term) * value.numerator // value.denominator
        for term, value in exponent.items()
    )
    top = logs.max()
    live = np.flatnonzero(logs > top - _NEGLIGIBLE_DEPTH * UNIT)
    logs, steps = logs[live] - top, steps[live]
    table = np.array([_column(domain, term)[live] for term in (0, *stated)])
    terms = (table / UNIT).astype(float) * np.exp((logs / UNIT).astype(float))
    stride = _stride(terms, steps) if domain.level else 1
    if not stride:
        return None
    kept = steps % stride == 0
    masses = np.array([_fixed(mp.exp(mp.ldexp(log, -_BITS))) for log in logs[kept]], dtype=object)
    total, *sums = table[:, kept] @ masses
    shares = np.cumsum(terms[0]) / terms[0].sum()
    nodes, weights, fit = _float_rule(domain)
    return Integrals(
        mp.ldexp(top, -_BITS) + mp.log(mp.ldexp(total * stride, -2 * _BITS)),
        [Fraction(part * _DENOMINATOR // total, _DENOMINATOR) for part in sums],
        np.unique(nodes[live[shares.searchsorted(LEVELS)]]),
        np.intersect1d(nodes[live[shares.searchsorted(TAIL_LEVELS)]], nodes[fit]),
        (nodes[fit], weights[fit], float(terms[0][fit[live]].sum() / terms[0].sum())),
    )


def density_at(t: Fraction, exponent: dict[Term, Fraction], log_partition: Real) -> float:
    mp = context(_DIGITS)
    x = mp.convert(t)
    values = (x**term if isinstance(term, int) else FORMULAS[term](mp, x) for term in exponent)
    return float(mp.exp(-log_partition - mp.fdot(map(mp.convert, exponent.values()), values)))


def _stride(terms: Floats, steps: Integers) -> int:
    """The widest spacing of nodes at which twice that spacing is already good; 0 if none is."""
    totals, sizes = terms.sum(axis=1), abs(terms).sum(axis=1)
    for stride in (1, 2, 4, 8, 16):
        coarse = 2 * stride * terms[:, steps % (2 * stride) == 0].sum(axis=1)
        if (abs(coarse - totals) > _AGREEMENT * sizes).any():
            break
    return stride // 2


def _fixed(value: Real) -> int:
    """The value in fixed point, as a multiple of 1/UNIT."""
    return int(context(_DIGITS).ldexp(value, _BITS))


@functools.lru_cache(maxsize=64)
def _rule(domain: Domain) -> tuple[list[Real], Objects, Integers]:
    """The nodes in increasing order, the logarithms of their weights, and their step numbers."""
    if domain.level:
        pieces = (_piece(*ends, domain.level) for ends in itertools.pairwise(domain.cuts))
        rows = list(itertools.chain.from_iterable(pieces))
    else:
        rows = [(context(_DIGITS).mpf(point), 0, 0) for point in domain.cuts]
    nodes, log_weights, steps = zip(*rows, strict=True)
    return list(nodes), np.array(log_weights, dtype=object), np.array(steps)


@functools.lru_cache(maxsize=64)
def _float_rule(domain: Domain) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The nodes and weights as floats, and whether rounding leaves each node's density as it is."""
    exact, log_weights, _ = _rule(domain)
    nodes = np.array(exact, dtype=float)
    clear = abs(nodes[:, None] - domain.cuts).min(axis=1) > _MARGIN
    fit = (clear & (abs(nodes) < 1 / _MARGIN)) | (domain.level == 0)
    return nodes, np.exp((log_weights / UNIT).astype(float)), fit


@functools.lru_cache(maxsize=64)
def _piece(lower: float, upper: float, level: int) -> list[tuple[Real, int, int]]:
    mp = context(_DIGITS)
    rows = []
    for step, ratio, log_weight in _half_line(level):
        if math.isinf(upper):
            end, offset = lower, ratio
        elif math.isinf(lower):
            end, offset, log_weight = upper, -1 / ratio, log_weight - 2 * _fixed(mp.log(ratio))
        else:
            share = (upper - lower) / (1 + ratio)
            end, offset = (lower, share * ratio) if step < 0 else (upper, -share)
            log_weight += _fixed(mp.log(share / (1 + ratio)))
        # An exact sum keeps the distance to a singular end, however small.
        rows.append((mp.fadd(end, offset, exact=True), log_weight, step))
    return rows


@functools.cache
def _half_line(level: int) -> list[tuple[int, Real, int]]:
    """The trapezoidal rule in s for x = exp(sinh s)."""
    mp = context(_DIGITS)
    last = int(_MAX_ABSCISSA * 2**level)
    rows = []
    for step in range(-last, last + 1):
        s = mp.ldexp(step, -level)
        log_node = mp.sinh(s)
        rows.append((step, mp.exp(log_node), _fixed(log_node + mp.log(mp.cosh(s) / 2**level))))
    return rows


@functools.lru_cache(maxsize=512)
def _column(domain: Domain, term: Term) -> Objects:
    nodes = _rule(domain)[0]
    if term == 0:
        return np.full(len(nodes), UNIT, dtype=object)
    if isinstance(term, int) and term > 1:
        return _column(domain, term - 1) * _column(domain, 1) >> _BITS
    formula, mp = FORMULAS["x" if term == 1 else str(term)], context(_DIGITS)
    return np.array([_fixed(formula(mp, x)) for x in nodes], dtype=object)
