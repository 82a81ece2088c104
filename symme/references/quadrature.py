"""Adaptive quadrature in one variable at any precision.

Gauss–Legendre's rule gives each panel's integrals, and Lobatto's rule checks them. Lobatto's nodes
all but touch the ends, so no jump hides outside them. Panels are extended past cuts while the
integrand matters, and split where the rules differ. A difference that stays in one place marks a
jump, a kink or a singular point, which is then located by bisection.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symme._core.numbers import Mask, Objects
from symme.errors import ConvergenceError
from symme.references.arithmetic import (
    DIGITS_PER_BIT,
    LOG_NEGLIGIBLE,
    are_finite,
    exp,
    log,
    precision,
    present_bits,
)
from symme.references.locating import roughest_point
from symme.references.panels import Panel
from symme.references.rules import Rule, legendre, lobatto

Integrand: TypeAlias = Callable[[Panel, Objects], tuple[Objects, Objects]]
"""From a panel and offsets on it, log f and a row of values for each function g."""

_MAX_ESTIMATES = 4000
_ERROR_MARGIN_DIGITS = 2
"""The errors of many panels add up, so each must be this many digits within bounds."""
_LEAST_DIGITS = 40
"""A light panel gets a rule for a half, a quarter, … of the digits, but for no fewer than this."""
_SUSPECT_SPLITS, _CONTRAST = 3, 1000
"""After three splits in a row that leave an error in one half, 1000 times that in the other and
not 1000 times smaller than before, its cause is looked for."""
_LOCATING_DIGITS = 5
"""A jump is located to this many more digits, so that the nodes beside it fall on its two sides."""
_FIRST_GRADING = 16
"""The ratio of the ends of the outermost panel beside a singular point."""

_FALLING = 0.999
"""An integrand falls towards a cut if it ends its panel under this share of where it began."""
_DECADES_OUT, _DECADES_IN = 4000, 450
"""A tail diverges if it is not falling this many decades towards infinity, or towards a point. The
last panel may double the decades, and an irrational point is known to about 1000."""
_MAX_DECADES_PER_DIGIT = 400
"""A tail that takes more decades of x than this to fall by one digit is too slow to sum."""
_SHORTEST_RATIO = 1.1
"""A tail ends where even a panel with this ratio of its ends would overflow or underflow."""


class Sample(NamedTuple):
    """The integrand at the nodes of one rule on one panel."""

    log_masses: Objects
    rows: Objects


class Estimate(NamedTuple):
    """What the two rules find on one panel, for each function."""

    digits: int
    """Those that its rules and its arithmetic are meant for."""
    gauss: Sample
    check: Sample
    integrals: Objects
    sizes: Objects
    """The integrals of the absolute values."""
    errors: Objects
    ends: Objects
    """The integrand at the start and at the stop (columns)."""


class Integrals(NamedTuple):
    totals: Objects
    """Each ∫ g·f. If one diverges it is ±inf or NaN, and the others are NaN."""
    sizes: Objects
    """Each ∫ |g|·f."""
    estimates: list[Estimate]


def resolve(
    panels: list[Panel], integrand: Integrand, digits: int, pooled: bool = False
) -> Integrals:
    """Each ∫ g·f to 10**-digits of ∫ |g|·f, or if `pooled` of the largest of those.

    The present precision must exceed `digits` by what cancels in the integrand.
    """
    return _Integration(integrand, digits, pooled).run(panels)


class _Integration:
    def __init__(self, integrand: Integrand, digits: int, pooled: bool) -> None:
        self.integrand, self.digits, self.pooled = integrand, digits, pooled
        self.spare_digits = int(present_bits() * DIGITS_PER_BIT) - digits
        self.levels = [digits]
        while self.levels[0] >= 2 * _LEAST_DIGITS:
            self.levels.insert(0, self.levels[0] // 2 + 1)
        self.estimates: dict[Panel, Estimate] = {}
        self.suspicion: dict[Panel, int] = {}
        self.infinite: Objects | None = None
        """The sum of the parts that diverge."""
        self.work = 0

    def run(self, panels: list[Panel]) -> Integrals:
        self._add(panels, self.levels[0])
        # A first pass at few digits finds the scales, and gives up cheaply on a hopeless integrand.
        for digits in dict.fromkeys((self.levels[0], self.digits)):
            while self.estimates and (self._extend(digits) or self._refine(digits)):
                pass
            if self.infinite is not None:
                totals = np.where(self.infinite == 0, gmpy2.nan(), self.infinite)
                return Integrals(totals, abs(totals), [])
        found = list(self.estimates.values())
        return Integrals(np.sum([each.integrals for each in found], axis=0), self._sizes(), found)

    def _sizes(self) -> Objects:
        sizes = np.sum([each.sizes for each in self.estimates.values()], axis=0)
        return np.full(len(sizes), sizes.max()) if self.pooled else sizes

    def _diverge(self, part: Objects) -> None:
        self.infinite = part if self.infinite is None else self.infinite + part

    def _add(self, panels: Iterable[Panel], digits: int) -> None:
        for panel in panels:
            self.work += 1
            if self.work > _MAX_ESTIMATES:
                raise ConvergenceError(
                    f"{_MAX_ESTIMATES} panels did not resolve an integral. Its integrand may be"
                    " rough, or oscillate without end; otherwise ask for fewer digits."
                )
            with precision(digits + self.spare_digits):
                found = self._estimate(panel, digits)
            if are_finite(found.integrals).all():
                self.estimates[panel] = found
            else:
                self._diverge(np.where(are_finite(found.integrals), 0, found.integrals))

    def _estimate(self, panel: Panel, digits: int) -> Estimate:
        (main, main_logs), (check, check_logs) = _rules(digits, present_bits())
        first, values = self._sample(panel, main, main_logs)
        second, others = self._sample(panel, check, check_logs)
        integrals = values @ main.weights
        others = np.where(are_finite(others), others, 0)
        errors = abs(integrals - others @ check.weights)
        sizes = abs(values) @ main.weights
        return Estimate(digits, first, second, integrals, sizes, errors, others[:, [0, -1]])

    def _sample(self, panel: Panel, rule: Rule, log_weights: Objects) -> tuple[Sample, Objects]:
        offsets, rates = panel.place(rule.nodes)
        logs, rows = self.integrand(panel, offsets)
        values = _times_density(rows, logs) * rates
        if (undefined := ~are_finite(values).all(axis=0)).sum() == 1:
            # A node on a singular point. The rules will differ, and the panel be split.
            values[:, undefined] = mpfr(0)
        return Sample(logs + log_weights + panel.log_rates(rule.nodes), rows), values

    def _extend(self, digits: int) -> bool:
        """Go on past each cut where the integrand still matters, or is not yet falling."""
        sizes, extended = self._sizes(), False
        for panel in [panel for panel in self.estimates if panel.cut]:
            if (found := self.estimates.get(panel)) is None:
                continue
            inner, outer = found.ends.T[:: panel.cut]
            level = (outer != 0) & (abs(outer) >= _FALLING * abs(inner))
            matters = (abs(outer) > sizes * mpfr(10) ** -digits).any()
            if not (matters or level.any() or not sizes.any()):
                continue
            extended = True
            self.estimates[replace(panel, cut=0)] = self.estimates.pop(panel)
            decades = gmpy2.log10(abs(mpfr(panel.outer)))
            limit = _DECADES_OUT if decades > 0 else _DECADES_IN
            if matters and not level.any():
                limit = max(limit, _MAX_DECADES_PER_DIGIT * self.digits)
            further = self._onward(panel) if abs(decades) < limit else None
            if further is not None:
                self._add([further], self.levels[0])
            elif level.any():
                self._diverge(np.where(level, outer * gmpy2.inf(), 0))
                self._drop_side(panel)
            elif matters:
                raise ConvergenceError("An integral diverges, or converges too slowly to sum.")
        return extended

    def _onward(self, panel: Panel) -> Panel | None:
        """The next panel past the cut, shortened until the integrand at its end is in range."""
        length = 2.0
        while True:
            further = panel.onward(length)
            logs, rows = self.integrand(further, np.array([mpfr(further.outer)]))
            if not (-np.inf < logs[0] < LOG_NEGLIGIBLE or any(map(gmpy2.is_infinite, rows.flat))):
                return further
            if further.ratio < _SHORTEST_RATIO:
                return None
            length /= 2

    def _drop_side(self, last: Panel) -> None:
        """Forget a divergent tail, whose size would hide a divergence of the other sign."""
        self.estimates = {
            panel: found
            for panel, found in self.estimates.items()
            if (panel.anchor, panel.shift) != (last.anchor, last.shift)
            or min(panel.start * last.outer, panel.stop * last.outer) <= 0
            or panel.cut == -last.cut
        }

    def _refine(self, digits: int) -> bool:
        """Give each panel the digits that its share asks for, and split it if the rules differ."""
        sizes, refined = self._sizes(), False
        allowed = sizes * mpfr(10) ** -(digits + _ERROR_MARGIN_DIGITS)

        for panel, found in list(self.estimates.items()):
            needed = self._level(found, sizes, digits)
            if found.digits >= needed and not (found.errors > allowed).any():
                continue
            refined, suspicion = True, self.suspicion.pop(panel, 0)
            del self.estimates[panel]
            if found.digits < needed:
                self._add([panel], needed)
            elif suspicion >= _SUSPECT_SPLITS and not (panel.cut or panel.logarithmic):
                self._add(self._around_trouble(panel, sizes), found.digits)
            else:
                self._add(halves := panel.halves(), self._level(found, sizes, digits))
                if (suspect := self._suspect(found, halves)) is not None:
                    self.suspicion[suspect] = suspicion + 1
        return refined

    def _suspect(self, whole: Estimate, halves: list[Panel]) -> Panel | None:
        """The half that has nearly all the error, if splitting did little to lower that."""
        first, second = (
            self.estimates[half].errors if half in self.estimates else 0 * whole.errors
            for half in halves
        )
        for half, own, other in zip(halves, (first, second), (second, first), strict=True):
            if ((own > _CONTRAST * other) & (_CONTRAST * own > whole.errors)).any():
                return half
        return None

    def _level(self, found: Estimate, sizes: Objects, digits: int) -> int:
        """The fewest digits that keep this panel's error within its share of the whole."""
        if len(self.levels) == 1:
            return self.digits
        parts = zip(found.sizes + found.errors, sizes, strict=True)
        share = max((part / size for part, size in parts if size), default=0)
        needed = digits + min(gmpy2.log10(share) + _ERROR_MARGIN_DIGITS, 0)
        return next(level for level in self.levels if level >= needed)

    def _around_trouble(self, panel: Panel, sizes: Objects) -> list[Panel]:
        """Panels that end at the roughest point, or are graded towards it if it is an end."""

        def shares(offsets: Objects) -> Objects:
            logs, rows = self.integrand(panel, offsets)
            return _times_density(rows, logs) / np.where(sizes == 0, 1, sizes)[:, None]

        tolerance = mpq(_end_gap(self.digits + _LOCATING_DIGITS))
        panel = panel.about(roughest_point(shares, panel.start, panel.stop, tolerance))
        if panel.start < 0 < panel.stop:
            return panel.split([mpq(0)])
        width = panel.start + panel.stop
        start, stop = sorted([width, width / _FIRST_GRADING])
        panels = [replace(panel, start=start, stop=stop, cut=-1 if width > 0 else 1)]
        while panels[-1].outer / width > _end_gap(self.digits):
            panels[-1:] = replace(panels[-1], cut=0), panels[-1].onward()
        return panels


@functools.lru_cache(maxsize=64)
def _rules(digits: int, bits: int) -> list[tuple[Rule, Objects]]:
    """Gauss's rule and Lobatto's, each with the logarithms of its weights."""
    # Two nodes for each three digits, and 16 to spare.
    count, gap = 8 * (digits // 12 + 2), _end_gap(digits)
    nodes, weights = lobatto(count, bits)
    check = Rule(np.concatenate([[gap], nodes[1:-1], [1 - gap]]), weights)
    return [(rule, log(rule.weights)) for rule in (legendre(count, bits), check)]


def _end_gap(digits: int) -> mpfr:
    """The share of a panel that is left at each end, where a function may jump or be singular."""
    return mpfr(10) ** -(digits + _ERROR_MARGIN_DIGITS + 1)


def has_mass(logs: Objects) -> Mask:
    return ~(logs <= LOG_NEGLIGIBLE)


def _times_density(rows: Objects, logs: Objects) -> Objects:
    """g·f, which is 0 where f is, whatever g may be."""
    return np.where(has_mass(logs), rows * exp(logs), mpfr(0))
