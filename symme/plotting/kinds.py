"""`plot`: the drawing for each kind of plot and each type of result."""

from typing import TYPE_CHECKING, Any

from symme.errors import InputError
from symme.plotting.canvas import Canvas
from symme.problem.arguments import read_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("pdf", "cdf", "qq", "convergence")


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
    drawings = result._drawings() if hasattr(result, "_drawings") else {}
    if kind not in drawings:
        others = list(map(repr, drawings))
        advice = f"Try {' or '.join(others)}" if others else "Plot one density or mixture"
        raise InputError(f"This {type(result).__name__} has no plot of kind {kind!r}. {advice}.")
    canvas = Canvas(ax, samples, weights, limits, names, label, style)
    drawings[kind](canvas)
    return canvas.ax
