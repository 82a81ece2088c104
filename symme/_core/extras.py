"""Optional packages."""

import importlib
from types import ModuleType

from symme.errors import MissingPackageError

_EXTRAS = {
    "flint": ("python-flint", "proof"),
    "hypothesis": ("hypothesis", "testing"),
    "matplotlib": ("matplotlib", "plot"),
    "sklearn": ("scikit-learn", "sklearn"),
}
"""For each import name, the name that pip knows and the extra that brings it."""


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional module, or say that `purpose` needs it and how to install it."""
    root = module.partition(".")[0]
    try:
        importlib.import_module(root)
    except ModuleNotFoundError as error:
        if error.name != root:
            raise
        package, extra = _EXTRAS.get(root, (root, None))
        clone = f', or pip install ".[{extra}]" in the clone of symme' if extra else ""
        raise MissingPackageError(
            f"{purpose} needs {package}. Run pip install {package}{clone}."
        ) from None
    return importlib.import_module(module)
