"""The record of a Gaussian mixture."""

from typing import Any

from symme._core.numbers import Floats
from symme.mixtures.mixture import Mixture
from symme.storage.fields import (
    FLAG,
    FLOAT,
    Field,
    floats,
    mapping,
    need,
    one_of,
    record,
    whole,
)

_AXES = {"spherical": 0, "diagonal": 1, "full": 2}


def _mixture(covariance: str, means: Floats, spreads: Floats, **fields: Any) -> Mixture:
    count, dimension = means.shape
    axes = _AXES[covariance]
    need(spreads.shape == (count, dimension**axes), "the spreads do not go with the means")
    covariances = spreads.reshape((count,) + (dimension,) * axes)
    return Mixture(means=means, covariances=covariances, kind=covariance, **fields)


def _read_samples(data: Any) -> float:
    count = FLOAT.read(data)
    return int(count) if count.is_integer() else count


MIXTURE = record(
    _mixture,
    covariance=(one_of(_AXES), "kind"),
    weights=floats(1),
    means=floats(2),
    spreads=(floats(2), lambda mixture: mixture.covariances.reshape(mixture.components, -1)),
    history=floats(1),
    samples=Field(FLOAT.write, _read_samples),
    log_likelihood=FLOAT,
    converged=FLAG,
    candidates=mapping(whole(1), FLOAT),
)
