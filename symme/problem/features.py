"""Smooth peaks and steps in a formula, which may be too narrow for any node to fall on.

Sums and products hide nothing that their terms do not. So a feature is made by some function φ(u)
within the formula, where its argument u moves fast:

- exp(u), tanh(u) and their kin turn where u is near 0, and scale with u further out. Their activity
  in a cell is the change in asinh(u).
- 1/u, log(u) and roots peak where |u| is least. Their activity is the change in log|u|.

Cells are split until an enclosure shows that each has little activity, so nothing is missed.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from symme._core.numbers import Floats, Mask
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.domains import Interval
from symme.problem.enclosures import Enclosure, derivative, enclose
from symme.problem.evaluation import Expressions
from symme.problem.formulas import X, is_whole_power
from symme.problem.limits import MAX_BREAKS
from symme.problem.subdivision import FAR, Cells, TooManyCellsError, subdivide

_TURNING = sympy.exp | sympy.erf | sympy.erfc | sympy.atan | sympy.asinh | HyperbolicFunction

_CALM, _IDLE = 2.0, 1 / 32
"""A cell with more activity than the first is split. Under the second, it has no feature."""

_SATURATED = 750.0
"""Past ± this argument, exp and its kin are constant in floats."""

_MAX_PHASE = 256 * math.tau
"""A sine is not followed over more than this in one cell. Its nearer periods show its features."""

_VISIBLE_PHASE = 0.05
"""A feature that repeats, and is this many radians wide, leaves a trace on any set of nodes."""

_GRADING = 8.0
_RUNGS = np.concatenate([[1.0, 3.0], _GRADING ** np.arange(1, 9)])
"""The edges about a feature, in its widths. Past the last, any tail is faint or plain to see."""


class Feature(NamedTuple):
    centre: float
    width: float
    """The distance over which the activity is 1."""

    def edges(self) -> Floats:
        """Where panels should end, so that each is about as wide as its distance from here."""
        return self.centre + self.width * np.concatenate([-_RUNGS[::-1], _RUNGS])


def feature_edges(formulas: Expressions, support: Interval) -> Floats:
    """Points within the support, in order, between which nothing smooth can hide from a rule."""
    edges = np.unique([each.edges() for each in find_features(formulas, support)])
    lower, upper = support.floats()
    return edges[(lower < edges) & (edges < upper)]


@functools.lru_cache(maxsize=512)
@uses_sympy
def find_features(formulas: Expressions, support: Interval) -> tuple[Feature, ...]:
    """The features, narrowest first, less any that the edges of a narrower one already resolve."""
    sources = dict.fromkeys(source for formula in formulas for source in _sources(formula))
    try:
        found = [each for source in sources for each in _features_of(source, support.floats())]
    except TooManyCellsError:
        raise too_many() from None
    if len(features := _distinct(found)) > MAX_BREAKS:
        raise too_many()
    return tuple(features)


def narrow_cells(formula: sympy.Expr, symbols: Expressions, box: Cells) -> Cells:
    """The cells in which the formula turns or peaks, each about as small as what it holds.

    Raises a `TooManyCellsError` if a feature lies along a curve, or there are very many.
    """
    none = box.take(np.zeros(box.size, dtype=bool))
    parts = [_active_cells(source, symbols, box) for source in dict.fromkeys(_sources(formula))]
    return Cells.joined([none, *parts])


def too_many() -> InputError:
    return InputError(
        f"The formulas have over {MAX_BREAKS} kinks, jumps, singular points or narrow peaks on this"
        " support. Use a narrower support."
    )


class _Source(NamedTuple):
    """The argument u of a function that can make a feature."""

    argument: sympy.Expr
    singular: bool
    """Whether the function is singular where u is 0."""

    def activity(
        self, symbols: Expressions, cells: Cells, max_phase: Floats | float = math.inf
    ) -> Enclosure:
        low, high = found = enclose(self.argument, symbols, *cells, max_phase)
        if not self.singular:
            return Enclosure(*np.arcsinh(np.clip(found, -_SATURATED, _SATURATED)))
        least, greatest = np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
        return Enclosure(np.log(least), np.log(np.clip(greatest, 5e-324, 1e308)))


def _on_wall(cells: Cells, box: Cells) -> Mask:
    lower, upper = box.lower.min(axis=1, keepdims=True), box.upper.max(axis=1, keepdims=True)
    return ((cells.lower == lower) & (lower > -FAR)) | ((cells.upper == upper) & (upper < FAR))


def _sources(part: sympy.Basic) -> Iterator[_Source]:
    """Those of all parts but the insides of comparisons, which matter only where they switch."""
    if part.is_Relational or not part.free_symbols:
        return
    if part.is_Pow and part.exp.free_symbols:
        yield _Source(part.exp * sympy.log(part.base), singular=False)
    elif isinstance(part, _TURNING):
        yield _Source(part.args[0], singular=False)
    elif isinstance(part, sympy.log) or (part.is_Pow and not is_whole_power(part)):
        yield _Source(part.args[0], singular=True)
    for argument in part.args:
        yield from _sources(argument)


def _active_cells(source: _Source, symbols: Expressions, box: Cells) -> Cells:
    def may_be_least(cells: Cells) -> Mask:
        """|u| is least only where it is stationary, or on a wall of the box."""
        stationary = np.ones(cells.size, dtype=bool)
        for symbol, on_wall in zip(symbols, _on_wall(cells, box), strict=True):
            slope = enclose(derivative(source.argument, symbol), symbols, *cells)
            stationary &= on_wall | slope.holds_zero
        return stationary

    def is_open(cells: Cells, found: Enclosure) -> Mask:
        active = found.width > _CALM
        return active & may_be_least(cells) if source.singular else active

    def bound(cells: Cells) -> Enclosure:
        # The periods nearest to 0 and to each wall are always followed.
        near = (cells.is_wide() | _on_wall(cells, box)).any(axis=0)
        return source.activity(symbols, cells, np.where(near, np.inf, _MAX_PHASE))

    calm, stuck = subdivide(box, bound, is_open)
    with np.errstate(all="ignore"):
        # Where the activity of a single point is large, u is zero or lost to rounding.
        stuck = stuck.take(bound(Cells(stuck.lower, stuck.lower)).width < _CALM)
        if calm.size == box.size and not stuck.size:
            return stuck
        if not source.singular:
            return Cells.joined([calm.take(bound(calm).width > _IDLE), stuck])
        stuck = stuck.take(bound(stuck).width < np.inf)
        return Cells.joined([calm.take(may_be_least(calm)), stuck])


@functools.lru_cache(maxsize=2048)
def _features_of(source: _Source, ends: tuple[float, float]) -> list[Feature]:
    if source.singular and _is_linear_through_zero(source.argument, ends):
        return []
    whole = Cells.covering(ends)
    centres = _active_cells(source, (X,), whole).middle()
    if not centres.size:
        return []

    def about(widths: Floats) -> Cells:
        return Cells(
            np.maximum(centres - widths, whole.lower), np.minimum(centres + widths, whole.upper)
        )

    # Bisect on the binary exponent of the width.
    calm, active = np.full(centres.size, -1074.0), np.full(centres.size, 1023.0)
    with np.errstate(all="ignore"):
        while (active - calm).max() > 1:
            trial = (calm + active) // 2
            too_wide = source.activity((X,), about(2**trial)).width > 1
            calm, active = np.where(too_wide, calm, trial), np.where(too_wide, trial, active)
        widths = 2**calm
        kept = widths < _GRADING * (ends[1] - ends[0])
        if source.singular:
            kept &= source.activity((X,), Cells(centres, centres)).width < _IDLE
            # Beside a zero of u there is a singular point, which has panels of every size.
            kept &= ~enclose(source.argument, (X,), *about(_GRADING * widths)).holds_zero
    features = _distinct(list(map(Feature, centres[0, kept].tolist(), widths[kept].tolist())))
    if len(features) > MAX_BREAKS // 2:
        return [each for each in features if not _is_plain_to_see(source, each)]
    return features


def _is_linear_through_zero(argument: sympy.Expr, ends: tuple[float, float]) -> bool:
    """A shortcut for log(x) and the like, whose only feature is their singular point."""
    linear = not derivative(argument, X).free_symbols and argument.is_polynomial(X)
    return bool(linear and enclose(argument, (X,), *Cells.covering(ends)).holds_zero[0])


def _is_plain_to_see(source: _Source, feature: Feature) -> bool:
    cell = Cells.covering((feature.centre - feature.width, feature.centre + feature.width))
    waves = source.argument.atoms(sympy.sin, sympy.cos)
    return any(enclose(wave.args[0], (X,), *cell).width[0] > _VISIBLE_PHASE for wave in waves)


def _distinct(features: list[Feature]) -> list[Feature]:
    """Leave out each that lies within a few of its own widths of a narrower one."""
    features = sorted(features, key=lambda each: each.width)
    centres, widths = np.reshape(features, (-1, 2)).T
    resolved, kept = np.zeros(len(features), dtype=bool), []
    for index, feature in enumerate(features):
        if not resolved[index]:
            kept.append(feature)
            resolved |= abs(centres - feature.centre) / _GRADING <= widths
    return kept
