"""Where formulas jump, kink or peak on an endless run. Those terms are summed one by one."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from symme._core.numbers import Floats, Mask
from symme.problem.domains import Interval, Points, Run, read_points
from symme.quadrature.sums import SHORT, Panels, refined

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions


def panels_for(formulas: "Expressions", first: float, last: float) -> Panels:
    """Panels on the integers from first to last. No long one holds a break or a narrow feature."""
    return around_features(Panels.covering(first, last), formulas)


def around_features(panels: Panels, formulas: "Expressions") -> Panels:
    if not formulas or not panels.divisible.any():
        return panels
    from symme.problem.evaluation import float_table
    from symme.problem.features import find_features

    switches = _switches(formulas)
    features = find_features(formulas, Interval(int(panels.starts[0]), np.inf))

    def is_coarse(panels: Panels) -> Mask:
        x = panels.probes()
        coarse = np.zeros(len(x), dtype=bool)
        if switches:
            signs = np.sign(float_table(switches, x.ravel())).reshape(-1, *x.shape)
            coarse |= (np.ptp(signs, axis=2) > 0).any(axis=0)
        for centre, width in features:
            distance = np.maximum(x[:, 0] - centre, centre - x[:, -1])
            coarse |= panels.lengths > 2 * np.maximum(distance, width)
        return coarse

    return refined(panels, is_coarse)


def telling_points(run: Run, formulas: "Expressions") -> Points:
    """The first points, and those about each break: where formulas show what they are."""
    panels = panels_for(formulas, *run.floats())
    return read_points(np.unique(panels.take(panels.lengths <= SHORT).rule().x))


def first_points(run: Run) -> Floats:
    return run.between(float(run.lower), float(run.lower) + SHORT**2 - 1)


@functools.lru_cache(maxsize=512)
def _switches(formulas: "Expressions") -> "Expressions":
    """Expressions whose change of sign is a break."""
    import sympy

    found = set()
    for part in sympy.Tuple(*formulas).atoms(
        sympy.Rel, sympy.Abs, sympy.sign, sympy.Min, sympy.Max
    ):
        first, *others = part.args
        found |= {first - other for other in others} or {first}
    return tuple(found)
