"""Errors have one home, and carry their advice as data."""

import ast
import re
from pathlib import Path

import pytest

import symme
from symme import InputError, Moments


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: symme.solve({"x": "0.25+-0.01"}, (0, 1)), "errors="),
        (lambda: symme.solve({"mean": 0, "variance": 1}), "from_standardized"),
        (lambda: symme.solve([850, 740, 900]), "use fit"),
        (lambda: symme.derive({"x": (0.2, 0.3)}, (0, 1)), "plain values"),
        (lambda: symme.derive([1, (0.2, 0.3)], (0, 1)), "plain values"),
        (lambda: Moments([1, 0, 1]), "from_raw"),
        (lambda: symme.reference([1, 0, 1], digits=5).interval(95), "such as 0.95"),
    ],
)
def test_a_mistake_gets_advice(mistake, advice):
    with pytest.raises(InputError, match=advice):
        mistake()


def test_every_error_has_one_home():
    errors = [getattr(symme, name) for name in symme.__all__ if name.endswith("Error")]
    assert {error.__module__ for error in errors} == {"symme.errors"}


KEYWORD = re.compile(r"\b(points|prior|support|order|weights|digits|components|algorithm)=")


def plain_keywords(node):
    """The lines of the strings that name a keyword, outside docstrings, reprs and `Wording`s."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.FunctionDef(name="__repr__"):
            return []
        case ast.Call(func=ast.Name(id="Wording")):
            return []
        case ast.Constant(value=str(text)) if KEYWORD.search(text):
            return [node.lineno]
    return [line for child in ast.iter_child_nodes(node) for line in plain_keywords(child)]


def test_the_scan_tells_plain_text_from_parts():
    source = """
raise InputError(f"{x} is discrete, so give points=.")
raise InputError("Give ", Option("points"), Wording("order=4", "--order 4"))
ADVICE = "Leave out algorithm=."
"""
    assert plain_keywords(ast.parse(source)) == [2, 4]


def test_no_message_names_a_keyword_as_plain_text():
    package = Path(symme.__file__).parent
    found = [
        f"{path.relative_to(package)}:{line}"
        for path in sorted(package.rglob("*.py"))
        for line in plain_keywords(ast.parse(path.read_text(encoding="utf-8")))
    ]
    assert found == []
