"""SciPy's named families of distributions, as a saved file names them."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from symme.storage.fields import FLOAT, TEXT, Field, FlawError, mapping, need, record

_CLASSES = {
    "Normal": ("mu", "sigma"),
    "Uniform": ("a", "b"),
    "Logistic": (),
    "Binomial": ("n", "p"),
}
"""SciPy's newer classes, and their parameters."""


def shape_names(family: Any) -> list[str]:
    """The parameters of one of SciPy's families, before its location and scale."""
    return (family.shapes or "").replace(",", " ").split()


def _families() -> dict[str, tuple[Any, tuple[str, ...]]]:
    """All that a file may name: SciPy's own families, each with the names of its parameters."""
    from scipy import stats

    found = {}
    for name, family in vars(stats).items():
        if name in _CLASSES:
            found[name] = family, _CLASSES[name]
        elif isinstance(family, stats.rv_continuous | stats.rv_discrete):
            shapes = shape_names(family)
            placing = ("loc", "scale") if isinstance(family, stats.rv_continuous) else ("loc",)
            found[name] = family, (*shapes, *placing)
    return found


def _described(given: Any) -> SimpleNamespace:
    own = getattr(given, "dist", given)
    families = _families()
    for name in sorted(families, key=lambda name: name != getattr(own, "name", None)):
        family, names = families[name]
        if name in _CLASSES:
            if not (isinstance(given, family) and type(given).__module__ == family.__module__):
                continue
            values = {key: getattr(given, key) for key in names}
        elif type(own) is type(family) and (own.a, own.b) == (family.a, family.b):
            values = dict(zip(names, getattr(given, "args", ()), strict=False))
            values |= getattr(given, "kwds", {})
        else:
            continue
        if not any(map(np.ndim, values.values())):
            return SimpleNamespace(family=name, parameters=values)
    raise FlawError(
        f"its prior, a {type(own).__name__}, is not one of SciPy's named families. State the prior"
        " as a formula, as weights, or as a family such as scipy.stats.gamma(2)"
    )


def _from_family(family: str, parameters: dict[str, float]) -> Any:
    families = _families()
    need(family in families, f"this release of SciPy has no family {family!r:.40}")
    make, names = families[family]
    need(parameters.keys() <= set(names), f"the parameters of {family} are {', '.join(names)}")
    try:
        with np.errstate(all="ignore"):
            distribution = make(**parameters)
            lower, upper = distribution.support()
    except (TypeError, ValueError, ArithmeticError, IndexError):
        lower = upper = 0
    need(lower < upper, f"these are not valid parameters of {family}")
    return distribution


_FAMILY = record(_from_family, family=TEXT, parameters=mapping(TEXT, FLOAT))
DISTRIBUTION = Field(lambda distribution: _FAMILY.write(_described(distribution)), _FAMILY.read)
