"""Where to look, where to evaluate, and how to bin."""

import math

import numpy as np

from symme._core.numbers import Floats
from symme.plotting.canvas import OUT_OF_VIEW
from symme.plotting.subjects import Curve, OnPoints, Signed

_TAILS = np.geomspace(1e-6, 1e-3, 30, endpoint=False)
LEVELS = np.r_[_TAILS, np.linspace(1e-3, 1 - 1e-3, 999), 1 - _TAILS[::-1]]
"""Probabilities whose quantiles follow both the bulk and the tails."""
_CENTRAL = 0.8
"""The central share of the mass that is always in view."""
_VISIBLE = 0.004
"""The share of a plot's height that can be told from the axis."""
_SCALE_QUANTILE = 0.7
"""This quantile of the heights is taken as the plot's height, so that no pole or spike sets it."""
_FEW_POINTS = 30
"""A support of this many points is shown whole."""
_EVEN_STEPS, _SIGNED_STEPS = 801, 2001
"""About a point for each pixel; more for a curve that has no quantiles to add."""
_MIN_BINS, _MAX_BINS = (8, 30), 100
"""The count of bins is at least √n, held to the first range. More than the last are too thin."""
_MAX_STEPS_PER_BIN = 20
"""With more steps of rounded data in a bin, one step more or less does not show."""
_OFF_STEP = 0.01
"""Data are taken as rounded if each value is within this share of a step of a multiple of it."""
_WORTH_NOTING = 0.005
"""The least share out of view that the legend mentions."""


def frame(curve: Curve, box: Floats | None, samples: Floats) -> tuple[float, float, Floats]:
    """The ends of the view, and the x within it at which to evaluate. `box` is the user's view."""
    is_small = isinstance(curve, OnPoints) and len(curve.points) <= _FEW_POINTS
    if box is not None:
        lower, upper = box[0]
    elif is_small or isinstance(curve, Signed):
        lower, upper = curve.support()
    else:
        lower, upper = _view(curve, samples)
    return lower, upper, grid(curve, lower, upper)


def _view(curve: Curve, samples: Floats) -> tuple[float, float]:
    """The central mass, and wherever else the density can be seen.

    Samples and ends of the support are taken in if they lie within half that width.
    """
    x = curve.ppf(LEVELS)
    heights = curve.pdf(x)
    central = abs(LEVELS - 0.5) <= _CENTRAL / 2
    seen = x[central | (heights >= _VISIBLE * np.quantile(heights, _SCALE_QUANTILE))]
    lower, upper = seen.min(), seen.max()
    width = (upper - lower) / 2 or 1.0
    others = np.append(samples, curve.support())
    near = others[(lower - width <= others) & (others <= upper + width)]
    return float(near.min(initial=lower)), float(near.max(initial=upper))


def grid(curve: Curve, lower: float, upper: float) -> Floats:
    """The x at which to evaluate a curve between two ends."""
    if isinstance(curve, OnPoints):
        return np.sort(curve.points[(lower <= curve.points) & (curve.points <= upper)])
    first, last = np.clip(curve.support(), lower, upper)
    if isinstance(curve, Signed):
        return np.linspace(first, last, _SIGNED_STEPS)
    # Even steps follow the tails, and quantiles find narrow peaks.
    x = np.union1d(np.linspace(first, last, _EVEN_STEPS), curve.ppf(LEVELS))
    return x[(first <= x) & (x <= last)]


def bin_edges(samples: Floats, shares: Floats, lower: float, upper: float) -> Floats:
    """Freedman and Diaconis' bins. For rounded data, each holds the same number of steps."""
    first, third = np.quantile(samples, [0.25, 0.75], weights=shares, method="inverted_cdf")
    inverse_size = shares @ shares
    width = 2 * (third - first) * inverse_size ** (1 / 3) or math.inf
    # Their rule alone blurs separate modes, whose quartiles lie far apart.
    least = np.clip(inverse_size**-0.5, *_MIN_BINS)
    count = math.ceil(np.clip((upper - lower) / width, least, _MAX_BINS))
    width = (upper - lower) / count
    values = np.unique(samples[(lower <= samples) & (samples <= upper)])
    step = np.diff(values).min(initial=math.inf)
    if width / _MAX_STEPS_PER_BIN < step < math.inf:
        steps = (values - values[0]) / step
        if abs(steps - steps.round()).max() < _OFF_STEP:
            width = step * max(1, round(width / step))
            count = int((values[-1] - values[0] + step / 2) / width) + 1
            return values[0] - step / 2 + width * np.arange(count + 1)
    return np.unique(np.linspace(lower, upper, count + 1))


def out_of_view(share: float) -> str:
    """The legend's note on a share that the view leaves out, if it is enough to matter."""
    return f" ({100 * share:.2g}% {OUT_OF_VIEW})" if share >= _WORTH_NOTING else ""
