"""Every public call is documented with an example that runs, and is typed for a user's script."""

import doctest
import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import symme
import symme.testing
from symme.distributions.methods import Multivariate, Univariate

FUNCTIONS = [
    value
    for module in (symme, symme.testing)
    for name in module.__all__
    if callable(value := getattr(module, name)) and not inspect.isclass(value)
]
WITH_EXAMPLES = [
    module.name
    for module in pkgutil.walk_packages(symme.__path__, "symme.")
    if ">>> " in Path(module.module_finder.find_spec(module.name).origin).read_text("utf-8")
]

SCRIPT = """
from math import inf
from typing import assert_type

import numpy as np

import symme

x = np.linspace(0, 1, 50)
density = symme.solve([1, 0.4, 0.2], (0, 1))
assert_type(density, symme.Density)
assert_type(density.pdf(0.5), float)
assert_type(density.report, symme.Report)
assert_type(symme.solve({"x": 2}, (0, inf), prior="x"), symme.Density)
assert_type(symme.solve({"x": 4.5}, points=range(1, 7)), symme.DiscreteDensity)
assert_type(symme.solve({"x*y": 0.3}, {"x": (0, 1), "y": (0, 1)}), symme.JointDensity)
assert_type(symme.fit([0.1, 0.4, 0.5], 2, (0, 1)), symme.Density)
assert_type(symme.reference([1, "0.4"], (0, 1)), symme.Reference)
assert_type(symme.verify(density), symme.Verification)
assert_type(symme.certify(density), symme.Certificate)
assert_type(symme.derive(["x"], (0, inf)), symme.Derivation)
assert_type(symme.approximate([1, 0.4], (0, 1)), symme.Approximation)
assert_type(symme.solve_many([[1, 0.4]], (0, 1))[0], symme.Density)
assert_type(symme.MomentSketch().solve(), symme.Density | symme.DensityWithAtoms)
density.pfd(0.5)  # type: ignore[attr-defined]
symme.slove([1, 0.4])  # type: ignore[attr-defined]
symme.solve([1, 0.4], (0, 1), points=[0, 1])  # type: ignore[call-overload]
"""


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_public_function_has_parameters_a_result_and_an_example(function):
    text = inspect.getdoc(function)
    parameters = inspect.signature(function).parameters
    assert ">>> " in text and "Returns\n-------" in text
    assert [name for name in parameters if name not in text.partition("Parameters\n")[2]] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcome = doctest.testmod(importlib.import_module(name), optionflags=flags)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("base", [Univariate, Multivariate])
def test_distributions_share_their_methods_and_arguments(base):
    results = [getattr(symme, name) for name in symme.__all__]
    results = [each for each in results if inspect.isclass(each) and issubclass(each, base)]
    assert len(results) >= 3
    for name, method in vars(base).items():
        if not name.startswith("_"):
            expected = list(inspect.signature(method).parameters)
            for result in results:
                own = getattr(result, name)
                # A density's `support` also serves SciPy as a mapping, so it is a property.
                if callable(own):
                    found = list(inspect.signature(own).parameters)
                    assert found[: len(expected)] == expected, f"{result.__name__}.{name}"


def test_mypy_checks_a_users_script(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--no-error-summary", str(script)]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (run.stdout, run.returncode) == ("", 0)
