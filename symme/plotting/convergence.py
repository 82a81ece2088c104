"""How a result settles: with more constraints, or with more steps of a search."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from symme.errors import InputError
from symme.plotting.canvas import RED, Canvas
from symme.plotting.ranges import LEVELS
from symme.plotting.subjects import Curve, Gaussians, OnPoints

_MIN_CHANGE = 1e-14
"""Changes under the solver's accuracy are drawn at this height, since zero has no logarithm."""


def draw_history(mixture: Gaussians, canvas: Canvas) -> None:
    """The objective after each step of the search."""
    canvas.refuse_data("convergence")
    if not len(mixture.history):
        raise InputError("This mixture has no history, since it was not fitted by fit_mixture.")
    pen = canvas.pen(mixture._legend_name(), marker="o", markersize=2)
    canvas.ax.plot(mixture.history, **pen)
    canvas.ax.ticklabel_format(axis="y", useOffset=False)
    canvas.ax.locator_params(axis="x", integer=True)
    canvas.finish("iteration or generation", "objective")


def draw_changes(solve_leading: Callable[[], Sequence[Curve | None]], canvas: Canvas) -> None:
    """How far each constraint moves the density that the ones before it give.

    `solve_leading` gives the densities with 0, 1, 2, … constraints, or None where there is none.
    """
    canvas.refuse_data("convergence")
    densities = solve_leading()
    solved = {count: found for count, found in enumerate(densities) if found is not None}
    if len(solved) < 2:
        raise InputError(
            "No density has fewer of these constraints, so there is nothing to compare this one"
            " with. Give more constraints."
        )
    changes = [_l1_distance(*pair) for pair in itertools.pairwise(solved.values())]
    ax = canvas.ax
    pen = canvas.pen("change", marker="o")
    ax.semilogy(list(solved)[1:], np.maximum(changes, _MIN_CHANGE), **pen)
    if unsolved := [count for count in range(1, len(densities)) if count not in solved]:
        bottom, along = np.full(len(unsolved), 0.03), ax.get_xaxis_transform()
        ax.plot(unsolved, bottom, "x", color=RED, transform=along, label="no solution")
    ax.locator_params(axis="x", integer=True)
    canvas.finish("constraints", "L1 change in the density")


def _l1_distance(first: Curve, second: Curve) -> float:
    """∫|f - g|, from the masses of cells so small that few hold a crossing."""
    if isinstance(first, OnPoints):
        return abs(first.pdf(first.points) - second.pdf(first.points)).sum()
    edges = np.unique(np.r_[-math.inf, first.ppf(LEVELS), second.ppf(LEVELS), math.inf])
    return abs(np.diff(first.cdf(edges) - second.cdf(edges))).sum()
