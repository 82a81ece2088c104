"""The fields that hold formulas, which load SymPy only when a file has one."""

from types import ModuleType

from symme.storage.fields import deferred


def _formulas() -> ModuleType:
    from symme.storage import formulas

    return formulas


EXPRESSION = deferred(lambda: _formulas().EXPRESSION)
FORMULA = deferred(lambda: _formulas().FORMULA)
CONSTANT = deferred(lambda: _formulas().CONSTANT)
