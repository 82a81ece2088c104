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
    from symme.approximations.approximation import Approximation
    from symme.batch.base import Batch
    from symme.batch.distributed import LazyBatch
    from symme.batch.general import JointBatch
    from symme.batch.solving import solve_many
    from symme.deriving.derivation import Derivation, derive
    from symme.distributions.atoms import DensityWithAtoms
    from symme.distributions.bands import Band
    from symme.distributions.blend import JointBlend
    from symme.distributions.choice import Choice
    from symme.distributions.joint import JointDensity
    from symme.distributions.lattice import JointDiscreteDensity
    from symme.distributions.maxent import Density, DiscreteDensity
    from symme.distributions.report import Report
    from symme.distributions.reweighting import Reweighting
    from symme.fitting import fit
    from symme.loading import load
    from symme.mixtures.fitting import fit_mixture
    from symme.mixtures.mixture import Mixture
    from symme.online.sketch import MomentSketch
    from symme.online.tracker import Tracker
    from symme.problem.moments import Moments
    from symme.references.certify import Certificate, certify
    from symme.references.joint import JointReference
    from symme.references.reference import reference
    from symme.references.univariate import Reference
    from symme.references.verify import Verification, verify
    from symme.reweighting import reweight
    from symme.solving import solve

__all__ = [
    "Approximation",
    "Band",
    "Batch",
    "Certificate",
    "Choice",
    "ConvergenceError",
    "Density",
    "DensityWithAtoms",
    "Derivation",
    "DiscreteDensity",
    "InfeasibleError",
    "InputError",
    "JointBatch",
    "JointBlend",
    "JointDensity",
    "JointDiscreteDensity",
    "JointReference",
    "LazyBatch",
    "Mixture",
    "MomentSketch",
    "Moments",
    "NoMaximumError",
    "PrecisionError",
    "Reference",
    "RefutedError",
    "Report",
    "Reweighting",
    "SymmeError",
    "Tracker",
    "Verification",
    "approximate",
    "certify",
    "derive",
    "fit",
    "fit_mixture",
    "load",
    "reference",
    "reweight",
    "solve",
    "solve_many",
    "verify",
]

# Each name loads on first use, so that importing symme costs neither SymPy nor numba.
_HOMES = {
    "Approximation": "approximations.approximation",
    "Band": "distributions.bands",
    "Batch": "batch.base",
    "Certificate": "references.certify",
    "DensityWithAtoms": "distributions.atoms",
    "Choice": "distributions.choice",
    "Density": "distributions.maxent",
    "Derivation": "deriving.derivation",
    "DiscreteDensity": "distributions.maxent",
    "JointBatch": "batch.general",
    "JointBlend": "distributions.blend",
    "JointDensity": "distributions.joint",
    "JointDiscreteDensity": "distributions.lattice",
    "JointReference": "references.joint",
    "LazyBatch": "batch.distributed",
    "Mixture": "mixtures.mixture",
    "MomentSketch": "online.sketch",
    "Moments": "problem.moments",
    "Reference": "references.univariate",
    "Report": "distributions.report",
    "Reweighting": "distributions.reweighting",
    "Tracker": "online.tracker",
    "Verification": "references.verify",
    "approximate": "approximations.approximating",
    "certify": "references.certify",
    "derive": "deriving.derivation",
    "fit": "fitting",
    "fit_mixture": "mixtures.fitting",
    "load": "loading",
    "reference": "references.reference",
    "reweight": "reweighting",
    "solve": "solving",
    "solve_many": "batch.solving",
    "verify": "references.verify",
}


if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'symme' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"symme.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
