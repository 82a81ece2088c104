"""The record of a prior."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from symme.problem.priors import DistributionPrior, FormulaPrior, Prior, WeightsPrior, shape_names
from symme.results import RESULT, Savable
from symme.storage.fields import (
    FLOAT,
    TEXT,
    FlawError,
    checked,
    exacts,
    mapping,
    need,
    optional,
    record,
    variants,
)
from symme.storage.lazy import FORMULA

_CLASSES = {
    "Normal": ("mu", "sigma"),
    "Uniform": ("a", "b"),
    "Logistic": (),
    "Binomial": ("n", "p"),
}
"""SciPy's newer classes, and their parameters."""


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


def _described(prior: Prior) -> SimpleNamespace:
    given = prior.distribution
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


def _from_family(family: str, parameters: dict[str, float]) -> Prior:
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
    return DistributionPrior(distribution=distribution)


def _kind(prior: Prior) -> str:
    if prior.distribution is not None:
        return "result" if isinstance(prior.distribution, Savable) else "scipy"
    return "formula" if prior.weights is None else "weights"


_FAMILY = record(_from_family, family=TEXT, parameters=mapping(TEXT, FLOAT))
_WEIGHTS = checked(exacts(1), lambda w: w.any() and w.min() >= 0, "weights from 0 up")
_DISTRIBUTION = checked(
    RESULT, lambda result: hasattr(result, "logcdf"), "a distribution in one dimension"
)
PRIOR = variants(
    _kind,
    formula=record(
        lambda logarithm, text: FormulaPrior(log_formula=logarithm, text=text),
        logarithm=(FORMULA, "log_formula"),
        text=optional(TEXT),
    ),
    weights=record(WeightsPrior, weights=_WEIGHTS),
    scipy=_FAMILY._replace(write=lambda prior: _FAMILY.write(_described(prior))),
    result=record(DistributionPrior, distribution=_DISTRIBUTION),
)
