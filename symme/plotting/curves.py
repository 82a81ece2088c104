"""Densities of one variable, over their histograms."""

from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.approximations.approximation import Approximation
from symme.distributions.continuous import Continuous
from symme.distributions.discrete import Discrete
from symme.errors import SymmeError
from symme.mixtures.mixture import UnivariateMixture
from symme.plotting.canvas import GREY, RED, Canvas
from symme.plotting.ranges import beyond, bin_edges, grid, view

MOST_STEMS = 100


def name_of(result: Any) -> str:
    return result._legend_name()


def frame(result: Any, canvas: Canvas, samples: Floats) -> tuple[float, float, Floats]:
    """The ends of the view, and the places within it at which to evaluate."""
    box = canvas.box(1)
    if isinstance(result, Approximation):
        lower, upper = result.support() if box is None else box[0]
        first, last = np.clip(result.support(), lower, upper)
        return lower, upper, np.linspace(first, last, 2001)
    if not isinstance(result, Discrete):
        lower, upper = view(result, samples) if box is None else box[0]
        return lower, upper, grid(result, lower, upper)
    points = result.points
    usual = result.support() if len(points) <= 30 else view(result, samples)
    lower, upper = usual if box is None else box[0]
    return lower, upper, points[(lower <= points) & (points <= upper)]


def draw_continuous(density: Continuous, canvas: Canvas) -> Any:
    samples, shares = canvas.column()
    lower, upper, x = frame(density, canvas, samples)
    tallest = _histogram(density, canvas, samples, shares, lower, upper)
    ax, heights = canvas.ax, density.pdf(x)
    note = beyond(density.cdf(lower) + density.sf(upper))
    (line,) = ax.plot(x, heights, **canvas.pen(name_of(density), note))
    line.sticky_edges.y.append(0)
    ax.update_datalim([(lower, 0), (upper, 0)])
    # A pole would flatten all else, so it is cut near its mean over a hundredth of the view.
    level = np.diff(density.cdf(np.linspace(lower, upper, 101))).max() * 100 / (upper - lower)
    if heights.max(initial=0) > 5 * level > 0:
        top = max(1.2 * level, 1.05 * tallest)
        ax.set_ylim(0, top)
        runs = np.flatnonzero(np.diff(np.r_[False, heights > top, False])).reshape(-1, 2)
        peaks = [x[start + heights[start:stop].argmax()] for start, stop in runs]
        tops, color = np.full(len(peaks), top), line.get_color()
        ax.plot(peaks, tops, "^", color=color, clip_on=False, label="peak out of view")
    ax.autoscale_view()
    canvas.finish(canvas.titles("x")[0], "density")
    return line


def draw_discrete(density: Discrete, canvas: Canvas) -> None:
    samples, shares = canvas.column()
    lower, upper, x = frame(density, canvas, samples)
    ax, masses = canvas.ax, density.pmf(x)
    if len(samples):
        inside = (lower <= samples) & (samples <= upper)
        values, index = np.unique(samples[inside], return_inverse=True)
        totals = np.bincount(index, shares[inside])
        label = "samples" + beyond(shares[~inside].sum())
        width = float(np.clip(200 / max(len(x), len(values), 1), 1, 9))
        ax.vlines(values, 0, totals, GREY, label=label, linewidth=width, zorder=1)
    few = len(x) <= MOST_STEMS
    pen = canvas.pen(
        name_of(density),
        beyond(1 - masses.sum()),
        linestyle="none",
        marker="o",
        markersize=5 if few else 1.5,
    )
    (line,) = ax.plot(x, masses, **pen)
    line.sticky_edges.y.append(0)
    if few:
        ax.vlines(x, 0, masses, line.get_color())
    ax.update_datalim([(lower, 0), (upper, 0)])
    ax.autoscale_view()
    if not (x % 1).any():
        ax.locator_params(axis="x", integer=True)
    canvas.finish(canvas.titles("x")[0], "probability")


def draw_components(mixture: UnivariateMixture, canvas: Canvas) -> None:
    line = draw_continuous(mixture, canvas)
    if mixture.components > 1:
        x = line.get_xdata()
        deviations = mixture.deviations[:, 0]
        scores = (x[:, None] - mixture.means[:, 0]) / deviations
        parts = mixture.weights / deviations * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        canvas.ax.plot(x, parts, ":", color=line.get_color(), linewidth=1)


def draw_approximation(approximation: Approximation, canvas: Canvas) -> None:
    """The approximation beside the exact solution, which several on one Axes share."""
    samples, shares = canvas.column()
    lower, upper, x = frame(approximation, canvas, samples)
    _histogram(approximation, canvas, samples, shares, lower, upper)
    ax = canvas.ax
    try:
        exact, distance = approximation.exact, approximation.distance()
    except SymmeError:
        note = " (no exact solution found)"
    else:
        note = f" (L1 distance {distance:.2g})"
        at = grid(exact, lower, upper)
        heights = exact.pdf(at)
        if not any(_same(line, at, heights) for line in ax.lines):
            ax.plot(at, heights, "--", color="black", linewidth=1, label="exact", zorder=3)
    heights = approximation.pdf(x)
    ax.plot(x, heights, **canvas.pen(name_of(approximation), note))
    if approximation.negative_mass:
        ax.axhline(0, color="0.5", linewidth=0.6)
        label = f"negative (area {approximation.negative_mass:.2g})"
        ax.fill_between(x, heights.clip(max=0), color=RED, alpha=0.45, linewidth=0, label=label)
    canvas.finish(canvas.titles("x")[0], "density")


def _same(line: Any, x: Floats, y: Floats) -> bool:
    return (
        line.get_label() == "exact"
        and len(line.get_xdata()) > 0
        and np.allclose(np.interp(x, *line.get_data()), y, atol=1e-3 * y.max(initial=0))
    )


def _histogram(
    result: Any, canvas: Canvas, samples: Floats, shares: Floats, lower: float, upper: float
) -> float:
    """Draw bars whose area is their share of all the samples, and return the greatest height."""
    if not len(samples):
        return 0.0
    edges = bin_edges(samples, shares, lower, upper)
    totals = np.histogram(samples, edges, weights=shares)[0]
    # A bin of rounded data can straddle an end of the support, where none of its mass can lie.
    first, last = result.support()
    edges[0] = max(edges[0], min(first, samples.min()))
    edges[-1] = min(edges[-1], max(last, samples.max()))
    heights = totals / np.diff(edges)
    label = "samples" + beyond(1 - totals.sum())
    canvas.ax.stairs(heights, edges, fill=True, color=GREY, label=label)
    return heights.max()
