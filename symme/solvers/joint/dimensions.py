"""The settings that depend on the number of variables, since a grid grows as a power of it."""

from typing import NamedTuple

from symme.quadrature.tensor import TensorGrid


class DimensionSettings(NamedTuple):
    max_nodes: int
    """Of a whole grid."""
    base_count: int
    """An axis starts with this many nodes, and `count_per_order` more for each order."""
    count_per_order: int
    max_first_count: int
    """The most nodes that an axis starts with."""
    probe_count: int
    """The nodes on an axis of the coarse grid that looks past the window."""
    thin_at_walls: float
    """How thin a mass must be to be sheared near a wall, where a shear makes nodes far dearer."""
    surface_count: int
    """The points along each side of a drawing."""
    max_fitted_order: int
    """The highest order that an automatic fit tries."""
    fit_effort: float
    """The most that an automatic fit spends on one order past the second."""


# fmt: off
BY_DIMENSION = {
    #                    nodes       base per max  probe thin  surface order effort
    2: DimensionSettings(6_000_000,  24,  10, 128, 20,   0.03, 400,    10,   5e7),
    3: DimensionSettings(20_000_000, 16,  6,  64,  12,   0.03, 200,    6,    2e8),
    4: DimensionSettings(30_000_000, 8,   4,  32,  8,    0.08, 100,    4,    4e8),
}
# fmt: on


def node_limit(grid: TensorGrid) -> int:
    """A discrete axis cannot be thinned, so a grid with one may be as large as any."""
    has_points = any(axis.atoms is not None for axis in grid.axes)
    return BY_DIMENSION[max(BY_DIMENSION) if has_points else len(grid.axes)].max_nodes
