"""Densities of one variable, over their histograms."""

from typing import TYPE_CHECKING

import numpy as np

from symme._core.numbers import Floats
from symme.errors import SymmeError
from symme.plotting.canvas import GREY, OUT_OF_VIEW, RED, Canvas
from symme.plotting.ranges import bin_edges, frame, grid, out_of_view
from symme.plotting.subjects import Approximate, Curve, GaussianCurve, OnPoints, WithAtoms

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MAX_STEMS = 100
"""More stems than this would merge, so only their tips are drawn."""
_CELLS = 100
"""A peak is compared with the density's greatest mean over one of this many cells of the view."""
_POLE = 5
"""A peak this many times that mean would flatten all else, so it is cut off."""
_FAINT = 0.02
"""A smooth part with less of the mass than this is left out, and the atoms take the main axis."""
_UNSEEN = 1e-3
"""Atoms in a tail of this probability are left out of the view, as they could not be seen."""
_MASS_AXIS = "probability of an atom"
_SAME_CURVE = 1e-3
"""Curves that differ by less than this share of their height look alike."""


def draw_continuous(density: Curve, canvas: Canvas) -> "Line2D":
    """The density over the histogram. Returns the density's line."""
    samples, shares = canvas.column()
    return _draw_curve(density, canvas, samples, shares, 1.0)


def _draw_curve(
    density: Curve, canvas: Canvas, samples: Floats, shares: Floats, mass: float
) -> "Line2D":
    """The density scaled to this mass, over the histogram of samples whose shares sum to 1."""
    lower, upper, x = frame(density, canvas.box(1), samples)
    tallest = _histogram(density, canvas, samples, shares, lower, upper, mass)
    ax, heights = canvas.ax, mass * density.pdf(x)
    note = out_of_view(density.cdf(lower) + density.sf(upper))
    (line,) = ax.plot(x, heights, **canvas.pen(density._legend_name(), note))
    line.sticky_edges.y.append(0)
    ax.update_datalim([(lower, 0), (upper, 0)])
    cell_masses = np.diff(density.cdf(np.linspace(lower, upper, _CELLS + 1)))
    level = mass * cell_masses.max() * _CELLS / (upper - lower)
    if heights.max(initial=0) > _POLE * level > 0:
        top = max(1.2 * level, 1.05 * tallest)
        ax.set_ylim(0, top)
        runs = np.flatnonzero(np.diff(np.r_[False, heights > top, False])).reshape(-1, 2)
        peaks = [x[start + heights[start:stop].argmax()] for start, stop in runs]
        tops, color = np.full(len(peaks), top), line.get_color()
        ax.plot(peaks, tops, "^", color=color, clip_on=False, label=f"peak {OUT_OF_VIEW}")
    ax.autoscale_view()
    canvas.finish(canvas.titles("x")[0], "density")
    return line


def draw_with_atoms(density: WithAtoms, canvas: Canvas) -> None:
    """The smooth part as a curve, and the atoms as stems against a second axis."""
    samples, shares = canvas.column()
    points, masses = np.array(list(density.atoms.items())).T
    box = canvas.box(1)
    if density.smooth is None or density.smooth_share < _FAINT:
        bulk = np.clip(density.ppf([_UNSEEN, 1 - _UNSEEN]), points[0], points[-1])
        lower, upper = bulk if box is None else box[0]
        _draw_stems(density, canvas, lower, upper, points[(lower <= points) & (points <= upper)])
        return
    others = ~np.isin(samples, points)
    rest = samples[others], shares[others] / (shares[others].sum() or 1)
    line = _draw_curve(density.smooth, canvas, *rest, density.smooth_share)
    lower, upper = canvas.ax.dataLim.intervalx if box is None else box[0]
    reach = upper - lower if box is None else 0
    shown = (lower - reach <= points) & (points <= upper + reach)
    twin, color = _mass_axis(canvas.ax), line.get_color()
    twin.vlines(points[shown], 0, masses[shown], color)
    twin.plot(points[shown], masses[shown], "o", color=color, markersize=5)
    twin.set_ylim(0, 1.05 * max(twin.dataLim.y1, masses.min()))
    if canvas.label is None or not shown.all():
        canvas.ax.plot([], [], "o", color=color, label="atoms" + out_of_view(masses[~shown].sum()))
    canvas.finish(canvas.titles("x")[0], "density")


