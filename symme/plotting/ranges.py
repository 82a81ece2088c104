"""Where to look, where to evaluate, and how to bin."""

import math
from typing import Any

import numpy as np

from symme._core.numbers import Floats

_TAILS = np.geomspace(1e-6, 1e-3, 30, endpoint=False)
LEVELS = np.r_[_TAILS, np.linspace(1e-3, 1 - 1e-3, 999), 1 - _TAILS[::-1]]
_VISIBLE = 0.004
"""The share of a plot's height that can be told from the axis."""


def view(density: Any, samples: Floats) -> tuple[float, float]:
    """The central 80% of the mass, and wherever else the density can be seen.

    Samples and ends of the support are taken in if they lie within half that width.
    """
    x = density.ppf(LEVELS)
    heights = density.pdf(x)
    central = abs(LEVELS - 0.5) <= 0.4
    # A pole or a spike must not set the scale, so the height that 30% of the mass exceeds does.
    seen = x[central | (heights >= _VISIBLE * np.quantile(heights, 0.7))]
    lower, upper = seen.min(), seen.max()
    width = (upper - lower) / 2 or 1.0
    others = np.append(samples, density.support())
    near = others[(lower - width <= others) & (others <= upper + width)]
    return float(near.min(initial=lower)), float(near.max(initial=upper))


def grid(density: Any, lower: float, upper: float) -> Floats:
    """Even steps, which follow the tails, with quantiles, which find narrow peaks."""
    first, last = np.clip(density.support(), lower, upper)
    x = np.union1d(np.linspace(first, last, 801), density.ppf(LEVELS))
    return x[(first <= x) & (x <= last)]


def bin_edges(samples: Floats, shares: Floats, lower: float, upper: float) -> Floats:
    """Freedman and Diaconis' bins, each holding as many steps of rounded data as the next."""
    first, third = np.quantile(samples, [0.25, 0.75], weights=shares, method="inverted_cdf")
    width = 2 * (third - first) * (shares @ shares) ** (1 / 3) or math.inf
    # Their rule alone blurs separate modes, whose quartiles lie far apart.
    least = np.clip((shares @ shares) ** -0.5, 8, 30)
    count = math.ceil(np.clip((upper - lower) / width, least, 100))
    width = (upper - lower) / count
    values = np.unique(samples[(lower <= samples) & (samples <= upper)])
    step = np.diff(values).min(initial=math.inf)
    if width / 20 < step < math.inf:
        steps = (values - values[0]) / step
        if abs(steps - steps.round()).max() < 0.01:
            width = step * max(1, round(width / step))
            count = int((values[-1] - values[0] + step / 2) / width) + 1
            return values[0] - step / 2 + width * np.arange(count + 1)
    return np.unique(np.linspace(lower, upper, count + 1))


def beyond(share: float) -> str:
    """The words for a share that the view leaves out, if it is enough to matter."""
    return f" ({100 * share:.2g}% out of view)" if share >= 0.005 else ""
