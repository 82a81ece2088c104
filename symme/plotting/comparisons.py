"""Plots that compare a distribution with samples and need no bins."""

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.errors import InputError
from symme.plotting.canvas import Canvas
from symme.plotting.ranges import frame
from symme.plotting.subjects import Curve, OnPoints

_MAX_POINTS = 2000
"""More points than this would only overlap."""
_OPEN_UNIT = (1e-300, 1 - 2.0**-53)
"""The range of probabilities whose quantiles are finite."""


def draw_cdf(result: Curve, canvas: Canvas) -> None:
    """The cdf over the empirical one."""
    samples, shares = canvas.column()
    lower, upper, x = frame(result, canvas.box(1), samples)
    ax = canvas.ax
    if len(samples):
        ordered, totals = _cumulate(samples, shares)
        steps = ordered[(lower <= ordered) & (ordered <= upper)]
        if len(steps) > _MAX_POINTS:
            steps = np.union1d(steps[_thinned(len(steps))], x)
        steps = np.r_[lower, steps, upper]
        below = np.append(0, totals)[ordered.searchsorted(steps, "right")]
        ax.step(steps, below, where="post", color="0.6", linewidth=2.5, label="samples")
    heights, style = result.cdf(x), "default"
    if isinstance(result, OnPoints):
        before = result.cdf(np.nextafter(lower, -np.inf))
        x, heights = np.r_[lower, x, upper], np.r_[before, heights, result.cdf(upper)]
        style = "steps-post"
    ax.plot(x, heights, **canvas.pen(result._legend_name(), drawstyle=style))
    canvas.finish(canvas.titles("x")[0], "cumulative probability")


def draw_qq(result: Curve, canvas: Canvas) -> None:
    """Each sample against the quantile at the middle of its step of the empirical cdf."""
    samples, shares = canvas.column()
    box = canvas.box(1)
    if not len(samples):
        raise InputError("A Q-Q plot needs samples.")
    ordered, totals = _cumulate(samples, shares)
    kept = _thinned(len(ordered))
    middles = (totals + np.append(0, totals[:-1]))[kept] / 2
    quantiles = result.ppf(middles.clip(*_OPEN_UNIT))
    ax = canvas.ax
    pen = canvas.pen(result._legend_name(), linestyle="none", marker="o", markersize=3)
    ax.plot(quantiles, ordered[kept], **pen)
    ends = quantiles[[0, -1]]
    ax.plot(ends, ends, color="0.5", linewidth=1, zorder=1)
    if box is not None:
        ax.set(xlim=box[0], ylim=box[0])
    canvas.finish("quantiles of the density", "quantiles of " + canvas.titles("the samples")[0])


def _cumulate(samples: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The samples in order, and the empirical cdf at each."""
    order = samples.argsort()
    totals = shares[order].cumsum()
    return samples[order], totals / totals[-1]


def _thinned(count: int) -> Integers:
    """Ranks that keep the extremes whole, and thin the middle where points would overlap."""
    if count <= _MAX_POINTS:
        return np.arange(count)
    tail = np.geomspace(1, count / 2, _MAX_POINTS // 4) - 1
    ranks = np.r_[tail, np.linspace(0, count - 1, _MAX_POINTS // 2), count - 1 - tail]
    return np.unique(ranks.round().astype(np.int64))
