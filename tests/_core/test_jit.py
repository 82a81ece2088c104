"""The disk cache of compiled kernels, on a small package that borrows symme's `compiling`."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from symme._core import cache, jit, progress

KERNEL = """
from symme._core.jit import compiled
from symme.middle import scale

@compiled
def kernel(x):
    return scale(x)
"""
MIDDLE = """
from symme import (
    constants,
)
from symme._core.jit import compiled

@compiled
def scale(x):
    return constants.FACTOR * x
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "symme"
    (folder / "_core").mkdir(parents=True)
    for module in (jit, cache, progress):
        shutil.copy(module.__file__, folder / "_core")
    files = {"__init__": "", "top": KERNEL, "middle": MIDDLE, "constants": "FACTOR = 2"}
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package, before="", **settings):
    """kernel(3) in a new process, and whether it came from the cache."""
    code = f"from symme.top import kernel\n{before}\nprint((kernel(3), any(kernel.stats[1])))"
    settings = os.environ | {"NUMBA_CACHE_DIR": ""} | settings
    command = [sys.executable, "-B", "-c", code]
    return ast.literal_eval(
        subprocess.check_output(command, cwd=package.parent, env=settings, text=True)
    )


def test_cache_lasts_until_an_imported_file_changes(package):
    assert run(package) == (6, False)
    (package / "unrelated.py").write_text("FACTOR = 7")
    assert run(package) == (6, True)
    (package / "constants.py").write_text("FACTOR = 5")
    assert run(package) == (15, False)


def test_files_that_are_mixed_up_or_cut_short_are_compiled_again(package):
    run(package, "kernel(0.5)")
    first, second = package.glob("__pycache__/top.*.nbc")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    for file in package.glob("__pycache__/middle.*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    assert run(package) == (6, False)


def test_kernels_run_without_a_folder_to_write_to(package):
    blocked = package / "__pycache__"
    block = f"import shutil; shutil.rmtree({str(blocked)!r}); open({str(blocked)!r}, 'x').close()"
    assert run(package, block) == (6, False)
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (6, False)


def test_every_import_of_a_file_with_kernels_is_watched():
    root = Path(cache.__file__).parents[1]
    for path in root.rglob("*.py"):
        if b"from symme._core.jit" not in path.read_bytes():
            continue
        for file in cache.sources(path):
            for node in ast.parse(file.read_bytes()).body:
                if isinstance(node, ast.Import):
                    assert not any(name.name.startswith("symme") for name in node.names), file
                elif isinstance(node, ast.ImportFrom):
                    assert node.level == 0, file


@pytest.mark.parametrize(
    "rename",
    [
        "del caching.IndexDataCacheFile",
        "del caching.IndexDataCacheFile._save_data, caching.IndexDataCacheFile._load_data",
        "del caching.Cache._load_overload",
        "caching.Cache.__init__ = lambda self, function: None",
    ],
)
def test_kernels_run_uncached_if_numba_renames_its_internals(package, rename):
    (package / "__init__.py").write_text(f"from numba.core import caching\n{rename}")
    assert run(package) == (6, False)
    assert run(package) == (6, False)


def test_everything_runs_without_compilation():
    code = """
import numpy as np, symme
x = np.random.default_rng(0).beta(2, 3, 200)
print([float(value) for value in (
    symme.solve([1, 0.4, 0.2], (0, 1)).ppf(0.3),
    symme.solve({"x": 2, "log(x)": 0.42}, (0, np.inf)).cdf(1),
    symme.solve({"x*y": 0.3}, {"x": (0, 1), "y": (0, 1)}).entropy(),
    symme.fit(x, 3, (0, 1)).mean(),
    symme.solve_many([[1, 0.4, 0.2]], (0, 1)).median()[0],
    symme.approximate([1, 0.4, 0.2], (0, 1), algorithm=2).pdf(0.3),
)])
"""

    def answers(disabled):
        settings = os.environ | {"NUMBA_DISABLE_JIT": disabled}
        command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
        return ast.literal_eval(subprocess.check_output(command, env=settings, text=True))

    assert answers("1") == pytest.approx(answers("0"), rel=1e-10)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_constants_do_not_compile_a_kernel_again():
    # Made from text, so that nothing is kept on disk.
    scope = {}
    exec("def inner(flag, n): return flag + n", scope)
    exec("def outer(x): return inner(False, 0) + inner(True, 2) + inner(x > 0, x)", scope)
    scope["inner"] = inner = jit.compiled(scope["inner"])
    assert jit.compiled(scope["outer"])(4) == 8
    assert len(inner.signatures) == 1
