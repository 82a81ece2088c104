"""Simulated samples on [0, 1], of four kinds whose parameters are drawn afresh each time."""

import numpy as np

SIZE = 1500


def gaussian(random, size=SIZE):
    return _normal(random, random.uniform(0.4, 0.6), random.uniform(0.1, 0.2), size)


def hyperbolic(random, size=SIZE):
    """A density proportional to 1/(x + shift)."""
    shift = random.uniform(0.05, 0.3)
    return shift * np.expm1(random.random(size) * np.log1p(1 / shift))


def exponential(random, size=SIZE):
    rate = random.uniform(2, 6)
    return -np.log1p(random.random(size) * np.expm1(-rate)) / rate


def bimodal(random, size=SIZE):
    left = random.binomial(size, random.uniform(0.3, 0.7))
    humps = [(random.uniform(0.2, 0.35), left), (random.uniform(0.65, 0.8), size - left)]
    return np.concatenate(
        [_normal(random, mean, random.uniform(0.07, 0.12), count) for mean, count in humps]
    )


KINDS = {
    "Gaussian": gaussian,
    "hyperbolic": hyperbolic,
    "exponential": exponential,
    "bimodal": bimodal,
}


def raw_moments(sample, order):
    return np.array([np.mean(sample**power) for power in range(order + 1)])


def _normal(random, mean, std, size):
    """Normal draws, with those outside [0, 1] drawn again."""
    values = random.normal(mean, std, size)
    while (outside := (values < 0) | (values > 1)).any():
        values[outside] = random.normal(mean, std, outside.sum())
    return values
