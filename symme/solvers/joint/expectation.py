"""The mean of a function under a joint density. It may weigh tails that the constraints do not."""

import math

import numpy as np

from symme._core.numbers import Floats, Mask
from symme.errors import ConvergenceError, Wording
from symme.quadrature.tensor import Coordinate, TensorGrid, as_table
from symme.quadrature.tensor_sums import (
    Integrand,
    masses,
    mean_on_last_nodes,
    refine_until_accepted,
    refined_for,
    sums,
)
from symme.solvers.joint.basis import TensorExponent
from symme.solvers.joint.dimensions import BY_DIMENSION, node_limit
from symme.solvers.joint.kinks import KinksIn
from symme.solvers.joint.layout import GridLayout, window_of

AGREEMENT = 1e-9
"""Two rules confirm a mean if they differ by at most this share of the mean absolute value."""

MAX_REFINEMENTS = 40
_MAX_WIDENINGS = 20

_NEGLIGIBLE = 1e-12
"""A region that holds under this share of a mean is left out."""

_NEAR_UNDERFLOW = math.exp(-650)
"""A mean that rests on nodes of less mass than this is about to lose some to underflow."""

_FIRST_GRID_ALLOWANCE = 4
"""A first grid is summed only twice, so it may have this many times a solver's nodes."""

_PROBE_WIDTH = 16
"""About how many numbers a probe holds for each point, besides those of the exponent."""


def mean_on_support(
    exponent: TensorExponent,
    grid: TensorGrid,
    integrand: Integrand,
    width: int = 1,
    kinks: KinksIn | None = None,
) -> Floats:
    """The means of about `width` functions over the whole support."""
    return mean_in_window(exponent, grid_for(exponent, grid, integrand, kinks), integrand, width)


def mean_in_window(
    exponent: TensorExponent, first: TensorGrid, integrand: Integrand, width: int = 1
) -> Floats:
    """The means over the window of a grid, which is refined until a second rule agrees."""

    def attempt(grid: TensorGrid) -> Floats | TensorGrid | None:
        coarse, _ = sums(exponent, grid, integrand, width)
        fine, sizes = sums(exponent, grid.checking(), integrand, width)
        if not np.isfinite(sizes).all():
            return None

        def relative(points: list[Coordinate]) -> Floats:
            return (integrand(points) / np.where(sizes > 0, sizes, 1)[:, None]).sum(axis=0)

        if not (abs(fine - coarse) <= AGREEMENT * sizes).all():
            return refined_for(exponent, grid, relative, width)
        # Refinement thins the last node's share, but not that of what lies past it.
        shares = (mean_on_last_nodes(exponent, each, relative, width) for each in {first, grid})
        return None if any(share > AGREEMENT for share in shares) else fine

    max_nodes = node_limit(first)
    if first.size > _FIRST_GRID_ALLOWANCE * max_nodes:
        raise too_rough()
    with np.errstate(all="ignore"):
        means: Floats | None = refine_until_accepted(first, attempt, max_nodes, MAX_REFINEMENTS)
    if means is None:
        raise too_rough()
    return means


def too_rough() -> ConvergenceError:
    return ConvergenceError(
        "Two quadratures cannot agree on this mean: the function is too rough for them, or not"
        " finite. Give a function with slanted kinks as a formula, or average it over ",
        Wording("draws from rvs.", "random draws."),
    )


def grid_for(
    exponent: TensorExponent, grid: TensorGrid, integrand: Integrand, kinks: KinksIn | None = None
) -> TensorGrid:
    """The grid, cut at these kinks and widened until the integrand adds nothing past its window."""
    layout = GridLayout(exponent.basis.box, exponent.basis.expansion, kinks)
    frame, knots, settings = grid.frame, grid.knots, BY_DIMENSION[len(grid.axes)]
    for _ in range(_MAX_WIDENINGS):
        sides = layout.open_sides(frame, knots)
        if sides.any():
            probe = layout.grid(frame, layout.widened(frame, knots, sides), settings.probe_count)
            if probe.size > _FIRST_GRID_ALLOWANCE * node_limit(grid):
                break
            with np.errstate(all="ignore"):
                sides &= _sides_that_count(exponent, probe, integrand, window_of(frame, knots))
        if sides.any():
            knots = layout.widened(frame, knots, sides)
        else:
            count = min(max(axis.size for axis in grid.axes), settings.max_first_count)
            laid = layout.grid(frame, knots, count)
            return grid if _panels(laid) == _panels(grid) else laid
    raise _too_far()


def _panels(grid: TensorGrid) -> list[object]:
    """What a grid's first panels depend on."""
    return [(a.mesh.anchors.points, a.mesh.anchors.origins, a.cut_formulas) for a in grid.axes]


def _sides_that_count(
    exponent: TensorExponent, probe: TensorGrid, integrand: Integrand, window: Floats
) -> Mask:
    """The sides of the window (rows: lower, upper) past which the integrand adds to its mean."""
    region_sums, region_masses = np.zeros((1, 1)), np.zeros(1)
    for points, mass in masses(exponent, probe, exponent.width + _PROBE_WIDTH):
        v, values = as_table([at.v for at in points]), abs(integrand(points))
        past_sides = np.vstack([v < window[0, :, None], v > window[1, :, None]])
        if (np.isinf(values) & (mass > 0) & past_sides.any(axis=0)).any():
            raise _too_far()
        regions = np.vstack([past_sides, mass < _NEAR_UNDERFLOW, mass > 0])
        region_sums = region_sums + regions @ (np.nan_to_num(values, posinf=0.0) * mass).T
        region_masses = region_masses + regions @ np.nan_to_num(mass)
    outside, underflowing, total = region_sums[:-2], region_sums[-2], region_sums[-1]
    is_sizeable = total.max() > _NEAR_UNDERFLOW / _NEGLIGIBLE**2
    if is_sizeable and (underflowing > _NEGLIGIBLE * total).any():
        raise _too_far()
    if not total.any():
        # A function that has been zero so far is followed for as long as there is mass.
        return region_masses[:-2].reshape(2, -1) > 0
    return (outside > _NEGLIGIBLE * total).any(axis=1).reshape(2, -1)


def _too_far() -> ConvergenceError:
    return ConvergenceError(
        "This mean is infinite, or comes from further out than floats can follow the density. Try a"
        " function that grows more slowly."
    )
