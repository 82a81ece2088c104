"""What every plot is given: the axes, the samples and the user's words."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symme._core.extras import require
from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.samples import not_finite, read_array, read_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY, RED = "0.78", "tab:red"
OUT_OF_VIEW = "out of view"
"""A legend with these words is shown even if it has only one entry."""


def plain(text: object) -> str:
    """Text that matplotlib shows as it is, and neither reads as mathematics nor hides."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


@dataclass(frozen=True, eq=False)
class Canvas:
    """The arguments of `plot`. Each is read on first use, so a refusal leaves no empty figure."""

    given: "Axes | None"
    samples: ArrayLike | None
    weights: ArrayLike | None
    limits: ArrayLike | None
    names: str | Sequence[str] | None
    label: str | None
    style: dict[str, object]

    @functools.cached_property
    def ax(self) -> "Axes":
        if self.given is None:
            return require("matplotlib.pyplot", "Plotting").subplots(layout="constrained")[1]
        if not isinstance(self.given, require("matplotlib.axes", "Plotting").Axes):
            raise InputError(f"ax must be one matplotlib Axes, not {self.given!r:.60}.")
        return self.given

    def refuse_data(self, plot: str) -> None:
        """For a plot whose axes are not the variables: refuse the arguments that describe them."""
        for name in ("samples", "weights", "limits", "names"):
            if getattr(self, name) is not None:
                raise InputError(f"A {plot} plot cannot use {name}. Leave that argument out.")

    def rows(self, dimension: int) -> tuple[Floats, Floats]:
        """The samples that have weight, of shape (n, dimension), and shares that sum to 1."""
        if self.samples is None:
            if self.weights is not None:
                raise InputError("There are weights, but no samples.")
            return np.empty((0, dimension)), np.empty(0)
        values = read_array(self.samples, "The samples").astype(np.float64, copy=False)
        rows = values[:, None] if values.ndim == 1 else values
        if rows.shape[1:] != (dimension,) or not len(rows):
            raise InputError(f"The samples must have shape (n, {dimension}), not {values.shape}.")
        if not np.isfinite(rows).all():
            raise not_finite("Sample", abs(rows).max(axis=1))
        weights = read_weights(self.weights, len(rows))
        if weights is None:
            return rows, np.full(len(rows), 1 / len(rows))
        weights = weights.astype(np.float64)
        return rows[weights > 0], weights[weights > 0] / weights.sum()

    def column(self) -> tuple[Floats, Floats]:
        """`rows` for one variable, as a flat array."""
        rows, shares = self.rows(1)
        return rows[:, 0], shares

    def box(self, dimension: int) -> Floats | None:
        """The limits as a row (lower, upper) for each axis, if the user gave any."""
        if self.limits is None:
            return None
        box = np.atleast_2d(read_array(self.limits, "The limits")).astype(np.float64)
        if box.shape != (dimension, 2) or not np.isfinite(box).all() or np.diff(box).min() <= 0:
            raise InputError(
                f"limits is a finite pair (lower, upper) for each axis, not {self.limits!r:.60}."
            )
        return box

    def titles(self, *defaults: str) -> list[str]:
        """A name for each variable: the user's, or else that of the samples' column."""
        columns = getattr(self.samples, "columns", [getattr(self.samples, "name", None)])
        given = columns if self.names is None else self.names
        names = [given] if isinstance(given, str) else list(given)
        if len(names) != len(defaults):
            if self.names is not None:
                raise InputError(f"There are {len(defaults)} variables, but {len(names)} names.")
            return list(defaults)
        pairs = zip(names, defaults, strict=True)
        return [plain(name) if isinstance(name, str) and name else usual for name, usual in pairs]

    def pen(self, label: str, note: str = "", **usual: object) -> dict[str, Any]:
        """The keywords of the main curve, with the user's in place of the usual ones."""
        cbook, lines = (require(f"matplotlib.{name}", "Plotting") for name in ("cbook", "lines"))
        style = cbook.normalize_kwargs(self.style, lines.Line2D)
        label = label if self.label is None else plain(self.label)
        return {**usual, **style, "label": label + note}

    def finish_plane(self, names: list[str]) -> None:
        """`finish` for the first two of these variables, with a title if others are left out."""
        if len(names) > 2 and not self.ax.get_title():
            self.ax.set_title(f"The first two of {len(names)} variables", fontsize="medium")
        self.finish(*names[:2])

    def finish(self, xlabel: str, ylabel: str) -> None:
        """Name the axes that have no name yet, and add a legend unless it would be trivial."""
        ax = self.ax
        ax.set(xlabel=ax.get_xlabel() or xlabel, ylabel=ax.get_ylabel() or ylabel)
        labels = ax.get_legend_handles_labels()[1]
        if len(labels) > 1 or self.label is not None or OUT_OF_VIEW in "".join(labels):
            ax.legend(fontsize="small")
