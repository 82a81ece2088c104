"""Simulated clusters."""

import numpy as np

import symme

PAPER = symme.Mixture(np.full(3, 1 / 3), [[-1, -1], [0, 0], [1, 1]], np.ones(3))
"""The three distributions of Pendharkar and Rodger."""


def paper_sample(random, each=20):
    """Points, and the distribution that each came from."""
    labels = np.repeat(np.arange(3), each)
    return PAPER.means[labels] + random.standard_normal((len(labels), 2)), labels


def unequal_clusters(random, components, dimension, kind, size, crowding=1.0):
    """Points and their mixture, whose weights differ up to 10 times and widths up to 5 times."""
    weights = 10 ** random.random(components)
    widths = 0.3 * 5 ** random.random(components)
    side = 8 * components ** (1 / dimension) / crowding
    means = random.uniform(0, side, (components, dimension))
    covariances = widths**2
    if kind == "full":
        turns = np.linalg.qr(random.standard_normal((components, dimension, dimension)))[0]
        roots = turns * widths[:, None, None] * random.uniform(0.5, 1.5, (components, 1, dimension))
        covariances = roots @ roots.swapaxes(1, 2)
    truth = symme.Mixture(weights / weights.sum(), means, covariances, kind)
    return truth.rvs(size, random), truth
