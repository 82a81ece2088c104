"""The functions whose means are constrained, and reading them from a mapping."""

import abc
import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from symme._core.numbers import ONE, ZERO, Exact, Floats, Objects, is_infinite, show
from symme.errors import InputError
from symme.problem.arguments import read_count, read_number
from symme.problem.limits import MAX_CONSTRAINTS, MAX_ORDER
from symme.problem.targets import (
    Bounds,
    centre,
    is_interval,
    read_bounds,
)

if TYPE_CHECKING:
    from symme.problem.evaluation import Expressions
    from symme.quadrature.integrate import Integrand
    from symme.quadrature.mesh import Nodes


class Functions(abc.ABC):
    """Functions g_1 … g_k of the variables. A new kind needs to give only its `formulas`."""

    noun: ClassVar[str] = "formulas"
    """The kind, as a message names it."""

    @property
    @abc.abstractmethod
    def formulas(self) -> "Expressions":
        """The functions in SymPy."""

    @property
    def polynomial(self) -> bool:
        return False

    def __len__(self) -> int:
        return len(self.formulas)

    def name(self, index: int) -> str:
        """g_index as text."""
        return str(self.formulas[index - 1])

    def select(self, kept: Sequence[int]) -> "Functions":
        """Only these functions, counted from 0."""
        if not kept:
            return Powers(0)
        return Formulas(tuple(self.formulas[index] for index in kept), self.polynomial)

    def integrand(self, index: int) -> tuple["Integrand", int]:
        """g_index as a function of nodes and a power to raise it to, which delays overflow."""
        formula = self.formulas[index - 1]
        return lambda nodes: formula_table((formula,), nodes)[1], 1


@dataclass(frozen=True)
class Powers(Functions):
    """x, x**2, …, x**order. Only their `formulas` need SymPy."""

    noun = "all the power moments up to some order"

    order: int

    @property
    def formulas(self) -> "Expressions":
        return power_formulas(self.order)

    @property
    def polynomial(self) -> bool:
        return True

    def __len__(self) -> int:
        return self.order

    def name(self, index: int) -> str:
        return power_names(index)[-1]

    def select(self, kept: Sequence[int]) -> Functions:
        is_leading = list(kept) == list(range(len(kept)))
        return Powers(len(kept)) if is_leading else super().select(kept)

    def integrand(self, index: int) -> tuple["Integrand", int]:
        return lambda nodes: nodes.x, index


@dataclass(frozen=True)
class Formulas(Functions):
    """Any formulas."""

    expressions: "Expressions"
    known_polynomial: bool = False

    @property
    def formulas(self) -> "Expressions":
        return self.expressions

    @property
    def polynomial(self) -> bool:
        return self.known_polynomial


@dataclass(frozen=True, eq=False)
class Span:
    """Independent functions 1, h_1, …, h_k with the same span as the stated 1, g_1, …, g_n."""

    functions: Functions
    matrix: Objects
    """Row j gives h_j as a combination of the stated functions."""
    relations: tuple[Objects, ...] = ()
    """Combinations of the stated functions that vanish on the domain."""
    is_identity: bool = False
    """Whether the matrix is the identity, so that products with it can be skipped."""


@dataclass(frozen=True, eq=False)
class Constraints:
    """The functions as stated, and the independent ones that the solver works with."""

    names: tuple[str, ...]
    """As the user wrote them, without the mass."""
    stated: Functions
    span: Span


@functools.cache
def power_formulas(order: int) -> "Expressions":
    from symme.problem.formulas import X

    return tuple(X**r for r in range(1, order + 1))


def formula_table(formulas: "Expressions", nodes: "Nodes") -> Floats:
    """1 and the formulas (rows) at the nodes, in float64."""
    from symme.problem.evaluation import float_table

    table = np.ones((len(formulas) + 1, len(nodes.anchor)))
    regular = np.ones(len(nodes.anchor), dtype=bool)
    for index, origin in enumerate(nodes.anchors.origins):
        if origin is not None and (beside := nodes.anchor == index).any():
            table[1:, beside] = float_table(formulas, nodes.offset[beside], origin)
            regular &= ~beside
    if regular.any():
        table[1:, regular] = float_table(formulas, nodes.x[regular])
    return table


@functools.cache
def power_names(order: int) -> tuple[str, ...]:
    return tuple("x" if r == 1 else f"x**{r}" for r in range(1, order + 1))


