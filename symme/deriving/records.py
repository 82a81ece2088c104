"""The record of a derivation: its statement, from which every step follows."""

from typing import Any

from symme.deriving.derivation import Derivation
from symme.deriving.statement import MAX_LISTED, MAX_VARIABLES, Axis, statement_of
from symme.problem.limits import MAX_ORDER
from symme.storage.fields import FLAG, checked, listed, need, optional, record
from symme.storage.formulas import EXPRESSION
from symme.symbolic.notation import NAME


def _derivation(axes: tuple[Axis, ...], functions: Any, values: Any, prior: Any) -> Derivation:
    need(len(functions) == len(values), "each function needs a value")
    need(len({axis.variable for axis in axes}) == len(axes), "a variable has two axes")
    need((prior is None) == bool(axes[0].weights), "expected either a prior or weights")
    return Derivation(statement_of(functions, values, axes, prior))


def _prior(derivation: Derivation) -> Any:
    return None if derivation.statement.axes[0].weights else derivation.statement.jaynes.prior


_TERM = checked(
    EXPRESSION,
    lambda term: all(NAME.fullmatch(symbol.name) for symbol in term.free_symbols),
    "names that can be typeset",
)
_AXIS = record(
    Axis,
    variable=checked(_TERM, lambda term: term.is_Symbol, "a symbol"),
    lower=_TERM,
    upper=_TERM,
    discrete=FLAG,
    listed=listed(_TERM, 0, MAX_LISTED),
    weights=listed(_TERM, 0, MAX_LISTED),
)
_WHOLE_AXIS = checked(
    _AXIS, lambda axis: len(axis.weights) in (0, len(axis.listed)), "a weight for each point"
)
DERIVATION = record(
    _derivation,
    axes=(listed(_WHOLE_AXIS, 1, MAX_VARIABLES), "statement.axes"),
    functions=listed(_TERM, 0, MAX_ORDER + 1),
    values=listed(_TERM),
    prior=(optional(_TERM), _prior),
)
