"""A mixture in the plane."""

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.plotting.canvas import Canvas
from symme.plotting.subjects import Gaussians

MASSES = (0.99, 0.9, 0.5)
DASHES = ["dotted", "dashed", "solid"]
_MAX_DOTS = 20_000
"""More dots than this would only overlap."""
_DRAWS = 40_000
"""Enough draws to place each contour within about 0.5% of its mass."""
_SCORES = np.linspace(-4, 4, 41)
"""Where each component puts lines of the grid, in standard deviations from its mean."""
_MAX_OWN_LINES, _EVEN_LINES = 500, 200
"""The grid's lines along each axis: those from the components, and evenly spaced ones."""


def dots(shares: Floats) -> tuple[Integers, Floats]:
    """The samples to draw, and their sizes."""
    step = 1 + (len(shares) - 1) // _MAX_DOTS
    kept = np.random.default_rng(0).permutation(len(shares))[::step]
    return kept, np.clip(8000 / len(kept), 1, 14) * (shares[kept] / shares.mean()).clip(0.1, 20)


def draw_clusters(mixture: Gaussians, canvas: Canvas) -> None:
    """Contours that enclose `MASSES`, the means, and samples in the colour of their cluster.

    Past two dimensions the contours are of the first two variables' marginal, while the colours
    still come from all of them.
    """
    dimension = mixture.means.shape[1]
    rows, shares = canvas.rows(dimension)
    names = canvas.titles(*(f"x{axis + 1}" for axis in range(dimension)))
    plane = mixture._plane()
    box, axes = canvas.box(2), []
    for axis in range(2):
        # Each component brings its own lines of the grid, so that none is too narrow to be seen.
        own = (plane.means[:, axis, None] + plane.deviations[:, axis, None] * _SCORES).ravel()
        own = np.sort(own)[:: 1 + len(own) // _MAX_OWN_LINES]
        lower, upper = own[[0, -1]] if box is None else box[axis]
        axes.append(np.union1d(np.linspace(lower, upper, _EVEN_LINES), own.clip(lower, upper)))
    logs = plane.logpdf(np.stack(np.meshgrid(*axes), axis=-1))
    levels = np.quantile(plane.logpdf(plane.rvs(_DRAWS, 0)), 1 - np.array(MASSES))

    ax = canvas.ax
    if len(rows):
        kept, sizes = dots(shares)
        clusters = mixture.predict(rows[kept])
        for cluster in np.unique(clusters):
            chosen = clusters == cluster
            x, y = rows[kept[chosen], :2].T
            ax.scatter(x, y, s=sizes[chosen], color=f"C{cluster}", alpha=0.6, linewidths=0)
    ax.contour(*axes, logs, levels, colors="0.25", linewidths=0.8, linestyles=DASHES)
    for mass, dashes in zip(MASSES, DASHES, strict=True):
        ax.plot([], [], color="0.25", linewidth=0.8, linestyle=dashes, label=f"{mass:.0%}")
    pen = canvas.pen("means", linestyle="none", marker="+", markersize=9, color="black")
    ax.plot(*plane.means.T, **pen)
    if box is not None:
        ax.set(xlim=box[0], ylim=box[1])
    canvas.finish_plane(names)
