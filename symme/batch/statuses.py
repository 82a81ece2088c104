"""The status of a row, and the failures that are plain without exact arithmetic."""

from typing import Any

import numpy as np

from symme import errors
from symme._core.numbers import Floats, Integers
from symme.batch.rows import find_impossible
from symme.problem.domains import LARGEST_END
from symme.problem.targets import ROUNDINGS

NAMES = ("ok", "bad input", "infeasible", "no maximum", "imprecise", "not converged")
OK, BAD_INPUT, INFEASIBLE = range(3)
_KINDS = (
    errors.InputError,
    errors.InfeasibleError,
    errors.NoMaximumError,
    errors.PrecisionError,
    errors.SymmeError,
)


def code_of(error: errors.SymmeError) -> int:
    return next(code for code, kind in enumerate(_KINDS, 1) if isinstance(error, kind))


def plain_failures(
    given: Any, rows: Floats, ends: Floats, coarseness: float, bounded: bool
) -> Integers:
    """The code that the full solver would surely give each row; OK where it must be asked.

    `rows` is `given` as the kernels take it, and `bounded` says that the ends must be finite.
    """
    impossible = np.zeros(len(rows), dtype=bool)
    find_impossible(rows, ends, coarseness, impossible)
    lower, upper = ends.T
    with np.errstate(all="ignore"):
        outside = (rows[:, 1] <= lower) | (rows[:, 1] >= upper)
        if rows.shape[1] > 2:
            outside |= rows[:, 2] <= rows[:, 1] ** 2
        impossible |= outside & (rows[:, 0] == 1)
        usable = np.isfinite(given).all(axis=1) & (upper - lower >= 1 / LARGEST_END)
    usable &= abs(given[:, 0] - 1) <= ROUNDINGS * np.finfo(given.dtype).eps
    usable &= ((abs(ends) <= LARGEST_END) | (np.isinf(ends) & (not bounded))).all(axis=1)
    return np.where(usable, np.where(impossible, INFEASIBLE, OK), BAD_INPUT)
