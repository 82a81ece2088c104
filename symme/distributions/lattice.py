"""A maximum-entropy distribution of several discrete variables."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from symme._core.numbers import Floats, Integers, quietly, to_float, to_floats
from symme.distributions.derivatives import Derivatives
from symme.distributions.discrete import Discrete
from symme.distributions.methods import Multivariate, Seed, Size
from symme.distributions.report import Report, account, statements
from symme.errors import InputError
from symme.problem.arguments import read_count, read_draws
from symme.problem.by_name import columns_by_name
from symme.problem.domains import Points
from symme.problem.lattice import Lattice
from symme.problem.problem import Problem
from symme.problem.quantity import Quantity, QuantityLike, expectation
from symme.problem.records import PROBLEM
from symme.problem.rows import Block, means_of
from symme.results import Frozen, Savable
from symme.solvers.blocks import entropies, log_masses
from symme.solvers.solution import FiniteSolution, Solution
from symme.storage.fields import Field, checked, floats, need, need_shape, record
from symme.storage.stored import stored


class JointDiscreteDensity(Frozen, Savable, Multivariate, kind="joint_discrete"):
    """Probabilities q·exp(-λ0 - Σ λr·gr) for every combination of the variables' values.

    Attributes
    ----------
    names : tuple of str
        The variables, in the order of a state's entries.
    probabilities : ndarray
        With an axis for each variable, along which its values are in the order given.
    multipliers : ndarray
        λ0 … λk, for the constraints as written and a mass of 1.
    report : Report
        The residuals, the estimated error and the route that found it.

    Examples
    --------
    >>> import symme
    >>> symme.solve({"s*t": 0.2}, points={"s": [-1, 1], "t": [-1, 1]}).probabilities.round(6)
    array([[0.3, 0.2],
           [0.2, 0.3]])
    """

    solution: FiniteSolution

    def __init__(self, solution: FiniteSolution) -> None:
        self.__dict__["solution"] = solution

    @property
    def problem(self) -> Problem:
        """The constraints, states, prior and values that were solved for."""
        return self.solution.problem

    @property
    def names(self) -> tuple[str, ...]:
        return self._lattice.names

    @property
    def dimension(self) -> int:
        return len(self.names)

    @property
    def points(self) -> dict[str, Floats]:
        """The values of each variable, in the order given."""
        return {
            n: side.as_listed() for n, side in zip(self.names, self._lattice.sides, strict=True)
        }

    @functools.cached_property
    @quietly
    def probabilities(self) -> Floats:
        masses = np.exp(self._logs).reshape(self._lattice.shape)
        masses.flags.writeable = False
        return masses

    @functools.cached_property
    def multipliers(self) -> Floats:
        values = to_floats(self.solution.multipliers())
        values.flags.writeable = False
        return values

    @property
    def mass(self) -> float:
        """The mass stated as "1". The distribution itself is normalised."""
        return to_float(self.problem.targets.mass)

    @functools.cached_property
    def report(self) -> Report:
        return account(self.solution)

    def means(self) -> Floats:
        """The mean of each constraint as written."""
        return self.solution.means()

    def logpdf(self, x: ArrayLike) -> Any:
        """The log probability of states of shape (..., dimension), or of states given by name."""
        states = columns_by_name(x, self.names)
        positions = self._lattice.positions_of(states.reshape(-1, self.dimension))
        logs = np.where(positions < 0, -math.inf, self._logs[positions]).reshape(states.shape[:-1])
        return np.where(np.isnan(states).any(axis=-1), math.nan, logs)[()]

    logpmf = logpdf
    pmf = Multivariate.pdf

    def rvs(self, size: Size | None = None, random_state: Seed = None) -> Floats:
        """Independent draws, of shape (*size, dimension)."""
        shape, generator = read_draws(size, random_state)
        sums = self.probabilities.cumsum()
        positions = sums.searchsorted(np.asarray(generator.random(shape)) * sums[-1], "right")
        return np.stack([column[positions] for column in self._lattice.columns], -1, dtype=float)

    def mean(self) -> Floats:
        """The mean of each variable."""
        return means_of(self._lattice, self._lattice.symbols, self._logs)

    def cov(self) -> Floats:
        """The covariance matrix."""
        means = self.mean()[:, None]

        def products(block: Block) -> Floats:
            assert block.logs is not None
            return ((block.table - means) * np.exp(block.logs)) @ (block.table - means).T

        return np.asarray(
            self._lattice.reduce(self._lattice.symbols, products, operator.add, self._logs)
        )

    @quietly
    def expect(self, func: QuantityLike) -> Any:
        """The mean of a formula, or of a function of the variables (by name, or in order)."""

        def mean_of(quantity: Quantity) -> float:
            def total(block: Block) -> float:
                assert block.logs is not None
                return float(quantity.values(*block.table) @ np.exp(block.logs))

            lattice = self._lattice
            return lattice.reduce(lattice.symbols, total, operator.add, self._logs) or 0.0

        return expectation(func, mean_of, self.names)

    @quietly
    def jacobian(self, func: "QuantityLike | None" = None) -> Floats:
        """Derivatives of a mean, or of `multipliers`, as `Density.jacobian` gives."""
        return Derivatives(self.solution, None).of(func)

    def entropy(self) -> float:
        """Shannon's entropy -Σ p·log p, in nats."""
        return entropies(self.solution, self._logs)[0]

    def relative_entropy(self) -> float:
        """-Σ p·log(p/q), which the distribution maximises. With no prior it is `entropy`."""
        return entropies(self.solution, self._logs)[1]

    @quietly
    def marginal(self, name: str | int) -> "LatticeMarginal":
        """The distribution of one variable, chosen by its name or its index."""
        if isinstance(name, str) and name not in self.names:
            raise InputError(f"The variables are {', '.join(self.names)}; not {name!r:.60}.")
        last = self.dimension - 1
        axis = (
            self.names.index(name) if isinstance(name, str) else read_count(name, "name", 0, last)
        )
        side, logs = self._lattice.sides[axis], self._logs.reshape(self._lattice.shape)
        rows = np.moveaxis(logs, axis, 0).reshape(len(side.values), -1)
        return LatticeMarginal(side, special.logsumexp(rows, axis=1)[side.order])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.solution,)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._lattice}: {statements(self.problem)}>"

    @property
    def _lattice(self) -> Lattice:
        assert isinstance(self.problem.domain, Lattice)
        return self.problem.domain

    @functools.cached_property
    def _logs(self) -> Floats:
        return log_masses(self.solution)

    @classmethod
    def _record(cls) -> Field:
        def build(
            problem: Problem, solution: Callable[[Problem], Solution]
        ) -> JointDiscreteDensity:
            need(isinstance(problem.domain, Lattice) and callable(solution), "expected a lattice")
            found = solution(problem)
            need(isinstance(found, FiniteSolution), "expected a solution on finitely many states")
            assert isinstance(found, FiniteSolution)
            return cls(found)

        return record(build, problem=PROBLEM, solution=stored(Solution))


class LatticeMarginal(Discrete, kind="discrete_marginal"):
    """One of several discrete variables, with the methods of a frozen SciPy distribution."""

    _side: Points
    _logs: Floats

    def __init__(self, side: Points, logs: Floats) -> None:
        self.__dict__.update(_side=side, _logs=logs)

    @property
    def _points(self) -> Floats:
        return self._side.values

    @property
    def _order(self) -> Integers:
        return self._side.order

    @property
    def _log_masses(self) -> Floats:
        return self._logs

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._side}>"

    @classmethod
    def _record(cls) -> Field:
        def build(points: Points, logs: Floats) -> LatticeMarginal:
            need_shape("logs", logs, len(points.values))
            return cls(points, logs)

        logs = checked(floats(1, finite=False), lambda logs: np.isfinite(logs.max()), "logarithms")
        return record(build, points=(Points._record(), "_side"), logs=(logs, "_logs"))
