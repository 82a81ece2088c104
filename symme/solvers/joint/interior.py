"""A start for Newton's method, by a primal-dual interior-point method on a product grid.

At high orders, each Newton step raises a ridge in tails that its Hessian cannot see, and is cut
short; it may take a thousand. Here the masses q at the nodes are unknowns of their own, held
positive by slacks z, so every node has a say in each step. With weights w and the exponent s:

    Σ q·φ = targets,    log(q/w) + s = z,    q·z = μ → 0.

The steps are those of Mehrotra's predictor and corrector.
"""

import numpy as np

from symme._core.numbers import Floats
from symme.solvers.joint.tensor_dual import TensorDual

MAX_STEPS = 200

_CLOSE_GAP = 1e-7
"""The Σ q·z at which Newton's method can take over."""

_TO_BOUNDARY = 0.99
"""A step goes at most this share of the way to a mass or slack of zero."""

_LEAST_CENTRING = 1e-4
_HOPELESS_GAP = 1e3
"""The gap starts at 1. One that grows to this shows that the nodes cannot meet the targets."""


def interior_point(dual: TensorDual, start: Floats) -> tuple[Floats | None, int]:
    """Multipliers close to the dual's minimum, or None if none are found; and the steps taken."""
    from scipy.linalg import cho_factor, cho_solve

    grid, targets = _Sums(dual), np.append(1.0, dual.targets)
    multipliers = np.append(0.0, start)
    logs = grid.log_weights - grid.values(multipliers)
    multipliers[0] = np.log(np.exp(logs - logs.max()).sum()) + logs.max()
    logs -= multipliers[0]
    mass = np.exp(logs) + 1 / (logs.size * (1 - logs))
    slack = 1 / (logs.size * mass)
    for step in range(MAX_STEPS):
        products = mass * slack
        if not _CLOSE_GAP < (gap := products.sum()) < _HOPELESS_GAP:
            return multipliers[1:] if gap <= _CLOSE_GAP else None, step
        weight, misfit = mass / (1 + slack), np.log(mass) - logs - slack
        residual = targets - grid.means(mass)
        try:
            factors = cho_factor(grid.gram(weight), check_finite=False)
        except np.linalg.LinAlgError:
            return None, step

        wanted = -products
        for is_predictor in (True, False):
            pull = weight * (wanted / mass - misfit)
            change = cho_solve(factors, grid.means(pull) - residual, check_finite=False)
            rise = grid.values(change)
            mass_step = pull - weight * rise
            slack_step = (wanted - slack * mass_step) / mass
            primal, dual_share = _longest(mass, mass_step), _longest(slack, slack_step)
            mass_step *= primal
            slack_step *= dual_share
            if is_predictor:
                reached = np.vdot(mass + mass_step, slack + slack_step) / gap
                centring = max(reached**3, _LEAST_CENTRING)
                wanted = centring * gap / mass.size - products - mass_step * slack_step
        mass += mass_step
        slack += slack_step
        multipliers += dual_share * change
        logs -= dual_share * rise
    return None, MAX_STEPS


def _longest(values: Floats, step: Floats) -> float:
    """The share of the step, up to 1, that keeps the values positive."""
    return _TO_BOUNDARY / max(-(step / values).min(), _TO_BOUNDARY)


class _Sums:
    """The terms, with the constant first, against arrays that have an entry for every node."""

    def __init__(self, dual: TensorDual) -> None:
        self.functions, products, nodes = dual.sizes
        self.products = [
            t[:rows, :n] for t, rows, n in zip(dual.tables, products, nodes, strict=True)
        ]
        self.tables = [t[:rows] for t, rows in zip(self.products, self.functions, strict=True)]
        self.places, self.folds = np.append(0, dual.places), dual.folds
        logs = (row[:count] for row, count in zip(dual.log_weights, nodes, strict=True))
        self.log_weights: Floats = np.asarray(sum(np.ix_(*logs)))

    def values(self, weights: Floats) -> Floats:
        tensor = np.zeros(self.functions)
        tensor.flat[self.places] = weights
        return _contracted(tensor, [table.T for table in self.tables])

    def means(self, mass: Floats) -> Floats:
        return _contracted(mass, self.tables).ravel()[self.places]

    def gram(self, mass: Floats) -> Floats:
        return _contracted(mass, self.products).ravel()[self.folds].mean(axis=2)


def _contracted(tensor: Floats, tables: list[Floats]) -> Floats:
    """Each table applied to one index of the tensor."""
    for table in tables:
        tensor = np.tensordot(tensor, table, (0, 1))
    return tensor
