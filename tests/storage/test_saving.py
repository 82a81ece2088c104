"""Saved files: exact when sound, refused when not, and open to every later release."""

import base64
import functools
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import symme
from symme import InputError
from symme.loading import HOMES
from symme.results import RESULT, Result, Savable
from symme.storage.document import checksum
from symme.storage.fields import FlawError
from symme.storage.formulas import EXPRESSION, OPERATIONS
from symme.storage.stored import _CLASSES
from tests.saved_cases import CASES, MOMENTS, SAVED, observe, x

KEPT = sorted(SAVED.glob("*/*.json"))
PRESENT = {path.stem: path for path in KEPT}
"""The newest file of each case. A version that only adds kinds and fields needs no new copies."""
MANUAL = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saving") / "result.json"


@functools.cache
def text_of(case):
    return PRESENT[case].read_text()


def sealed(path, content):
    """A file whose checksum is right, so that only the checks of its fields can refuse it."""
    document = {"format": "symme", "version": 1, "checksum": checksum(content), "result": content}
    path.write_text(json.dumps(document))
    return path


def slots(value):
    """Every (container, key) in a tree, with long lists thinned."""
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(0, len(value), 1 + len(value) // 5)
        for key in keys:
            yield value, key
            yield from slots(value[key])


def assert_still(now, then):
    """A later release may show more, word things otherwise, and round differently."""
    if isinstance(then, dict):
        for key in then.keys() - {"message", "text", "reasons"}:
            assert_still(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_still(*pair)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-8, abs=1e-11, nan_ok=True)
    elif isinstance(then, str) and re.fullmatch(r"-?\d\.\d{20,}(e.*)?", then):
        assert abs(sympy.Rational(now) - sympy.Rational(then)) <= abs(sympy.Rational(then)) / 10**18
    else:
        assert now == then


@pytest.mark.parametrize("case", CASES)
def test_a_result_comes_back_to_the_bit(case, path):
    original = CASES[case]()
    original.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = symme.load(path)
    assert type(loaded) is type(original)
    assert repr(loaded) == repr(original) or type(loaded).__repr__ is object.__repr__
    seen = observe(original)
    assert seen and json.dumps(observe(loaded)) == json.dumps(seen)


@pytest.mark.parametrize("kept", KEPT, ids=lambda kept: f"{kept.parent.name}-{kept.stem}")
def test_every_kept_file_opens_whole(kept):
    loaded = symme.load(kept)
    if kept in PRESENT.values():
        assert RESULT.write(loaded) == json.loads(kept.read_text())["result"]
    assert_still(observe(loaded), json.loads(kept.with_suffix(".seen").read_text()))


def test_every_kind_has_a_kept_file_and_every_field_is_documented():
    assert set(CASES) <= set(PRESENT)
    contents = [json.loads(text_of(case))["result"] for case in PRESENT]
    for home in HOMES.values():
        importlib.import_module(f"symme.{home}")
    homes = {
        kind: owner.__module__.removeprefix("symme.")
        for kind, owner in _CLASSES.items()
        if owner.__module__.startswith("symme.")
    }
    assert {kind: home for kind, home in homes.items() if not home.startswith("problem.")} == HOMES
    assert {content["kind"] for content in contents} == {
        kind for kind in HOMES if issubclass(_CLASSES[kind], Savable)
    }
    fields = [(owner, key) for c in contents for owner, key in slots(c) if isinstance(key, str)]
    names = {key for _, key in fields} | {owner[key] for owner, key in fields if key == "kind"}
    assert {name for name in names | set(OPERATIONS) if f"`{name}`" not in MANUAL} == set()


def test_every_class_of_result_has_a_kind():
    for name in symme.__all__:
        getattr(symme, name)
    classes = [Result]
    for each in classes:
        classes += [child for child in each.__subclasses__() if child.__module__[:6] == "symme."]
    assert {each._kind for each in classes if not each.__subclasses__()} <= set(HOMES)


def test_loading_needs_neither_the_solver_nor_sympy():
    script = (
        "import sys, symme; print(symme.load(sys.argv[1]).ppf(0.5));"
        " assert not {'sympy', 'symme.solvers.route'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, PRESENT["density-series"]]
    median = float(subprocess.run(command, capture_output=True, check=True).stdout)
    assert median == pytest.approx(symme.solve(MOMENTS, (0, 1)).median(), rel=1e-12)


def as_javascript(text):
    whole = lambda number: int(float(number)) if float(number) % 1 == 0 else float(number)  # noqa: E731
    return json.dumps(json.loads(text, parse_float=whole)).encode()


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
        as_javascript,
    ],
)
@pytest.mark.parametrize("case", ["density-singular", "mixture-full", "verification"])
def test_a_file_survives_editors_and_formatters(case, rewrite, path):
    path.write_bytes(rewrite(text_of(case)))
    assert RESULT.write(symme.load(path)) == json.loads(text_of(case))["result"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[" * 100_000, "not a saved result"),
        (lambda text: '{"mean": 0.4}', "JSON, but not a saved result"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*Upgrade"),
        (lambda text: text.replace('"version": 1', '"version": true'), "no valid version"),
        (lambda text: text.replace("0.4,", "0.41,"), "edited.*checksum"),
        (lambda text: text.replace("0.4,", "NaN,"), "edited.*checksum"),
        (lambda text: text.replace("0.4,", "9" * 10_000 + ","), "edited.*checksum"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(change, message, path):
    path.write_text(change(text_of("density-series")))
    with pytest.raises(InputError, match=message):
        symme.load(path)


def test_a_bad_path_is_refused(tmp_path):
    for bad in (tmp_path / "none" / "d.json", tmp_path, 3, "a\0b"):
        for call in (symme.load, symme.solve(MOMENTS, (0, 1)).save):
            with pytest.raises(InputError):
                call(bad)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(list(PRESENT)), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3))
def test_damaged_bytes_never_give_another_result(path, case, share, length, noise):
    sound = text_of(case).encode()
    start = int(share * len(sound))
    path.write_bytes(sound[:start] + noise + sound[start + length :])
    try:
        loaded = symme.load(path)
    except InputError:
        return
    assert RESULT.write(loaded) == json.loads(sound)["result"]


STRANGE = [
    None,
    True,
    -1,
    0,
    1,
    3,
    0.5,
    1e6,
    1e300,
    -1e300,
    1e-300,
    "nan",
    "inf",
    "1/0",
    "x",
    {},
    [],
]
STRANGE += [[[]], [1], ["symbol", "y"], ["**", 9, ["**", 9, 9]], {"shape": [9], "bytes": "AAAA"}]


def mutate(owner, key, change):
    if change == "remove":
        del owner[key]
    elif change == "repeat":
        owner[key] = owner[key] * 2 if isinstance(owner[key], list | str | float) else [owner[key]]
    else:
        owner[key] = change


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(list(PRESENT)), st.data())
def test_a_malformed_record_is_refused_or_is_a_sound_record(path, case, data):
    content = json.loads(text_of(case))["result"]
    places = list(slots(content))
    owner, key = places[data.draw(st.integers(0, len(places) - 1))]
    mutate(owner, key, data.draw(st.sampled_from(["remove", "repeat"]) | st.sampled_from(STRANGE)))
    try:
        loaded = symme.load(sealed(path, content))
    except InputError as error:
        assert "damaged or edited" in str(error)
        return
    assert checksum(RESULT.write(RESULT.read(RESULT.write(loaded)))) == checksum(
        RESULT.write(loaded)
    )


@pytest.mark.parametrize(
    ("case", "place", "change"),
    [
        ("density-singular", "solution.panels.anchor.-1", 99),
        ("density-singular", "solution.panels.stop.0", "remove"),
        ("density-singular", "solution.panels", "remove"),
        ("density-singular", "problem.formulas.0", ["symbol", "exit"]),
        ("density-faint-peak", "solution.coefficients.0", "remove"),
        ("density-faint-peak", "solution.corrections.0", "remove"),
        ("density-faint-peak", "solution.basis.nodes.0", "remove"),
        ("density-series", "solution.coefficients.1", 1e30),
        ("density-series", "solution.upper", 2),
        ("density-points", "problem.prior.weights.0", "remove"),
        ("density-scipy", "problem.prior.family", "test"),
        ("reference", "working", 1e9),
        ("mixture-full", "spreads", [[1.0], [1.0]]),
        ("batch", "series.0", "remove"),
        ("batch", "failures.0.rows.0", 6),
        ("tracker-window", "positions.0", "remove"),
        ("sketch", "sums", []),
    ],
)
def test_what_compiled_code_would_trust_is_checked(case, place, change, path):
    content = owner = json.loads(text_of(case))["result"]
    *steps, key = (step if step[0].isalpha() else int(step) for step in place.split("."))
    for step in steps:
        owner = owner[step]
    mutate(owner, key, change)
    with pytest.raises(InputError, match="damaged or edited"):
        symme.load(sealed(path, content))


@pytest.mark.parametrize(
    "tree",
    [
        ["**", 9, ["**", 9, 9]],
        ["**", ["*", 2, ["symbol", "x"]], 1e9],
        ["gamma", 1e9],
        ["exp", ["exp", ["exp", 9]]],
        ["exp", ["*", 1e9, ["log", ["*", 9, ["symbol", "x"]]]]],
        ["legendre", 1e5, ["symbol", "x"]],
        ["symbol", "print(1)"],
        ["+", "print(1)", 1],
        ["sympify", "1"],
        ["sin", 1, 2],
    ],
)
def test_a_formula_holds_no_code_and_no_endless_number(tree):
    with pytest.raises(FlawError):
        EXPRESSION.read(tree)


def test_every_listed_operation_comes_back():
    y, z = sympy.symbols("y z", real=True)
    below, above = y < 1, z > 2
    logic = {
        "and": (below, above),
        "or": (below, above),
        "xor": (below, above),
        "not": (below & above,),
    }
    logic["ite"] = below, above, z < y
    for name, operation in OPERATIONS.items():
        if name in ("case", "piecewise", "indicator"):
            continue
        count = min(operation.nargs) if issubclass(operation, sympy.Function) else 2
        made = operation(*logic.get(name, (y, z, y + 1, z + 1)[:count]))
        if not isinstance(made, sympy.Expr):
            made = sympy.Piecewise((y, made), (0, True))
        assert EXPRESSION.read(json.loads(json.dumps(EXPRESSION.write(made)))) == made


class Tent(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


class Labelled(type(symme.solve(MOMENTS, (0, 1)))):
    label = "kept nowhere"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: symme.solve([1, 0.5], (0, 1), prior=Tent(a=0, b=1, name="norm")()), "a Tent"),
        (lambda: symme.derive([sympy.jn(1, x)], (1, 3)), "formula has jn"),
        (lambda: Labelled(symme.solve(MOMENTS, (0, 1)).solution), "a Labelled"),
        (lambda: MOMENTS, "a list"),
    ],
)
def test_what_cannot_be_saved_leaves_the_file_as_it_was(make, message, tmp_path):
    (target := tmp_path / "d.json").write_text("before")
    with pytest.raises(InputError, match=message):
        Savable.save(make(), target)
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "before"


def test_a_large_batch_takes_little_more_than_its_bytes(path):
    means = np.linspace(0.3, 0.7, 20_000)
    rows = np.column_stack([np.ones(len(means)), means, means**2 + 0.03]).astype(np.float32)
    rows[:5000] = 1, 0.5, 0.2501
    batch = symme.solve_many(rows, (0, 1))
    batch.save(path)
    loaded = symme.load(path)
    assert path.stat().st_size < 1.5 * 8 * (rows.size + batch.series.size)
    assert loaded.rows.dtype == np.float32
    assert np.array_equal(loaded.pdf(0.5), batch.pdf(0.5), equal_nan=True)
    packed = json.loads(path.read_text())["result"]["moments"]
    values = np.frombuffer(base64.b64decode(packed["bytes"]), "<f8").reshape(packed["shape"])
    assert np.array_equal(values, rows)
