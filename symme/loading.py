"""`load`: a saved result, read by the class that wrote it."""

import importlib
import os
from collections.abc import Iterator
from typing import Any

from symme.results import RESULT
from symme.storage.document import read_document

HOMES = {
    "density": "distributions.maxent",
    "atoms": "distributions.atoms",
    "joint": "distributions.joint",
    "joint_blend": "distributions.blend",
    "blend_marginal": "distributions.blend",
    "marginal": "distributions.marginal",
    "endless": "distributions.endless",
    "joint_discrete": "distributions.lattice",
    "discrete_marginal": "distributions.lattice",
    "reweighting": "distributions.reweighting",
    "reference": "references.univariate",
    "rows_reference": "references.rows",
    "joint_reference": "references.joint",
    "verification": "references.verify",
    "certificate": "references.certify",
    "approximation": "approximations.approximation",
    "exact_approximation": "approximations.approximation",
    "projection": "approximations.projection",
    "derivation": "deriving.derivation",
    "mixture": "mixtures.mixture",
    "batch": "batch.exact",
    "general_batch": "batch.general",
    "joint_batch": "batch.general",
    "approximate_batch": "batch.approximate",
    "sketch": "online.sketch",
    "tracker": "online.tracker",
    # The parts of a density. Those of a problem load with any record that holds one.
    "expansion": "solvers.solution",
    "block_sums": "solvers.blocks",
    "series": "solvers.chebyshev_solution",
    "window": "solvers.chebyshev_solution",
    "orthogonal": "solvers.orthogonal",
    "warped": "samples.warp",
    "warp": "samples.warp",
    "pieces": "online.pieces",
    "blended": "samples.warp",
    "blend": "samples.warp",
    "normals": "samples.parts",
    "gamma": "samples.parts",
    "beta": "samples.parts",
    "uniform": "samples.parts",
    "line": "distributions.bands",
}
"""The module that declares each kind, so that a file loads only the code that it needs."""


def load(path: str | os.PathLike[str]) -> Any:
    """The result that `save` wrote to a file. Loading runs no code and solves nothing.

    Parameters
    ----------
    path : str or path-like
        A file from the `save` method of any result, or from `--save` on the command line.

    Returns
    -------
    result
        Of the type that was saved, which only the file can tell.

    Raises
    ------
    InputError
        If the file is not a saved result, is damaged or edited, or comes from a later release.

    Examples
    --------
    >>> import symme
    >>> symme.solve([1, 0.3], (0, 1)).save("density.json")
    >>> symme.load("density.json")
    <Density on [0, 1]: E[x] = 0.3>
    """
    return read_document(_read, path)


def _read(content: Any) -> Any:
    for kind in HOMES.keys() & set(_kinds(content)):
        importlib.import_module(f"symme.{HOMES[kind]}")
    return RESULT.read(content)


def _kinds(content: Any) -> Iterator[str]:
    """The kinds of a record and of all the records within it."""
    if type(content) is dict:
        if type(kind := content.get("kind")) is str:
            yield kind
        for value in content.values():
            yield from _kinds(value)
