"""The simulated sample that `symme fit --example` fits."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from symme._core.numbers import Floats

DESCRIPTION = "simulated from two humps: 40% Beta(4, 10) and 60% Beta(12, 4)"
ORDER = 6
SUPPORT = (0, 1)


def simulate() -> "Floats":
    import numpy as np

    # Unlike a Generator's, this stream is the same in every version of NumPy.
    random = np.random.RandomState(0)
    return np.concatenate([random.beta(4, 10, 600), random.beta(12, 4, 900)])