class StatedMeans(NamedTuple):
    """The constraints of a mapping, with the mass taken out of them."""

    names: tuple[str, ...]
    functions: Functions
    mass_index: int | None
    """Where the mass stood among the keys, if anywhere."""
    values: list[tuple[Exact, Exact]]
    """The mass and then each value, with its rounding. An interval is given by its centre."""
    bounds: tuple[Bounds | None, ...]
    """Empty if no value is an interval."""


def read_mapping(
    constraints: Mapping[Any, Any],
    variables: tuple[str, ...],
    spell: Callable[[Any], Any] | None = None,
) -> StatedMeans:
    """`spell` turns a key into a formula in the variables. The names stay as they were written."""
    if len(constraints) > MAX_CONSTRAINTS:
        raise InputError(
            f"There are {len(constraints)} constraints; the limit is {MAX_CONSTRAINTS}."
        )
    keys = list(constraints if spell is None else map(spell, constraints))
    names, functions, mass_index = _read_keys(variables, *keys)
    if keys != list(constraints):
        names = tuple(key_name(key) for r, key in enumerate(constraints) if r != mass_index)
    stated, mass = list(constraints.values()), (ONE, ZERO)
    if mass_index is not None:
        mass = read_number(stated.pop(mass_index), 'The mass "1"')
    if mass[0] <= 0:
        raise InputError(f'The mass "1" must be positive, not {show(mass[0])}.')
    values = [mass]
    bounds: list[Bounds | None] = []
    for name, value in zip(names, stated, strict=True):
        label = f"The value of {name:.60}"
        ends = read_bounds(value, label) if is_interval(value) else None
        if ends is None or ends[0] == ends[1]:
            values.append(read_number(value if ends is None else value[0], label))
            bounds.append(None)
        else:
            values.append((centre(ends), ZERO))
            lower, upper = (end if is_infinite(end) else end / mass[0] for end in ends)
            bounds.append((lower, upper))
    return StatedMeans(names, functions, mass_index, values, tuple(bounds) if any(bounds) else ())


def listed_powers(constraints: Mapping[Any, Any]) -> list[Any] | None:
    """The mass and the moments, if the keys are x, x**2, … as text or as whole numbers."""
    if len(constraints) > MAX_ORDER + 1 or (has_mass := _lists_powers(*constraints)) is None:
        return None
    return [*constraints.values()] if has_mass else [1, *constraints.values()]


@functools.lru_cache(maxsize=512, typed=True)
def _lists_powers(*keys: Any) -> bool | None:
    """None unless the keys are the powers in order; then whether they start with the mass."""
    if not all(type(key) is str or (type(key) is int and 0 <= key <= MAX_ORDER) for key in keys):
        return None
    names = tuple(key_name(key).replace("^", "**") for key in keys)
    has_mass = names[:1] == ("1",)
    return has_mass if names[has_mass:] == power_names(len(names) - has_mass) else None


# Typed, because the key 1 (the first power) equals SymPy's 1 (the mass).
@functools.lru_cache(maxsize=512, typed=True)
def _read_keys(
    variables: tuple[str, ...], *keys: Any
) -> tuple[tuple[str, ...], Functions, int | None]:
    names = [key_name(key) for key in keys]
    mass_index = names.index("1") if "1" in names else None
    kept = [index for index in range(len(keys)) if index != mass_index]
    stated = tuple(names[index] for index in kept)
    if variables == ("x",) and len(stated) <= MAX_ORDER and stated == power_names(len(stated)):
        return stated, Powers(len(stated)), mass_index
    from symme.problem.formulas import as_formula

    formulas = (keys[i] if hasattr(keys[i], "free_symbols") else names[i] for i in kept)
    return stated, Formulas(tuple(as_formula(each, variables) for each in formulas)), mass_index


def key_name(key: Any) -> str:
    """A key as text. A whole number r stands for x**r."""
    if isinstance(key, numbers.Integral) and not hasattr(key, "free_symbols"):
        return ("1", *power_names(MAX_ORDER))[read_count(key, "A power", 0, MAX_ORDER)]
    if isinstance(key, str) or hasattr(key, "free_symbols"):
        return str(key).strip()
    raise InputError(f"A constraint's key is a formula or a whole power, not {key!r:.60}.")
