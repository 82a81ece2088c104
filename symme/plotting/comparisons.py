"""Plots that compare a distribution with samples and need no bins."""

from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.distributions.discrete import Discrete
from symme.errors import InputError
from symme.plotting.canvas import Canvas
from symme.plotting.curves import frame, name_of

_MOST_POINTS = 2000


def draw_cdf(result: Any, canvas: Canvas) -> None:
    samples, shares = canvas.column()
    lower, upper, x = frame(result, canvas, samples)
    ax = canvas.ax
    if len(samples):
        ordered, totals = _cumulate(samples, shares)
        steps = ordered[(lower <= ordered) & (ordered <= upper)]
        if len(steps) > _MOST_POINTS:
            steps = np.union1d(steps[_thinned(len(steps))], x)
        steps = np.r_[lower, steps, upper]
        below = np.append(0, totals)[ordered.searchsorted(steps, "right")]
        ax.step(steps, below, where="post", color="0.6", linewidth=2.5, label="samples")
    heights, style = result.cdf(x), "default"
    if isinstance(result, Discrete):
        before = result.cdf(np.nextafter(lower, -np.inf))
        x, heights = np.r_[lower, x, upper], np.r_[before, heights, result.cdf(upper)]
        style = "steps-post"
    ax.plot(x, heights, **canvas.pen(name_of(result), drawstyle=style))
    canvas.finish(canvas.titles("x")[0], "cumulative probability")


def draw_qq(result: Any, canvas: Canvas) -> None:
    """Each sample against the quantile at the middle of its step of the empirical cdf."""
    samples, shares = canvas.column()
    box = canvas.box(1)
    if not len(samples):
        raise InputError("A Q-Q plot needs samples.")
    ordered, totals = _cumulate(samples, shares)
    kept = _thinned(len(ordered))
    middles = (totals + np.append(0, totals[:-1]))[kept] / 2
    quantiles = result.ppf(middles.clip(1e-300, 1 - 2.0**-53))
    ax = canvas.ax
    pen = canvas.pen(name_of(result), linestyle="none", marker="o", markersize=3)
    ax.plot(quantiles, ordered[kept], **pen)
    ends = quantiles[[0, -1]]
    ax.plot(ends, ends, color="0.5", linewidth=1, zorder=1)
    if box is not None:
        ax.set(xlim=box[0], ylim=box[0])
    canvas.finish("quantiles of the density", "quantiles of " + canvas.titles("the samples")[0])


def _cumulate(samples: Floats, shares: Floats) -> tuple[Floats, Floats]:
    order = samples.argsort()
    totals = shares[order].cumsum()
    return samples[order], totals / totals[-1]


def _thinned(count: int) -> Any:
    """Ranks that keep the extremes whole, and thin the middle where points would overlap."""
    if count <= _MOST_POINTS:
        return np.arange(count)
    tail = np.geomspace(1, count / 2, _MOST_POINTS // 4) - 1
    ranks = np.r_[tail, np.linspace(0, count - 1, _MOST_POINTS // 2), count - 1 - tail]
    return np.unique(ranks.round().astype(np.int64))
