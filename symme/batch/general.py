"""Batches of any problem: formulas, priors, points and several variables."""

import copy
import math
import operator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats, quietly
from symme.batch.base import Batch, result_shape
from symme.batch.outcomes import Outcomes
from symme.batch.records import general_record
from symme.errors import InputError, SymmeError
from symme.problem.arguments import read_draws
from symme.problem.by_name import columns_by_name
from symme.problem.quantity import Quantity, QuantityLike, expectation
from symme.storage.fields import Field

Row = TypeVar("Row")


@dataclass(frozen=True, eq=False, repr=False)
class _Kept(Outcomes[Row]):
    """A batch that keeps each row's own result or error."""

    errors: dict[int, SymmeError]
    constraints: tuple[str, ...]
    """The names of the constraints besides the mass."""
    names: tuple[str, ...]
    """Those of the variables."""

    def _single(self, i: int) -> Row:
        raise copy.copy(self.errors[i])

    @property
    def _size(self) -> int:
        return len(self.constraints)

    @property
    def _variables(self) -> tuple[str, ...]:
        return self.names

    @classmethod
    def _record(cls) -> Field:
        return general_record(cls, several=issubclass(cls, JointBatch))


@dataclass(frozen=True, eq=False, repr=False)
class GeneralBatch(_Kept[Any], Batch[Any], kind="general_batch"):
    """Densities of one variable, on intervals or on points."""

    pmf = Batch.pdf
    logpmf = Batch.logpdf

    def support(self) -> tuple[Floats, Floats]:
        """Each row's lower bound, and each row's upper bound."""
        lower, upper = self._or_singly(self._unknown(2), lambda one: one.support()).T
        return lower, upper


@dataclass(frozen=True, eq=False, repr=False)
class JointBatch(_Kept[Any], kind="joint_batch"):
    """What `solve_many` gives for several variables. `batch[i]` is row i's joint density.

    It has the attributes of a `Batch`, and rows that failed give NaN. The axis of the rows comes
    before those of the variables.

    Examples
    --------
    >>> import symme
    >>> square = {"x": (0, 1), "y": (0, 1)}
    >>> many = symme.solve_many([[0.4, 0.5], [0.7, 0.2]], square, constraints=["x", "y"])
    >>> many.expect("x*y")
    array([0.2 , 0.14])
    """

    @quietly
    def logpdf(self, x: ArrayLike) -> Floats:
        """At one point for all the rows, or at points of shape (..., n or 1, dimension)."""
        points = columns_by_name(x, self.names)
        shape = result_shape(points.shape[:-1], len(self))
        points, logs = np.broadcast_to(points, (*shape, len(self.names))), np.full(shape, math.nan)
        for i, density in self.others.items():
            logs[..., i] = density.logpdf(points[..., i, :])
        return logs

    @quietly
    def pdf(self, x: ArrayLike) -> Floats:
        """Each row's density, at points as for `logpdf`."""
        return np.exp(self.logpdf(x))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """One draw from each of the n rows, or m from each for a size of (m, n)."""
        given, generator = read_draws(size, random_state)
        if given and given[-1] not in (1, len(self)):
            raise InputError(f"For m draws from each row, pass size=(m, {len(self)}), not {size}.")
        draws = np.full((*given[:-1], len(self), len(self.names)), math.nan)
        source = None if random_state is None else generator
        for i, density in sorted(self.others.items()):
            draws[..., i, :] = density.rvs(given[:-1] or None, source)
        return draws

    def expect(self, func: QuantityLike) -> Floats:
        """Each row's mean of a formula, or of a function of the variables."""

        def mean_of(part: Quantity) -> Floats:
            return self._or_singly(self._unknown(), lambda one: one.expect(part.argument))

        return expectation(func, mean_of, self.names)

    def mean(self) -> Floats:
        """The means of the variables, of shape (n, dimension)."""
        return self._each("mean", len(self.names))

    def cov(self) -> Floats:
        """The covariance matrices, of shape (n, dimension, dimension)."""
        return self._each("cov", len(self.names), len(self.names))

    def entropy(self) -> Floats:
        """Each row's entropy, in nats."""
        return self._each("entropy")

    def _each(self, method: str, *shape: int) -> Floats:
        return self._or_singly(self._unknown(*shape), operator.methodcaller(method))
