"""`plot`: the drawing for each kind of plot and each type of result."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from symme.approximations.approximation import Approximation
from symme.densities.continuous import Continuous
from symme.densities.density import MaximumEntropy
from symme.densities.discrete import Discrete
from symme.densities.distribution import Distribution
from symme.errors import InputError
from symme.joint.density import JointDensity
from symme.mixtures.mixture import Mixture, UnivariateMixture
from symme.plotting import clusters, comparisons, contours, convergence, curves
from symme.plotting.canvas import Canvas
from symme.problem.options import read_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS: dict[str, dict[type, Callable[[Any, Canvas], Any]]] = {
    "pdf": {
        Continuous: curves.draw_continuous,
        Discrete: curves.draw_discrete,
        Approximation: curves.draw_approximation,
        UnivariateMixture: curves.draw_components,
        Mixture: clusters.draw_clusters,
        JointDensity: contours.draw_contours,
    },
    "cdf": {Distribution: comparisons.draw_cdf, Approximation: comparisons.draw_cdf},
    "qq": {Distribution: comparisons.draw_qq, Approximation: comparisons.draw_qq},
    "convergence": {MaximumEntropy: convergence.draw_changes, Mixture: convergence.draw_history},
}
"""A result is drawn by the entry for its nearest class. A new type of result adds its own."""


def plot(
    result: Any,
    samples: Any = None,
    ax: "Axes | None" = None,
    *,
    kind: str = "pdf",
    weights: Any = None,
    limits: Any = None,
    names: Any = None,
    label: str | None = None,
    **style: Any,
) -> "Axes":
    """Draw a result, and return the Axes.

    Parameters
    ----------
    result
        A density, a reference, an approximation or a mixture.
    samples, weights
        Data to draw behind it.
    ax
        By default, that of a new figure.
    kind
        "pdf", "cdf", "qq" or "convergence".
    limits
        The range (lower, upper) to draw, or one for each axis of a plane.
    names
        The name of the variable, or of each; by default, those of the samples' columns.
    label
        The result's entry in the legend. Like `names`, it is plain text.
    **style
        Properties of the main line, such as `color`.
    """
    read_choice("kind", kind, KINDS)
    # A reference is drawn as its density in floats.
    result = getattr(result, "density", result)
    classes = type(result).__mro__
    draw = next((KINDS[kind][base] for base in classes if base in KINDS[kind]), None)
    if draw is None:
        others = [repr(name) for name, table in KINDS.items() if table.keys() & classes]
        advice = f"Try {' or '.join(others)}" if others else "Plot one density or mixture"
        raise InputError(f"This {type(result).__name__} has no plot of kind {kind!r}. {advice}.")
    canvas = Canvas(ax, samples, weights, limits, names, label, style)
    draw(result, canvas)
    return canvas.ax
