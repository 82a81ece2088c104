"""A joint density in the plane."""

from typing import Any

import numpy as np

from symme.distributions.joint import JointDensity
from symme.plotting.canvas import Canvas, plain
from symme.plotting.clusters import DASHES, MASSES, dots

_SHOWN = 0.9995


def draw_contours(density: JointDensity, canvas: Canvas) -> None:
    """The density in shades, and contours that enclose `MASSES`; past two variables, a marginal."""
    rows, shares = canvas.rows(density.dimension)
    names, box = canvas.titles(*map(plain, density.names)), canvas.box(2)
    x, y, heights, mass = density.surface()
    order = np.argsort(-heights, axis=None)
    reached = np.cumsum(mass.flat[order]) / mass.sum()
    *levels, top, least = heights.flat[order[np.searchsorted(reached, [*MASSES, 0.02, _SHOWN])]]
    if box is None:
        seen = np.vstack([np.stack([x, y], axis=-1)[heights >= least], rows[:, :2]])
        ends = np.array(list(density.support().values()))[:2]
        box = np.array([seen.min(axis=0), seen.max(axis=0)]).T
        box = (box + np.diff(box) * [-0.04, 0.04]).clip(ends[:, :1], ends[:, 1:])

    ax = canvas.ax
    shades = np.linspace(0, top * 1.001, 17)[1:]
    ax.contourf(x, y, heights, shades, cmap="Blues", extend="max", vmax=1.5 * top)
    if len(rows):
        kept, sizes = dots(shares)
        ax.scatter(rows[kept, 0], rows[kept, 1], s=sizes / 2, color="0.3", alpha=0.4, linewidths=0)
    for level, share, dashes in zip(levels, MASSES, DASHES, strict=True):
        # On a plateau no contour encloses just this share.
        if abs(mass[heights > level].sum() / mass.sum() - share) < 0.02:
            pen = canvas.pen(f"{share:.0%}", color="black", linewidth=0.8, linestyle=dashes)
            (line,) = ax.plot([], [], **pen)
            style: dict[str, Any] = {
                "colors": [line.get_color()],
                "linewidths": line.get_linewidth(),
            }
            ax.contour(x, y, heights, [level], linestyles=[line.get_linestyle()], **style)
    ax.set(xlim=box[0], ylim=box[1])
    canvas.finish_plane(names)
