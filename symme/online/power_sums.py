"""Tallies from the count, range and power sums that other systems store."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.chebyshev import chebyshev_means
from symme._core.numbers import EPSILON, Floats, show, to_float, to_floats
from symme.errors import InputError
from symme.problem.arguments import is_sequence, read_number
from symme.problem.domains import LARGEST_END
from symme.problem.moments import Moments, read_order
from symme.problem.tally import Tally
from symme.problem.targets import ROUNDINGS

_SLACK = 1e-12
"""How far past ±1 the mean of a T_j may lie, for the rounding of the range and the conversion."""


@dataclass(frozen=True, eq=False)
class Doubt:
    """Bounds on the errors of a tally's sums, when they are expressed on [lowest, highest]."""

    lowest: float
    highest: float
    errors: Floats

    def on(self, lowest: float, highest: float) -> Floats:
        """The bounds on a range that holds this one."""
        total = np.zeros(len(self.errors))
        # The errors may have any signs, so each is carried to the new range alone.
        for alone in np.diag(self.errors)[self.errors > 0]:
            total += abs(Tally.of_sums(alone, (self.lowest, self.highest)).sums_on(lowest, highest))
        return total


def read_power_sums(
    count: object, minimum: object, maximum: object, sums: Any
) -> tuple[Tally, Doubt | None]:
    """The tally, and bounds on the errors that it has from the rounding of the sums."""
    if not is_sequence(sums):
        raise InputError(f"sums must be a sequence [Σx, Σx**2, …], not {sums!r:.60}.")
    order, total = read_order(len(sums)), read_number(count, "The count")[0]
    if total == 0:
        # SQL gives NULL for the sums and extremes of no rows; other systems give 0 and ±inf.
        blank = all(_is_blank(each, 0) for each in sums)
        if not (blank and _is_blank(minimum, math.inf) and _is_blank(maximum, -math.inf)):
            raise InputError(
                "The count is 0, so each sum, the minimum and the maximum must be None or 0. Check"
                " the order of the arguments."
            )
        return Tally.empty(order), None
    lowest = to_float(read_number(minimum, "The minimum")[0])
    highest = to_float(read_number(maximum, "The maximum")[0])
    if lowest > highest:
        raise InputError(f"The minimum {lowest} is above the maximum {highest}.")
    if not (0 < total <= LARGEST_END and max(-lowest, highest) <= LARGEST_END):
        raise InputError(f"The count must be positive, and it and the range within ±{LARGEST_END}.")
    table, size = Moments.from_power_sums([total, *sums]).table, float(total)
    # Adding up n terms leaves about √n roundings.
    roundings = math.sqrt(max(size, 1.0))
    # On a range of one point, every sample is at u = -1.
    means, errors = (-1.0) ** np.arange(1, order + 1), np.zeros(order)
    if lowest < highest and order:
        found = to_floats(chebyshev_means(table, mpq(lowest), mpq(highest)))
        means, errors = found[:, 0], abs(found[:, 1:]).sum(axis=1) * roundings
        possible = (abs(means) <= 1 + _SLACK + ROUNDINGS * errors).all()
    else:
        # Equal terms round alike, so their errors do not cancel.
        slack = (size + ROUNDINGS) * (EPSILON * abs(lowest) + to_float(abs(table[1:2, 1:]).sum()))
        possible = not order or abs(to_float(table[1, 0]) - lowest) <= slack
    if not possible:
        raise InputError(
            f"No {show(total)} values from {lowest:g} to {highest:g} have these power sums. Check"
            " that sums starts with Σx, not with the count."
        )
    tally = Tally.of_sums(size * np.append(1, means.clip(-1, 1)), (lowest, highest), size)
    # A Chebyshev polynomial's mean lies within ±1, so it cannot be off by more than 2.
    doubt = Doubt(lowest, highest, size * np.append(0, errors.clip(0, 2)))
    return tally, doubt if errors.any() else None


def _is_blank(value: Any, initial: float) -> bool:
    """Whether this could be a sum or an extreme of no samples. NaN is a data frame's NULL."""
    if value is None or value != value or value == initial:
        return True
    return read_number(value, "A sum or an extreme")[0] == 0
