"""What the results that users hold share: they are immutable, and can be saved and drawn."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NoReturn, get_args

from numpy.typing import ArrayLike

from symme.errors import InputError
from symme.problem.arguments import read_choice
from symme.storage.document import write_document
from symme.storage.stored import Stored, stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symme.plotting.canvas import Canvas

PlotKind = Literal["pdf", "cdf", "qq", "convergence", "bounds"]
Drawings = dict[str, Callable[["Canvas"], object]]
"""For each kind of plot that a result has, the function that draws it."""


class Frozen:
    """Makes a class immutable without making it a dataclass. It writes to `__dict__` directly."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(self._refusal())

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(self._refusal())

    def _refusal(self) -> str:
        return f"A {type(self).__name__} cannot be changed."


class Savable(Stored):
    """Something that users hold, and that `symme.load` can return."""

    __slots__ = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `symme.load` reads back exactly.

        Parameters
        ----------
        path : str or path-like
            The file to write, or to replace.

        Raises
        ------
        InputError
            If the result or the file cannot be written. An existing file is then left as it was.
        """
        write_document(RESULT, self, path)


RESULT = stored(Savable)


class Result(Savable):
    """A result that can also be plotted."""

    __slots__ = ()

    def plot(
        self,
        samples: ArrayLike | None = None,
        ax: "Axes | None" = None,
        *,
        kind: PlotKind = "pdf",
        weights: ArrayLike | None = None,
        limits: ArrayLike | None = None,
        names: str | Sequence[str] | None = None,
        label: str | None = None,
        **style: object,
    ) -> "Axes":
        """Draw the result, over any samples. This needs matplotlib.

        Parameters
        ----------
        samples : array_like, optional
            Data to draw behind it, of shape (n,) or (n, dimension).
        ax : matplotlib.axes.Axes, optional
            By default, that of a new figure.
        kind : {"pdf", "cdf", "qq", "convergence", "bounds"}
            What to draw. A convergence plot takes no samples, weights, limits or names.
            "bounds" is the cdf within `Moments.cdf_bounds`, for a solution of power moments.
        weights : array_like, optional
            One for each sample.
        limits : array_like, optional
            The range (lower, upper) to draw, or one for each axis of a plane.
        names : str or sequence of str, optional
            The name of the variable, or of each; by default, those of the samples' columns.
        label : str, optional
            The result's entry in the legend. Like `names`, it is plain text.
        **style
            Properties of the main line, such as `color`.

        Returns
        -------
        matplotlib.axes.Axes

        Raises
        ------
        InputError
            If the result has no plot of this kind, or the plot cannot use an argument.
        """
        from symme.plotting.canvas import Canvas

        read_choice("kind", kind, get_args(PlotKind))
        drawings = self._drawings()
        if kind not in drawings:
            others = " or ".join(map(repr, drawings))
            name = type(self).__name__
            raise InputError(f"This {name} has no plot of kind {kind!r}. Try {others}.")
        canvas = Canvas(ax, samples, weights, limits, names, label, style)
        drawings[kind](canvas)
        return canvas.ax

    def _drawings(self) -> Drawings:
        raise NotImplementedError