def _mass_axis(ax: "Axes") -> "Axes":
    """The second axis, which the results on one Axes share."""
    for other in ax.get_shared_x_axes().get_siblings(ax):
        if other.get_ylabel() == _MASS_AXIS and other.get_subplotspec() == ax.get_subplotspec():
            return other
    twin = ax.twinx()
    twin.set_ylabel(_MASS_AXIS)
    return twin


def draw_discrete(density: OnPoints, canvas: Canvas) -> None:
    """The probabilities as stems, over the samples' shares."""
    _draw_stems(density, canvas, *frame(density, canvas.box(1), canvas.column()[0]))


def _draw_stems(density: Curve, canvas: Canvas, lower: float, upper: float, x: Floats) -> None:
    samples, shares = canvas.column()
    ax, masses = canvas.ax, density.pdf(x)
    if len(samples):
        inside = (lower <= samples) & (samples <= upper)
        values, index = np.unique(samples[inside], return_inverse=True)
        totals = np.bincount(index, shares[inside])
        label = "samples" + out_of_view(shares[~inside].sum())
        width = float(np.clip(200 / max(len(x), len(values), 1), 1, 9))
        ax.vlines(values, 0, totals, GREY, label=label, linewidth=width, zorder=1)
    few = len(x) <= _MAX_STEMS
    pen = canvas.pen(
        density._legend_name(),
        out_of_view(1 - masses.sum()),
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


def draw_components(mixture: GaussianCurve, canvas: Canvas) -> None:
    """The mixture, with its components dotted."""
    line = draw_continuous(mixture, canvas)
    if len(mixture.weights) > 1:
        x = np.asarray(line.get_xdata())
        deviations = mixture.deviations[:, 0]
        scores = (x[:, None] - mixture.means[:, 0]) / deviations
        parts = mixture.weights / deviations * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        canvas.ax.plot(x, parts, ":", color=line.get_color(), linewidth=1)


def draw_approximation(approximation: Approximate, canvas: Canvas) -> None:
    """The approximation beside the exact solution, which several on one Axes share."""
    samples, shares = canvas.column()
    lower, upper, x = frame(approximation, canvas.box(1), samples)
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
        if not any(_is_exact_curve(line, at, heights) for line in ax.lines):
            ax.plot(at, heights, "--", color="black", linewidth=1, label="exact", zorder=3)
    heights = approximation.pdf(x)
    ax.plot(x, heights, **canvas.pen(approximation._legend_name(), note))
    if approximation.negative_mass:
        ax.axhline(0, color="0.5", linewidth=0.6)
        label = f"negative (area {approximation.negative_mass:.2g})"
        ax.fill_between(x, heights.clip(max=0), color=RED, alpha=0.45, linewidth=0, label=label)
    canvas.finish(canvas.titles("x")[0], "density")


def _is_exact_curve(line: "Line2D", x: Floats, y: Floats) -> bool:
    """Whether this line already shows the exact solution y(x)."""
    drawn_x, drawn_y = np.asarray(line.get_xydata()).T
    if line.get_label() != "exact" or not len(drawn_x):
        return False
    return np.allclose(np.interp(x, drawn_x, drawn_y), y, atol=_SAME_CURVE * y.max(initial=0))


def _histogram(
    result: Curve,
    canvas: Canvas,
    samples: Floats,
    shares: Floats,
    lower: float,
    upper: float,
    mass: float = 1.0,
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
    heights = mass * totals / np.diff(edges)
    label = "samples" + out_of_view(1 - totals.sum())
    canvas.ax.stairs(heights, edges, fill=True, color=GREY, label=label)
    return heights.max()
