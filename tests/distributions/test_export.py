import contextlib
import re
import shutil
import subprocess
from math import inf, nan

import numpy as np
import pytest
import scipy.stats

import symme

SAMPLES = np.random.default_rng(0).beta(2, 5, 4000)
CASES = {
    "plain": lambda: symme.solve([1, 0.4, 0.2], (0, 1)),
    "uniform": lambda: symme.solve([1], (0, 2)),
    "far": lambda: symme.solve([1, 10**8, 10**16 + 1]),
    "nested": lambda: symme.fit(1000 + SAMPLES, order=12, support=(1000, 1001)),
    "singular": lambda: symme.solve({"log(x)": -2, "log(1 - x)": "-0.4"}, (0, 1)),
    "kinked": lambda: symme.solve({"abs(x - 1/3)": 1, "x <= 0 or x > 2": "0.4"}),
    "prior": lambda: symme.solve({"sqrt(x)": 1, "1/(1 + x)": "0.52"}, (0, inf), prior="x*exp(-x)"),
    "circle": lambda: symme.solve({"cos(pi*x)": "0.3", "max(x, 1/2)": "0.55"}, (-1, 1)),
    "scipy": lambda: symme.solve({"x": 2}, prior=scipy.stats.nakagami(2.5)),
    "factorial": lambda: symme.solve({"x": 2}, (0, 30), prior="1/factorial(x)"),
    "die": lambda: symme.solve({"x": 4.5}, points=range(1, 7)),
}
MAIN = """
#include <stdio.h>
int main(void) { double x; while (scanf("%lf", &x) == 1) printf("%.17g\\n", f(x)); return 0; }
"""


@pytest.fixture(scope="module", params=CASES)
def case(request):
    density = CASES[request.param]()
    inside = density.ppf(np.linspace(1e-6, 1 - 1e-6, 41))
    x = np.array([*inside, *density.support(), -1e200, 1e200, -inf, inf, 2.5, nan])
    return density, x.tolist(), density.pdf(x)


def test_python_agrees_with_pdf(case):
    density, x, expected = case
    namespace = {}
    exec(density.to_code(), namespace)
    np.testing.assert_allclose(list(map(namespace["density"], x)), expected, rtol=1e-10)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_c_agrees_with_pdf(case, tmp_path):
    density, x, expected = case
    (tmp_path / "f.c").write_text(density.to_code("c", name="f") + MAIN)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    subprocess.run(["gcc", *flags, "f.c", "-o", "f", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "f"], input=" ".join(map(repr, x)), text=True)
    np.testing.assert_allclose(list(map(float, printed.split())), expected, rtol=1e-10)


@pytest.mark.parametrize("arguments", [("rust",), ("c", "f(); g"), ("c", "exp"), ("python", "def")])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(symme.InputError):
        CASES["plain"]().to_code(*arguments)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_name_compiles_or_is_refused(tmp_path):
    header = subprocess.check_output(
        ["gcc", "-E", "-dD", "-P", "-D_GNU_SOURCE", "-"], input="#include <math.h>", text=True
    )
    density, accepted = CASES["plain"](), []
    for name in {*re.findall(r"\b[A-Za-z]\w*", header), "f", "pdf", "logarithm", "x", "bool"}:
        with contextlib.suppress(symme.InputError):
            accepted.append(density.to_code("c", name))
    assert len(accepted) >= 4
    (tmp_path / "all.c").write_text("\n".join(accepted))
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-Werror", "-c", "all.c"], cwd=tmp_path, check=True)
    with pytest.raises(symme.InputError):
        CASES["kinked"]().to_code("python", "abs")


def test_a_scipy_prior_without_a_formula_is_refused():
    with pytest.raises(symme.InputError, match="as a formula"):
        symme.solve({"x": 1}, prior=scipy.stats.rice(1)).to_code()
