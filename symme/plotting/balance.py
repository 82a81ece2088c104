"""How far the means of a table are from their targets, before and after reweighting."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symme.plotting.canvas import GREY, Canvas, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS, _MAX_NAME = 30, 40
"""The most constraints that are drawn, and the most characters of each name."""


def draw_balance(table: dict[str, list[Any]], ax: "Axes | None") -> "Axes":
    """A row for each constraint in `Reweighting.table`, or for those that were furthest off."""
    canvas = Canvas(ax, None, None, None, None, None, {})
    means, deviations = np.array([table["before"], table["after"]]), np.array(table["std"])
    gaps = means - means.clip(table["lower"], table["upper"])
    gaps /= np.where(deviations > 0, deviations, np.inf)
    shown = np.sort(np.argsort(-abs(gaps[0]))[:_MAX_ROWS])
    (before, after), heights, ax = gaps[:, shown], -np.arange(len(shown)), canvas.ax
    ax.axvline(0, color=GREY, zorder=0)
    ax.hlines(heights, before, after, color=GREY, zorder=0)
    ax.plot(before, heights, "o", markerfacecolor="white", label="before")
    ax.plot(after, heights, "o", markersize=4, label="after")
    names = [table["constraint"][r] for r in shown]
    short = (name if len(name) <= _MAX_NAME else name[: _MAX_NAME - 1] + "…" for name in names)
    ax.set_yticks(heights, list(map(plain, short)), fontsize="small")
    if len(shown) < len(deviations):
        ax.set_title(f"The {len(shown)} furthest off, of {len(deviations)}", fontsize="medium")
    canvas.finish("mean less its target, in standard deviations", "")
    return ax
