"""Matching a frame's columns to the variables that they name."""

from collections.abc import Hashable, Sequence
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
    labels = column_labels(x)
    if all(name in labels for name in names):
        if repeated := [name for name in names if labels.count(name) > 1]:
            raise InputError(f"Two columns are called {repeated[0]!r}. Rename one.")
        return np.stack(np.broadcast_arrays(*(read_floats(x[name]) for name in names)), axis=-1)
    misplaced = any(a in names and a != b for a, b in zip(labels, names, strict=False))
    if misplaced and all(map(is_name, labels)):
        raise InputError(
            f"The columns are {_listed(labels)}, and the variables are {_listed(names)}. Use the"
            " variables' names for all the columns, or for none."
        )
    points = read_floats(x)
    if points.shape[-1:] != (len(names),):
        raise InputError(
            f"Points must have shape (..., {len(names)}), for {_listed(names)}; not {points.shape}."
        )
    return points


def column_labels(x: Any) -> list[Any]:
    if isinstance(x, np.ndarray | np.void):
        return list(x.dtype.names or ())
    if hasattr(x, "column_names"):  # Arrow's `columns` holds the values
        return list(x.column_names)
    if hasattr(x, "columns"):
        return list(x.columns)
    return list(x.keys()) if hasattr(x, "keys") else []


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(str, names))
