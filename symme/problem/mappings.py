"""Reading constraints that are given as a mapping, from formulas or powers to their values."""

import functools
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from symme.arithmetic import ONE, ZERO, is_infinite, show
from symme.errors import InputError
from symme.problem.limits import MAX_CONSTRAINTS, MAX_ORDER
from symme.problem.moments import Number
from symme.problem.numbers import read_count, read_number
from symme.problem.uncertainty import (
    Bounds,
    centre,
    is_interval,
    read_bounds,
)

if TYPE_CHECKING:
    from symme.problem.evaluation import Formulas


@functools.cache
def power_names(order: int) -> tuple[str, ...]:
    return tuple("x" if r == 1 else f"x**{r}" for r in range(1, order + 1))


def read_mapping(
    constraints: Mapping[Any, Any], variables: tuple[str, ...]
) -> tuple[tuple[str, ...], "Formulas | None", int | None, list[Number], tuple[Bounds | None, ...]]:
    """The names, the formulas, where the mass stood, the values (mass first) and any intervals."""
    if len(constraints) > MAX_CONSTRAINTS:
        raise InputError(
            f"There are {len(constraints)} constraints; the limit is {MAX_CONSTRAINTS}."
        )
    names, formulas, mass_index = _read_keys(variables, *constraints)
    stated = list(constraints.values())
    mass = (
        (ONE, ZERO) if mass_index is None else read_number(stated.pop(mass_index), 'The mass "1"')
    )
    if mass[0] <= 0:
        raise InputError(f'The mass "1" must be positive, not {show(mass[0])}.')
    values, bounds = [mass], []
    for name, value in zip(names, stated, strict=True):
        label = f"The value of {name:.60}"
        ends = read_bounds(value, label) if is_interval(value) else None
        if ends and ends[0] == ends[1]:
            value, ends = value[0], None
        values.append((centre(ends), ZERO) if ends else read_number(value, label))
        bounds.append(ends and tuple(e if is_infinite(e) else e / mass[0] for e in ends))
    return names, formulas, mass_index, values, tuple(bounds) if any(bounds) else ()


# Typed, because the key 1 (the first power) equals SymPy's 1 (the mass).
@functools.lru_cache(maxsize=512, typed=True)
def _read_keys(
    variables: tuple[str, ...], *keys: Any
) -> tuple[tuple[str, ...], "Formulas | None", int | None]:
    names = [key_name(key) for key in keys]
    mass_index = names.index("1") if "1" in names else None
    kept = [index for index in range(len(keys)) if index != mass_index]
    stated = tuple(names[index] for index in kept)
    if len(variables) == 1 and len(stated) <= MAX_ORDER and stated == power_names(len(stated)):
        return stated, None, mass_index
    from symme.problem.formulas import as_formula

    formulas = (keys[i] if hasattr(keys[i], "free_symbols") else names[i] for i in kept)
    return stated, tuple(as_formula(formula, variables) for formula in formulas), mass_index


def key_name(key: Any) -> str:
    """A key as text. A whole number r stands for x**r."""
    if isinstance(key, numbers.Integral) and not hasattr(key, "free_symbols"):
        return ("1", *power_names(MAX_ORDER))[read_count(key, "A power", 0, MAX_ORDER)]
    if isinstance(key, str) or hasattr(key, "free_symbols"):
        return str(key).strip()
    raise InputError(f"A constraint's key is a formula or a whole power, not {key!r:.60}.")
