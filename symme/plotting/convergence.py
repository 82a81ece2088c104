"""How a result settles: with more constraints, or with more steps of a search."""

import math
from typing import Any

import numpy as np

from symme.distributions.discrete import Discrete
from symme.distributions.maxent import MaximumEntropy, density_of
from symme.errors import InputError, SymmeError
from symme.mixtures.mixture import Mixture
from symme.plotting.canvas import RED, Canvas
from symme.plotting.ranges import LEVELS
from symme.solvers.route import solve_as
from symme.solvers.solution import UnivariateSolution


def draw_history(mixture: Mixture, canvas: Canvas) -> None:
    if not len(mixture.history):
        raise InputError("This mixture has no history, since it was not fitted by fit_mixture.")
    pen = canvas.pen(f"mixture of {mixture.components}", marker="o", markersize=2)
    canvas.ax.plot(mixture.history, **pen)
    canvas.ax.ticklabel_format(axis="y", useOffset=False)
    canvas.ax.locator_params(axis="x", integer=True)
    canvas.finish("iteration or generation", "objective")


def draw_changes(density: MaximumEntropy, canvas: Canvas) -> None:
    """How far each constraint moves the density that the ones before it give."""
    problem = density.problem
    if problem.targets.bounds:
        raise InputError("A convergence plot needs plain values, not intervals.")
    counts, changes, unsolved, last = [], [], [], None
    for count in range(problem.size + 1):
        try:
            whole = count == problem.size
            current = (
                density
                if whole
                else density_of(solve_as(UnivariateSolution, problem.leading(count)))
            )
        except SymmeError:
            unsolved.append(count)
            continue
        if last is not None:
            counts.append(count)
            changes.append(_distance(last, current))
        last = current
    if not counts:
        raise InputError(
            "No density has fewer of these constraints, so there is nothing to compare this one"
            " with. Give more constraints."
        )
    ax = canvas.ax
    # Changes below the solver's accuracy are all alike, and zero has no logarithm.
    ax.semilogy(counts, np.maximum(changes, 1e-14), **canvas.pen("change", marker="o"))
    if unsolved := [count for count in unsolved if count]:
        bottom, along = np.full(len(unsolved), 0.03), ax.get_xaxis_transform()
        ax.plot(unsolved, bottom, "x", color=RED, transform=along, label="no solution")
    ax.locator_params(axis="x", integer=True)
    canvas.finish("constraints", "L1 change in the density")


def _distance(first: Any, second: Any) -> float:
    """∫|f - g|, from the masses of cells so small that few hold a crossing."""
    if isinstance(first, Discrete):
        return abs(first.probabilities - second.probabilities).sum()
    edges = np.unique(np.r_[-math.inf, first.ppf(LEVELS), second.ppf(LEVELS), math.inf])
    return abs(np.diff(first.cdf(edges) - second.cdf(edges))).sum()
