"""The values that the constraints are to have: exact, within intervals, or with errors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import product
from symme._core.numbers import (
    EPSILON,
    ONE,
    ZERO,
    Exact,
    Floats,
    Objects,
    is_infinite,
    show,
    to_float,
    to_floats,
)
from symme.errors import InputError
from symme.problem.arguments import is_sequence, read_bound, read_number

Bounds = tuple[Exact, Exact]

ROUNDINGS = 8
"""How many times its last rounding a float may be off, since arithmetic went into it."""

_COVARIANCE_ROUNDING = 1e-10
"""How far from symmetric and semidefinite a matrix of correlations may be."""

_MISFIT_LOG_CHANCE = 21
"""A misfit is implausible if its chance is under exp(-21), or about 1e-9."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The means a_r of functions g_0 = 1, g_1, …, g_k, and how well each is known."""

    table: Objects
    """Row r is for g_r. Column 0 holds a_r, and each other column what one rounding may add."""
    mass: Exact = ONE
    """The total that the stated values were divided by."""
    sampled: bool = False
    """Whether the values are the means of a sample."""
    bounds: tuple[Bounds | None, ...] = ()
    """If any value is an interval, that of each constraint, or None for a plain value."""
    noise: Objects | None = None
    """α·Σ, for the covariance Σ of the values. The entropy pays χ²/(2α) for moving them."""
    measured: Objects | None = None
    """The values as given, if noisy ones had to be reconciled with each other."""
    misfit: int | None = None
    """The χ² by which the values may move, which the router meets by choosing α. None keeps α."""
    noise_scale: Exact = ONE
    """α"""

    @property
    def values(self) -> Objects:
        return self.table[:, 0]

    @property
    def rounded(self) -> bool:
        """Whether any value was a float."""
        return self.table.shape[1] > 1

    @property
    def uncertain(self) -> bool:
        """Whether any value is an interval or has an error."""
        return bool(self.bounds) or self.noise is not None

    @property
    def max_misfit(self) -> float:
        """The χ²/α past which moving the values is implausible; 0 if none has an error."""
        if self.noise is None:
            return 0.0
        count = np.count_nonzero(np.diag(self.noise))
        # Laurent and Massart's bound on the tail of χ².
        bound = count + 2 * math.sqrt(_MISFIT_LOG_CHANCE * count) + 2 * _MISFIT_LOG_CHANCE
        return bound / float(self.noise_scale)

    @property
    def stated_noise(self) -> Objects | None:
        """Σ"""
        return None if self.noise is None else self.noise / self.noise_scale

    def with_noise_scale(self, scale: Exact) -> "Targets":
        assert self.noise is not None
        return replace(self, noise=self.noise * (scale / self.noise_scale), noise_scale=scale)

    def allowance(self, weights: Objects) -> float:
        """The most that errors can plausibly move the mean of this combination of the functions."""
        if self.noise is None:
            return 0.0
        return math.sqrt(self.max_misfit * abs(to_float(weights @ self.noise @ weights)))

    def combined(self, matrix: Objects) -> "Targets":
        """The targets of these combinations (rows) of the functions, without any intervals."""
        noise = None if self.noise is None else product(product(matrix, self.noise), matrix.T)
        return Targets(product(matrix, self.table), self.mass, self.sampled, noise=noise)

    def in_floats(self, matrix: Objects) -> tuple[Floats, Floats | None]:
        """The table and the covariance of these combinations (rows) of the functions."""
        combined = self.combined(matrix)
        noise = None if combined.noise is None else to_floats(combined.noise)
        return to_floats(combined.table), noise

    def settled(self, multipliers: Objects) -> "Targets":
        """The plain values a + Σ·λ, which a density with these multipliers has."""
        if self.noise is None:
            return self
        table = self.table.copy()
        table[:, 0] += self.noise @ multipliers
        return replace(self, table=table, noise=None, misfit=None, noise_scale=ONE)


