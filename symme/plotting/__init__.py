"""Figures of results. Only drawing one needs matplotlib."""

from symme.plotting.canvas import Canvas, plain
from symme.plotting.kinds import KINDS, plot

__all__ = ["KINDS", "Canvas", "plain", "plot"]
