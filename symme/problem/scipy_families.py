"""Knowing one of SciPy's families by its type, for its formula and for a saved file."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symme._core.numbers import Floats
from symme._core.threads import uses_sympy
from symme.problem.log_densities import FAMILIES, Family, InFloats, InSympy
from symme.storage.fields import FLOAT, TEXT, Field, FlawError, mapping, need, record

if TYPE_CHECKING:
    import sympy

_CLASSES = {
    "Normal": ("mu", "sigma"),
    "Uniform": ("a", "b"),
    "Logistic": (),
    "Binomial": ("n", "p"),
}
"""SciPy's newer classes, and their parameters."""


def _shape_names(family: Any) -> list[str]:
    """The parameters of one of SciPy's families, before its location and scale."""
    return (family.shapes or "").replace(",", " ").split()


@functools.cache
def _families() -> dict[str, tuple[Any, tuple[str, ...]]]:
    """All that a file may name: SciPy's own families, each with the names of its parameters."""
    from scipy import stats

    found = {}
    for name, family in vars(stats).items():
        if name in _CLASSES:
            found[name] = family, _CLASSES[name]
        elif isinstance(family, stats.rv_continuous | stats.rv_discrete):
            shapes = _shape_names(family)
            placing = ("loc", "scale") if isinstance(family, stats.rv_continuous) else ("loc",)
            found[name] = family, (*shapes, *placing)
    return found


class Named(NamedTuple):
    """A member of one of SciPy's families, with the parameters that were given."""

    family: str
    parameters: dict[str, Any]


def identify(given: Any) -> Named | None:
    """The family that has this distribution's very type. A name alone proves nothing."""
    own = getattr(given, "dist", given)
    families = _families()
    # The name only chooses between families that share a type.
    for name in sorted(families, key=lambda name: name != getattr(own, "name", None)):
        family, names = families[name]
        if name in _CLASSES:
            if not (isinstance(given, family) and type(given).__module__ == family.__module__):
                continue
            values = {key: getattr(given, key) for key in names}
        elif type(own) is type(family) and (own.a, own.b) == (family.a, family.b):
            values = given_parameters(given, names)
        else:
            continue
        if not any(map(np.ndim, values.values())):
            return Named(name, values)
    return None


def given_parameters(frozen: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """The parameters with which a distribution was frozen, by name."""
    values = dict(zip(names, getattr(frozen, "args", ()), strict=False))
    return values | getattr(frozen, "kwds", {})


class Member(NamedTuple):
    """A distribution whose log density is in the table."""

    name: str
    shapes: tuple[float, ...]
    loc: float
    scale: float

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def logs(self, distance: Callable[[float], Floats]) -> Floats:
        """log q on the support. `distance` gives x less a point."""
        with np.errstate(all="ignore"):
            floats = InFloats(distance, self.loc, self.scale)
            logs = self.family.log_density(floats, floats.z, *self.shapes)
        return logs - np.log(self.scale)

    @uses_sympy
    def log_formula(self) -> "sympy.Expr | None":
        """log q on the support, with each float as its decimal. None if a parameter is extreme."""
        import sympy

        from symme.problem.formulas import X

        *shapes, loc, scale = (sympy.Rational(str(v)) for v in (*self.shapes, self.loc, self.scale))
        z = (X - loc) / scale
        formula = self.family.log_density(InSympy(z), z, *shapes) - sympy.log(scale)
        return None if formula.has(sympy.zoo, sympy.nan) else formula


def member_of(given: Any) -> Member | None:
    """The distribution as an entry of the table, if it is one."""
    if (named := identify(given)) is None:
        return None
    name, values = named.family, {key: np.float64(v) for key, v in named.parameters.items()}
    if name == "Normal":
        name, values = "norm", {"loc": values["mu"], "scale": values["sigma"]}
    elif name == "Uniform":
        name, values = "uniform", {"loc": values["a"], "scale": values["b"] - values["a"]}
    name = {"Logistic": "logistic", "Binomial": "binom"}.get(name, name)
    if name not in FAMILIES or not np.isfinite(list(values.values())).all():
        return None
    shapes = tuple(values[key] for key in _shape_names(_families()[name][0]))
    return Member(name, shapes, values.get("loc", 0.0), values.get("scale", 1.0))


def _described(given: Any) -> Named:
    if (named := identify(given)) is None:
        raise FlawError(
            f"its prior, a {type(getattr(given, 'dist', given)).__name__}, is not one of SciPy's"
            " named families. State the prior as a formula, as weights, or as a family such as"
            " scipy.stats.gamma(2)"
        )
    return named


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