def is_interval(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1


def read_bounds(value: Any, what: str) -> Bounds:
    if len(value) != 2:
        raise InputError(f"{what} is a number or a pair (lower, upper), not {value!r:.60}.")
    lower, upper = (read_bound(end, what) for end in value)
    if not lower <= upper or (lower == upper and is_infinite(lower)):
        raise InputError(
            f"{what} is reversed: ({show(lower)}, {show(upper)}). Put the lower first."
        )
    return lower, upper


def centre(bounds: Bounds) -> Exact:
    """The middle of an interval, or its one finite end."""
    ends = [end for end in bounds if not is_infinite(end)]
    return sum(ends) / len(ends) if ends else ZERO


def read_noise(
    errors: Any, covariance: Any, names: Sequence[str], mass_index: int | None
) -> Objects | None:
    """The covariance of the values, with a first row of zeros for the mass.

    `mass_index` is where the user put the mass among the constraints, if anywhere.
    """
    if errors is None and covariance is None:
        return None
    if errors is not None and covariance is not None:
        raise InputError("Give either errors= or covariance=, not both.")
    noise = np.full((len(names) + 1, len(names) + 1), ZERO, dtype=object)
    if isinstance(errors, Mapping):
        if unknown := [key for key in errors if key not in names]:
            raise InputError(
                f"errors= names {unknown[0]!r:.60}, which is not one of {', '.join(names)}."
            )
        errors = [errors.get(name, 0) for name in names]
    if errors is not None:
        deviations = np.array(_read_row(errors, len(names), mass_index, "errors"), dtype=object)
        if len(deviations) and deviations.min() < 0:
            raise InputError("A standard error must not be negative.")
        noise[1:, 1:][np.diag_indices(len(names))] = deviations**2
        return noise if noise.any() else None
    rows = list(np.asarray(covariance, dtype=object)) if is_sequence(covariance) else covariance
    if is_sequence(rows) and mass_index is not None and len(rows) == len(names) + 1:
        rows = [row for index, row in enumerate(rows) if index != mass_index]
    if not is_sequence(rows) or len(rows) != len(names):
        raise InputError(
            f"covariance must have a row and a column for each of {len(names)} values."
        )
    noise[1:, 1:] = [_read_row(row, len(names), mass_index, "covariance") for row in rows]
    return _semidefinite(noise) if noise.any() else None


def _read_row(values: Any, count: int, mass_index: int | None, what: str) -> list[Exact]:
    if not is_sequence(values) or len(values) not in (count, count + (mass_index is not None)):
        raise InputError(f"{what} must have an entry for each of the {count} values.")
    row = [read_number(value, f"An entry of {what}")[0] for value in values]
    if len(row) > count and row.pop(mass_index or 0):
        raise InputError(f"The mass is exact, so its entry of {what} must be 0.")
    return row


def _semidefinite(noise: Objects) -> Objects:
    """The matrix made symmetric, if it is a covariance to within rounding."""
    variances = np.diag(noise)
    if variances.min() >= 0:
        sizes = np.sqrt(to_floats(np.where(variances == 0, 1, variances)))
        correlation = to_floats(noise) / sizes / sizes[:, None]
        symmetric = abs(correlation - correlation.T).max() < _COVARIANCE_ROUNDING
        if symmetric and not noise[variances == 0].any():
            least = np.linalg.eigvalsh(correlation)[0]
            if least > -_COVARIANCE_ROUNDING:
                symmetrised = (noise + noise.T) / 2
                if least > -EPSILON / 2:
                    return symmetrised
                # Rounding can leave a direction of negative variance, along which the dual falls.
                return symmetrised + np.diag(variances) * mpq(_COVARIANCE_ROUNDING)
    raise InputError("covariance must be symmetric and positive semidefinite.")


def degrees_of_freedom(noise: Objects) -> int:
    """The rank of a covariance: the mean of χ² over such errors."""
    noisy = np.diag(noise) != 0
    covariance = to_floats(noise[np.ix_(noisy, noisy)] / np.diag(noise)[noisy][:, None])
    if np.count_nonzero(covariance) == len(covariance):
        return len(covariance)
    return int((abs(np.linalg.eigvals(covariance)) > 10 * _COVARIANCE_ROUNDING).sum())
