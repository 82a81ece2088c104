"""The names that sketches and trackers pickled by the first release look up as they open.

A pickle imports the class of its sketch or tracker first, and with it this package, which provides
them. A sketch's support is needed. A tracker's cached density is not.
"""

import sys
from types import ModuleType

from symme.problem.domains import Interval


class _Discarded:
    """Stands for part of a tracker's cached density, which is solved again when it is needed."""

    def __init__(self, *arguments: object) -> None:
        pass


_CACHED_DENSITY = {
    "densities.density": ["Density"],
    "numerics.exponent": ["Exponent"],
    "numerics.mesh": ["Anchors", "Mesh"],
    "numerics.polynomials": ["PolynomialBasis"],
    "numerics.solution": ["Series", "Solution", "Solved"],
    "numerics.windows": ["Windowed"],
}


def _provide(path: str, **classes: type) -> None:
    module = sys.modules[f"symme.{path}"] = ModuleType(f"symme.{path}")
    vars(module).update(classes)


def provide_old_names() -> None:
    _provide("problem.supports", Interval=Interval)
    for path, names in _CACHED_DENSITY.items():
        _provide(path, **dict.fromkeys(names, _Discarded))
