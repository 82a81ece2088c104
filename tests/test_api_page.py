"""docs/api.md leaves out no public name."""

import importlib
import re
from pathlib import Path

import pytest

import symme

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
LISTED = set(re.findall(r"`(\w+)[`(]", PAGE))


@pytest.mark.parametrize(
    ("name", "needs"),
    [("symme", "numpy"), ("symme.testing", "hypothesis"), ("symme.interop.sklearn", "sklearn")],
)
def test_every_public_name_is_listed(name, needs):
    pytest.importorskip(needs)
    module = importlib.import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == name]
    public = {key for key in getattr(module, "__all__", own) if not key.startswith("_")}
    assert public and public - LISTED == set()


def test_every_member_of_a_density_is_listed():
    densities = symme.solve([1, 0, 1]), symme.solve({"x": 0.3}, points=[0, 1])
    members = {key for density in densities for key in dir(density) if not key.startswith("_")}
    # The first is the solver's own record, and the second is read by SciPy's make_distribution.
    assert members - LISTED == {"problem", "solution", "parameters"}
