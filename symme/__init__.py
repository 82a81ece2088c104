"""Maximum-entropy densities from moments, constraints or samples."""

import importlib
from typing import TYPE_CHECKING, Any

from symme.errors import (
    ConvergenceError,
    InfeasibleError,
    InputError,
    NoMaximumError,
    PrecisionError,
    RefutedError,
    SymmeError,
)

if TYPE_CHECKING:
    from symme.approximations.approximating import approximate
    from symme.batch.solving import solve_many
    from symme.deriving.derivation import derive
    from symme.loading import load
    from symme.mixtures.fitting import fit_mixture
    from symme.mixtures.mixture import Mixture
    from symme.online.sketch import MomentSketch
    from symme.online.tracker import Tracker
    from symme.problem.moments import Moments
    from symme.references.certify import certify
    from symme.references.reference import reference
    from symme.references.verify import verify
    from symme.samples.fit import fit
    from symme.solving import solve

__all__ = [
    "ConvergenceError",
    "InfeasibleError",
    "InputError",
    "Mixture",
    "MomentSketch",
    "Moments",
    "NoMaximumError",
    "PrecisionError",
    "RefutedError",
    "SymmeError",
    "Tracker",
    "approximate",
    "certify",
    "derive",
    "fit",
    "fit_mixture",
    "load",
    "reference",
    "solve",
    "solve_many",
    "verify",
]

# Each name loads on first use, so that importing symme costs neither SymPy nor numba.
_HOMES = {
    "Mixture": "mixtures.mixture",
    "MomentSketch": "online.sketch",
    "Moments": "problem.moments",
    "Tracker": "online.tracker",
    "approximate": "approximations.approximating",
    "certify": "references.certify",
    "derive": "deriving.derivation",
    "fit": "samples.fit",
    "fit_mixture": "mixtures.fitting",
    "load": "loading",
    "reference": "references.reference",
    "solve": "solving",
    "solve_many": "batch.solving",
    "verify": "references.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'symme' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"symme.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
