"""Which record holds which result."""

import functools
import importlib
from typing import Any

from symme.files.records.fields import Field, FlawError, checked, deferred, variants

# A kind's name in the file: the module here that has its record, and the classes that it holds.
# The classes are named, so that loading one kind does not import the code of all the others.
KINDS = {
    "density": ("densities", "Density", "DiscreteDensity"),
    "joint": ("joint", "JointDensity", "WarpedDensity"),
    "marginal": ("joint", "Marginal", "WarpedMarginal"),
    "reference": ("precise", "Reference"),
    "joint_reference": ("joint_references", "JointReference"),
    "verification": ("precise", "Verification"),
    "certificate": ("precise", "Certificate"),
    "approximation": ("approximations", "Approximation"),
    "exact_approximation": ("approximations", "Whole"),
    "projection": ("approximations", "Projection"),
    "derivation": ("derivations", "Derivation"),
    "mixture": ("mixtures", "Mixture", "UnivariateMixture"),
    "batch": ("online", "ExactBatch"),
    "approximate_batch": ("online", "ApproximateBatch"),
    "sketch": ("online", "MomentSketch"),
    "tracker": ("online", "Tracker"),
}
_KIND_OF = {name: kind for kind, (_, *classes) in KINDS.items() for name in classes}


def kind_of(result: Any) -> str | None:
    """A subclass has no kind, since its parent's record would lose whatever it adds."""
    own = type(result).__module__.startswith("symme.")
    return _KIND_OF.get(type(result).__name__) if own else None


def _known_kind(result: Any) -> str:
    if kind := kind_of(result):
        return kind
    advice = ". Call its compute() first" if hasattr(result, "compute") else ""
    raise FlawError(f"a {type(result).__name__} is not a result that a file can hold{advice}")


def from_module(module: str, name: str) -> Field:
    """A field of another module of records, which is imported on first use."""
    load = functools.partial(importlib.import_module, f"symme.files.records.{module}")
    return deferred(lambda: getattr(load(), name))


RESULT = variants(
    _known_kind, **{kind: from_module(module, kind.upper()) for kind, (module, *_) in KINDS.items()}
)


def result_of(*kinds: str) -> Field:
    return checked(RESULT, lambda result: kind_of(result) in kinds, f"a {' or '.join(kinds)}")
