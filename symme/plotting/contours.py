"""A joint density in the plane."""

from dataclasses import replace
from typing import Any

import numpy as np

from symme.plotting.canvas import Canvas, plain
from symme.plotting.clusters import DASHES, MASSES, dots
from symme.plotting.subjects import Surface

_SHOWN = 0.9995
"""The share of the mass that the default view holds."""
_DARKEST = 0.02
"""The densest part, with this share of the mass, has one shade, so that no pole sets the scale."""
_MARGIN = 0.04
"""The blank border, as a share of the view's width."""
_LAYER = 0.01
"""A positive axis is logarithmic if this share of it, at its start, has a third of the mass."""
_MAX_SLICES = 10
"""A discrete variable with no more points than this is drawn as a curve for each."""
_MAX_MISS = 0.02
"""A contour is left out if the mass within it is this far from its share, as on a plateau."""


def draw_contours(density: Surface, canvas: Canvas) -> None:
    """The density in shades, and contours that enclose `MASSES`; past two variables, a marginal."""
    frame: Any = canvas.samples
    if set(density.names) <= set(getattr(frame, "columns", ())):
        canvas = replace(canvas, samples=frame[list(density.names)])
    rows, shares = canvas.rows(len(density.names))
    names, box = canvas.titles(*map(plain, density.names)), canvas.box(2)
    x, y, heights, mass = density.surface()
    order = np.argsort(-heights, axis=None)
    reached = np.cumsum(mass.flat[order]) / mass.sum()
    ranks = np.searchsorted(reached, [*MASSES, _DARKEST, _SHOWN])
    *levels, top, least = heights.flat[order[ranks]]
    if box is None:
        seen = np.vstack([np.stack([x, y], axis=-1)[heights >= least], rows[:, :2]])
        ends = np.array(list(density.support().values()))[:2]
        box = np.array([seen.min(axis=0), seen.max(axis=0)]).T
        box = (box + np.diff(box) * [-_MARGIN, _MARGIN]).clip(ends[:, :1], ends[:, 1:])

    ax = canvas.ax
    if len(density.discrete) == 1 and len(x) <= _MAX_SLICES:
        # A curve for each point of the discrete variable, whose area is that point's probability.
        for point, along, height in zip(x[:, 0], y, heights, strict=True):
            note = f"{', ' if canvas.label else ''}{names[0]} = {point:g}"
            (line,) = ax.plot(along, height, **canvas.pen("", note))
            if (own := rows[:, 0] == point).any():
                edges = np.histogram_bin_edges(rows[own, 1], "sturges")
                masses = np.histogram(rows[own, 1], edges, weights=shares[own])[0]
                ax.stairs(masses / np.diff(edges), edges, color=line.get_color(), alpha=0.5)
        ax.set(xlim=box[1], ylim=(0, None))
        canvas.finish(names[1], "density")
        return
    shades = np.linspace(0, top * 1.001, 17)[1:]
    ax.contourf(x, y, heights, shades, cmap="Blues", extend="max", vmax=1.5 * top)
    if len(rows):
        kept, sizes = dots(shares)
        ax.scatter(rows[kept, 0], rows[kept, 1], s=sizes / 2, color="0.3", alpha=0.4, linewidths=0)
    for level, share, dashes in zip(levels, MASSES, DASHES, strict=True):
        if abs(mass[heights > level].sum() / mass.sum() - share) < _MAX_MISS:
            pen = canvas.pen(f"{share:.0%}", color="black", linewidth=0.8, linestyle=dashes)
            (line,) = ax.plot([], [], **pen)
            style: dict[str, Any] = {
                "colors": [line.get_color()],
                "linewidths": line.get_linewidth(),
            }
            ax.contour(x, y, heights, [level], linestyles=[line.get_linestyle()], **style)
    for set_scale, along, (lower, upper) in zip(
        (ax.set_xscale, ax.set_yscale), (x, y), box, strict=True
    ):
        if lower > 0 and mass[along < lower + _LAYER * (upper - lower)].sum() > mass.sum() / 3:
            set_scale("log")
    ax.set(xlim=box[0], ylim=box[1])
    canvas.finish_plane(names)
