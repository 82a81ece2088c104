"""The status of a row, and the failures that are sure without exact arithmetic."""

import numpy as np

from symme import errors
from symme._core.numbers import Floats, Integers
from symme.batch.rows import find_impossible
from symme.feasibility.float_hankel import mean_or_variance_fails
from symme.problem.domains import LARGEST_END
from symme.problem.targets import ROUNDINGS

NAMES = ("ok", "bad input", "infeasible", "no maximum", "imprecise", "not converged")
OK, BAD_INPUT, INFEASIBLE = range(3)
KINDS = (
    errors.InputError,
    errors.InfeasibleError,
    errors.NoMaximumError,
    errors.PrecisionError,
    errors.SymmeError,
)


def code_of(error: errors.SymmeError) -> int:
    """The index in `NAMES` of the status that this error gives a row."""
    return next(code for code, kind in enumerate(KINDS, 1) if isinstance(error, kind))


def sure_failures(
    given: Floats, rows: Floats, ends: Floats, coarseness: float, bounded: bool
) -> Integers:
    """The code that the full solver would surely give each row; OK where it must be asked.

    `rows` is `given` as the kernels take it, and `bounded` says that the ends must be finite.
    """
    impossible = np.zeros(len(rows), dtype=bool)
    find_impossible(rows, ends, coarseness, impossible)
    lower, upper = ends.T
    impossible |= mean_or_variance_fails(rows, lower, upper)
    with np.errstate(all="ignore"):
        usable = np.isfinite(given).all(axis=1) & (upper - lower >= 1 / LARGEST_END)
    usable &= abs(given[:, 0] - 1) <= ROUNDINGS * np.finfo(given.dtype).eps
    usable &= ((abs(ends) <= LARGEST_END) | (np.isinf(ends) & (not bounded))).all(axis=1)
    return np.where(usable, np.where(impossible, INFEASIBLE, OK), BAD_INPUT)
