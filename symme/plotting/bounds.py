"""The cdf, within the bounds that hold for every distribution with the same moments."""

import numpy as np

from symme.plotting.canvas import Canvas
from symme.plotting.comparisons import draw_cdf
from symme.plotting.ranges import frame
from symme.plotting.subjects import Curve
from symme.problem.constraints import Powers
from symme.problem.moments import Moments
from symme.problem.problem import Problem
from symme.problem.scope import Scope

_SCOPE = Scope("A plot of bounds", functions=(Powers,), intervals=False, errors=False)
_POINTS = 600


def draw_bounds(result: Curve, problem: Problem, canvas: Canvas) -> None:
    """The shading is what the moments leave open, and the curve is what the entropy chooses."""
    stated = problem.only(range(len(problem.names)))
    _SCOPE.require(stated)
    moments, support = Moments(stated.independent_targets.table), stated.support
    x = np.linspace(*frame(result, canvas.box(1), canvas.column()[0])[:2], _POINTS)
    lower, upper = moments.cdf_bounds(x, (support.lower, support.upper))
    label = "any distribution with these moments"
    canvas.ax.fill_between(x, lower, upper, color="0.88", linewidth=0, label=label)
    draw_cdf(result, canvas)
