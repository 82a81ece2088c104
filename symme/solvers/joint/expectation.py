"""A grid for the mean of a function, which may weigh tails that the constraints do not."""

import math

import numpy as np

from symme._core.numbers import Floats, Mask
from symme.errors import ConvergenceError
from symme.quadrature.tensor import Coordinate, TensorGrid, as_table, weighed
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.integrals import Function, expectation
from symme.solvers.joint.kinks import Kinks
from symme.solvers.joint.layout import MOST_COUNTS, GridLayout, window_of

_NEGLIGIBLE = 1e-12
_DEEP = math.exp(-650)
"""A mean that rests on nodes of less mass than this is about to lose some to underflow."""
_PROBES = (0, 0, 20, 12, 8)
"""By dimension, the nodes on each panel of the grid that looks past the window."""
_DOUBLINGS = 20


def whole_mean(
    exponent: TensorExponent,
    grid: TensorGrid,
    function: Function,
    width: int = 1,
    kinks: Kinks | None = None,
) -> Floats:
    """`expectation` over the whole support."""
    return expectation(exponent, grid_for(exponent, grid, function, kinks), function, width)


def grid_for(
    exponent: TensorExponent, grid: TensorGrid, function: Function, kinks: Kinks | None
) -> TensorGrid:
    """The grid, cut at these kinks and widened until the function adds nothing past its window."""
    layout, frame = GridLayout(exponent.basis.box, exponent.basis.expansion, kinks), grid.frame
    knots, dimension = grid.knots, len(grid.axes)
    for _ in range(_DOUBLINGS):
        if (sides := layout.open_sides(frame, knots)).any():
            probe = layout.grid(frame, layout.widened(frame, knots, sides), _PROBES[dimension])
            with np.errstate(all="ignore"):
                sides &= _weighty(exponent, probe, function, window_of(frame, knots))
        if not sides.any():
            if kinks is None and knots == grid.knots:
                return grid
            count = min(max(axis.size for axis in grid.axes), MOST_COUNTS[dimension])
            return layout.grid(frame, knots, count)
        knots = layout.widened(frame, knots, sides)
    raise _too_far()


def _weighty(
    exponent: TensorExponent, probe: TensorGrid, function: Function, window: Floats
) -> Mask:
    """The sides of the window past which the function counts."""

    def regions(points: list[Coordinate], mass: Floats) -> Mask:
        v = as_table([at.v for at in points])
        return np.vstack([v < window[0, :, None], v > window[1, :, None], mass < _DEEP, mass > 0])

    sums, masses = np.zeros((1, 1)), np.zeros(1)
    for points, logs in probe.chunks(len(exponent.tensor) + 16):
        mass = np.exp(weighed(logs, exponent.at(points))).ravel()
        values, within = abs(function(points)), regions(points, mass)
        if (np.isinf(values) & (mass > 0) & within[:-2].any(axis=0)).any():
            raise _too_far()
        sums = sums + within @ (np.nan_to_num(values, posinf=0.0) * mass).T
        masses = masses + within @ np.nan_to_num(mass)
    counts = (sums > _NEGLIGIBLE * sums[-1]).any(axis=1)
    if counts[-2] and sums[-1].max() > _DEEP / _NEGLIGIBLE**2:
        raise _too_far()
    # A function that has been zero so far is followed for as long as there is mass.
    return (counts if sums[-1].any() else masses > 0)[:-2].reshape(2, -1)


def _too_far() -> ConvergenceError:
    return ConvergenceError(
        "This mean is infinite, or comes from further out than floats can follow the density. Try a"
        " function that grows more slowly."
    )
