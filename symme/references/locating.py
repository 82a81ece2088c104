"""Finding a jump, a kink or a singular point by bisection."""

from collections.abc import Callable
from fractions import Fraction

import gmpy2
import numpy as np
from gmpy2 import mpq

from symme._core.numbers import Exact, Objects
from symme.references.arithmetic import are_finite, present_bits, to_mpfrs

_MAX_HALVINGS = 3300
"""A singular point that is no simple fraction is located to at most about 1000 digits."""
_FRACTION_PERIOD = 64
"""On the way, a simple fraction is looked for after each so many halvings."""


def roughest_point(
    function: Callable[[Objects], Objects], start: Exact, stop: Exact, tolerance: Exact
) -> Exact:
    """Close in on the largest second difference of five even points, halving their span.

    `function` gives rows of values. The span ends under `tolerance` of the interval, and so small
    that the integral over it is under `tolerance` too.
    """
    gap, bits = (stop - start) * tolerance, present_bits()
    lower, step = start + gap, (stop - start - 2 * gap) / 4
    seen: dict[Exact, Objects] = {}
    halvings = 0
    while True:
        points = [lower + n * step for n in range(5)]
        fresh = [point for point in points if point not in seen]
        # Second differences cancel as many bits as were gained, and the points take as many more.
        with gmpy2.context(precision=bits << (1 + halvings // bits).bit_length()):
            values = function(to_mpfrs(fresh)).T
            if not (finite := are_finite(values).all(axis=1)).all():
                return fresh[finite.argmin()]
            seen.update(zip(fresh, values, strict=True))
            seen = {point: seen[point] for point in points}
            bends = abs(np.diff(list(seen.values()), 2, axis=0)).sum(axis=1)
        lower, step, halvings = points[bends.argmax()], step / 2, halvings + 1
        if step < gap:
            middle = lower + 2 * step
            for end in (start, stop):
                if abs(end - middle) <= 2 * gap + 4 * step:
                    return end
            is_done = bends.max() * step < tolerance or halvings > _MAX_HALVINGS
            if is_done or halvings % _FRACTION_PERIOD == 0:
                if (simple := _simple_fraction(middle, 4 * step)) is not None:
                    return simple
                if is_done:
                    return middle


def _simple_fraction(value: Exact, reach: Exact) -> Exact | None:
    """A fraction within reach, if one is far simpler than chance would give."""
    most = int(gmpy2.iroot(int(1 / reach), 3)[0]) + 1
    simple = mpq(Fraction(int(value.numerator), int(value.denominator)).limit_denominator(most))
    return simple if abs(simple - value) <= reach else None
