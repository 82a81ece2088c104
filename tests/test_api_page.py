"""docs/api.md has mkdocstrings render every public name."""

import importlib
import re
from pathlib import Path

import pytest

import symme

ROOT = Path(__file__).parent.parent
LISTED = re.findall(r"^::: (.*)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "needs"),
    [("symme", "numpy"), ("symme.testing", "hypothesis"), ("symme.interop.sklearn", "sklearn")],
)
def test_every_public_name_is_listed(name, needs):
    pytest.importorskip(needs)
    module = importlib.import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == name]
    public = {f"{name}.{key}" for key in getattr(module, "__all__", own) if not key.startswith("_")}
    assert public and public - set(LISTED) == set()


def test_every_member_of_a_density_is_rendered():
    """mkdocstrings reads the source, so it misses members that are made at run time."""
    package = pytest.importorskip("griffe").load("symme", search_paths=[ROOT])
    hidden = "|".join(re.findall(r'- "!(.*)"', (ROOT / "mkdocs.yml").read_text("utf-8")))
    for density in symme.solve([1, 0, 1]), symme.solve({"x": 0.3}, points=[0, 1]):
        found = package[type(density).__name__].all_members
        rendered = {key for key in found if not re.search(hidden, key)}
        members = {key for key in dir(density) if not key.startswith("_")}
        # Two are the solver's own records, and the last is read by SciPy's make_distribution.
        assert members - rendered <= {"problem", "solution", "parameters"}
