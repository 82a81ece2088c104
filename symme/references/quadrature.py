"""Quadrature at any precision: adaptive Gauss–Legendre, and mpmath's tanh-sinh to check it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.numbers import Context, Exact, Objects, to_mp, to_mps
from symme._core.products import dot
from symme.errors import ConvergenceError
from symme.quadrature.rules import gauss, legendre_pair

_MOST_PANELS = 3000


@dataclass(frozen=True)
class Panel:
    """The offsets from an anchor between `start` and `stop`."""

    anchor: int
    start: Exact
    stop: Exact
    cut: int = 0
    """-1 or 1 if the support goes on past that end, towards infinity or a singular point."""

    @property
    def logarithmic(self) -> bool:
        return self.start * self.stop > 0 and not mpq(1, 4) <= self.stop / self.start <= 4

    def place(self, shares: Objects, mp: Context) -> tuple[Objects, Objects]:
        """The offsets at these shares of the way along, and the rate at which they grow."""
        start = to_mp(self.start, mp)
        if not self.logarithmic:
            width = to_mp(self.stop - self.start, mp)
            return shares * width + start, np.full(len(shares), width, dtype=object)
        span = mp.log(to_mp(self.stop / self.start, mp))
        offsets = np.frompyfunc(mp.exp, 1, 1)(shares * span) * start
        return offsets, offsets * span

    def halves(self) -> list["Panel"]:
        middle = (self.start + self.stop) / 2
        if self.logarithmic:
            middle = mpq(gmpy2.sqrt(mpfr(self.start * self.stop))) * gmpy2.sign(self.start)
        return [
            Panel(self.anchor, self.start, middle, min(self.cut, 0)),
            Panel(self.anchor, middle, self.stop, max(self.cut, 0)),
        ]

    def onward(self) -> "Panel":
        """The next panel past the cut, twice as long in the logarithm."""
        inner, outer = (self.start, self.stop)[:: self.cut]
        further = mpq(mpfr(outer * (outer / inner) ** 2))
        return Panel(self.anchor, min(outer, further), max(outer, further), self.cut)


Integrand = Callable[[int, Objects], Objects]
"""From an anchor and offsets, a row of values for each function."""


class DivergenceError(ConvergenceError):
    """An integrand does not decay at an open end."""


def resolve(
    panels: list[Panel], integrand: Integrand, mp: Context, digits: int
) -> tuple[dict[Panel, Objects], Objects]:
    """Split and extend panels until each integral is right to `digits` of that of its size.

    Returns the integrals on each panel, and the integrals of the absolute values.
    """
    shares, weights, probes = gauss_rule(mp, digits)
    tolerance = mp.mpf(10) ** -digits

    def measure(panel: Panel) -> tuple[Objects, Objects, Objects, Objects]:
        offsets, rates = panel.place(shares, mp)
        values = integrand(panel.anchor, offsets) * rates
        if not all(map(mp.isfinite, sizes := dot(abs(values), weights, mp))):
            raise ConvergenceError("An integrand is not finite on the support.")
        tail = abs(dot(values, probes[0], mp)) + abs(dot(values, probes[1], mp))
        # The rule is exact to twice the degree at which the Legendre series has fallen to `tail`.
        errors = np.array([t * t / s if s else s for t, s in zip(tail, sizes, strict=True)])
        return dot(values, weights, mp), sizes, errors, abs(values[:, -(panel.cut > 0)])

    measured = {panel: measure(panel) for panel in panels}
    while len(measured) <= _MOST_PANELS:
        scales = np.sum([sizes for _, sizes, _, _ in measured.values()], axis=0)
        replaced = {}
        for panel, (_, sizes, errors, edge) in measured.items():
            if panel.cut and (edge > scales * tolerance).any():
                remoteness = max(abs(panel.start), 1 / abs(panel.stop))
                level = (edge > sizes / 2).any()
                if remoteness > mpq(10) ** (400 * digits) or (level and remoteness > 1e300):
                    raise DivergenceError("An integral diverges, or converges too slowly to sum.")
                replaced[panel] = [replace(panel, cut=0), panel.onward()]
            elif (errors * 1000 > scales * tolerance).any():
                replaced[panel] = panel.halves()
        if not replaced:
            return {panel: sums for panel, (sums, *_) in measured.items()}, scales
        for panel, parts in replaced.items():
            del measured[panel]
            measured |= {part: measure(part) for part in parts}
    raise ConvergenceError(
        f"{_MOST_PANELS} panels did not resolve an integral; ask for fewer digits."
    )


def tanh_sinh(panel: Panel, integrand: Integrand, mp: Context, digits: int) -> Iterator[Objects]:
    """Ever finer estimates of the integrals on a panel."""
    total = 0
    for level in range(1, digits.bit_length() + 3):
        shares, weights = _tanh_sinh_level(mp, digits, level)
        offsets, rates = panel.place(shares, mp)
        total = total + dot(integrand(panel.anchor, offsets), weights * rates, mp)
        yield total / 2 ** (level + 1)


@functools.lru_cache(maxsize=64)
def gauss_rule(mp: Context, digits: int) -> tuple[Objects, Objects, list[Objects]]:
    """Nodes in (0, 1), weights, and the weights that give the last two Legendre coefficients."""
    nodes, weights, *probes = (
        to_mps(part, mp) for part in exact_gauss(8 * (digits // 12 + 2), mp.prec)
    )
    return nodes, weights, probes


@functools.lru_cache(maxsize=64)
def exact_gauss(count: int, bits: int) -> list[Objects]:
    with gmpy2.context(precision=bits + 20):
        x = np.frompyfunc(mpfr, 1, 1)(2 * gauss(count).nodes[: count // 2] - 1)
        for _ in range((bits // 40).bit_length() + 1):
            last, value, slope = legendre_pair(count, x)
            x = x - value / slope
        weights = 1 / ((1 - x) * (1 + x) * slope**2)
        before = (2 * count - 1) * x * last / (count - 1)
        halves = [
            (x, -1),
            (weights, 1),
            (weights * last * count, -1),
            (weights * before * count, 1),
        ]
        x, *rest = (np.concatenate([half, sign * half[::-1]]) for half, sign in halves)
        return [np.frompyfunc(mpq, 1, 1)(part) for part in ((1 + x) / 2, *rest)]


@functools.lru_cache(maxsize=256)
def _tanh_sinh_level(mp: Context, digits: int, level: int) -> tuple[Objects, Objects]:
    from mpmath.calculus.quadrature import TanhSinh

    nodes = np.array(TanhSinh(mp).calc_nodes(level, int(3.33 * digits)), dtype=object)
    return (nodes[:, 0] + 1) / 2, nodes[:, 1]
