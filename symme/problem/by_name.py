"""Matching a frame's columns, or a function's parameters, to the variables that they name."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.arguments import read_floats
from symme.problem.domains import is_name


def columns_by_name(x: Any, names: Sequence[Hashable]) -> Floats:
    """Points as floats of shape (..., variables), with the variables in the order of `names`.

    A frame, a row of one, a mapping or a structured array that has all the names is read by name,
    and its other columns are left out. Anything else is read in order.
    """
    labels = _labels(x)
    if all(name in labels for name in names):
        if repeated := [name for name in names if labels.count(name) > 1]:
            raise InputError(f"Two columns are called {repeated[0]!r}. Rename one.")
        return np.stack(np.broadcast_arrays(*(read_floats(x[name]) for name in names)), axis=-1)
    if all(map(is_name, labels)):
        _require_in_place(labels, names, "columns")
    points = read_floats(x)
    if points.shape[-1:] != (len(names),):
        raise InputError(
            f"Points must have shape (..., {len(names)}), for {_listed(names)}; not {points.shape}."
        )
    return points


def parameters_by_name(function: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """The function, as one that takes an array for each variable in the order of `names`.

    If each parameter that needs a value has a variable's name, it gets that variable.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some compiled functions have no signature
        return function
    single = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if any(p.kind == p.VAR_POSITIONAL for p in parameters) or isinstance(function, np.ufunc):
        return function
    required = [p.name for p in single if p.default is p.empty]
    named = [p for p in single if p.name in names]
    if not named or not set(required) <= set(names):
        _require_in_place(required, names, "function's parameters")
        return function

    def in_order(*columns: Floats) -> Any:
        given = dict(zip(names, columns, strict=True))
        keywords = {p.name: given[p.name] for p in named if p.kind != p.POSITIONAL_ONLY}
        values = function(*(given[p.name] for p in named if p.name not in keywords), **keywords)
        if len(named) < len(names) and np.shape(values) != np.shape(columns[0]):
            # It took its argument for a whole point, as in lambda x: x[0] * x[1].
            raise ValueError(f"{named[0].name} is one variable, and not a point")
        return values

    return in_order


def _labels(x: Any) -> list[Any]:
    if isinstance(x, np.ndarray | np.void):
        return list(x.dtype.names or ())
    if hasattr(x, "column_names"):  # Arrow's `columns` holds the values
        return list(x.column_names)
    if hasattr(x, "columns"):
        return list(x.columns)
    return list(x.keys()) if hasattr(x, "keys") else []


def _require_in_place(labels: Sequence[Any], names: Sequence[Hashable], noun: str) -> None:
    """What is read in order must not bear the name of another variable."""
    if any(label in names and label != name for label, name in zip(labels, names, strict=False)):
        raise InputError(
            f"The {noun} are {_listed(labels)}, and the variables are {_listed(names)}. Use the"
            " variables' names for all of them, or for none."
        )


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(str, names))
