"""The baseline for power moments on [0, 1]: a damped Newton in plain NumPy."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev, legendre


class Baseline:
    """Minimises the dual ∫exp(c·T) - c·a in a Chebyshev basis, with all tables made in advance."""

    def __init__(self, order, nodes=96, tolerance=1e-11):
        u, weights = legendre.leggauss(nodes)
        self.order, self.tolerance = order, tolerance
        self.weights = weights / 2
        self.table = np.ascontiguousarray(chebyshev.chebvander(u, order).T)
        self.from_powers = np.zeros((order + 1, order + 1))
        for degree, row in enumerate(self.from_powers):
            row[: degree + 1] = Chebyshev.basis(degree, [0, 1]).convert(kind=Polynomial).coef

    def solve(self, moments):
        """The Chebyshev coefficients of log f, from raw moments."""
        return self._newton(self.from_powers @ moments)

    def fit(self, sample):
        return self._newton(chebyshev.chebvander(2 * sample - 1, self.order).mean(axis=0))

    @staticmethod
    def pdf(coefficients, x):
        return np.exp(chebyshev.chebval(2 * x - 1, coefficients))

    def _newton(self, means):
        table, weights = self.table, self.weights
        coefficients, masses, dual = np.zeros(len(means)), weights, 1.0
        for _ in range(200):
            gradient = table @ masses - means
            if abs(gradient).max() < self.tolerance:
                return coefficients
            step = np.linalg.solve((table * masses) @ table.T, gradient)
            fall = gradient @ step
            while True:
                trial = coefficients - step
                masses = weights * np.exp(trial @ table)
                value = masses.sum() - trial @ means
                # Near the minimum, rounding hides the fall of the dual.
                if value <= dual - 1e-4 * fall or not fall > 1e-12:
                    break
                step, fall = step / 2, fall / 2
            coefficients, dual = trial, value
        raise ArithmeticError("The baseline did not converge.")
