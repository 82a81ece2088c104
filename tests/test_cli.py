"""The command, run as users run it."""

import csv
import json
import math
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

from symme.cli import COMMANDS, example, main
from symme.cli.notices import COMPILING
from symme.cli.output import Output

SYMME = [sys.executable, "-m", "symme"]


def run(line, **settings):
    return subprocess.run([*SYMME, *shlex.split(line)], capture_output=True, text=True, **settings)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture
def call(capsys):
    """Run the command in this process, which is quicker: its code, output and messages."""

    def call(line):
        code = main(shlex.split(line))
        output, messages = capsys.readouterr()
        return code, output, messages.replace(COMPILING + "\n", "")

    return call


@pytest.fixture
def facts(call):
    def facts(line):
        code, output, messages = call(f"{line} --json")
        assert (code, messages) == (0, "")
        return strict(output)

    return facts


@pytest.fixture
def lengths(tmp_path, monkeypatch):
    """The column `length` of data.csv, in the working folder."""
    values = np.random.default_rng(0).beta(2, 3, 200)
    monkeypatch.chdir(tmp_path)
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows([("name", "length"), *(("a, b", value) for value in values)])
    return values


def test_solve_prints_a_summary():
    done = run("solve 1 0.4 0.2 --support 0 1")
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["mean", "0.4"] in lines
    assert ["std", "0.2"] in lines


def test_fit_prints_json_and_is_silent_once_compiled(lengths):
    line = "fit data.csv --column length --order 4 --support 0 1 --json"
    first, second = run(line), run(line)
    assert first.returncode == 0, first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    found = strict(first.stdout)
    assert (found["samples"], found["mass"]) == (200, 1)
    assert [found["mean"], found["std"]] == pytest.approx([lengths.mean(), lengths.std()], 1e-9)
    moments = [np.mean(lengths**power) for power in range(5)]
    assert found["entropy"] == pytest.approx(np.dot(found["multipliers"], moments), 1e-8)


def test_compiling_is_announced_before_the_wait(tmp_path):
    empty_cache = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SYMME, "fit", "--example"], env=empty_cache, **pipes) as process:
        notice, running = process.stderr.readline(), process.poll() is None
        process.kill()
    assert (notice, running) == (COMPILING + "\n", True)


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)])
def test_help_loads_no_numerical_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "symme", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numpy", "numba", "sympy", "scipy", "mpmath"}
    assert "example" in done.stdout


@pytest.mark.parametrize(
    ("line", "code"), [("solve 1 2 --support 0 1", 3), ("fit no --order 2", 2)]
)
def test_a_failure_is_one_line_and_an_exit_code(line, code):
    done = run(line)
    assert (done.returncode, done.stdout) == (code, "")
    assert len(done.stderr.replace(COMPILING + "\n", "").splitlines()) == 1


def test_a_closed_pipe_gives_no_traceback():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SYMME, "fit", "--example"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() in ("", COMPILING + "\n")


@pytest.mark.parametrize("line", [line for c in COMMANDS.values() for line in c.EXAMPLES])
def test_the_examples_in_the_help_work(call, lengths, line):
    code, output, messages = call(line.removeprefix("symme "))
    assert (code, messages) == (0, "")
    assert any(word in output.lower() for word in ("entropy", "lagrangian", "component", "partition"))


def test_the_example_is_called_simulated_and_takes_options(call, facts):
    assert "simulated" in call("fit --example")[1]
    found = facts("fit --example --order 2 --support -1 2")
    assert (found["constraints"], found["support"]) == (["1", "x", "x**2"], [-1, 2])
    assert found["mean"] == pytest.approx(example.simulate().mean(), 1e-9)


@pytest.mark.parametrize(
    ("text", "value"),
    [("-1", -1), ("-1e-3", -1e-3), ("-.5", -0.5), ("-1/2", -0.5), ("-pi", -math.pi)],
)
def test_negative_numbers_in_every_spelling(facts, text, value):
    assert facts(f"solve 1 0 --support {text} 1")["support"] == [value, 1]
    assert facts(f"solve 1 {text} --support -4 1")["mean"] == pytest.approx(value, 1e-8)
    assert facts(f"solve x=0 --points 2 {text} 1")["support"] == [value, 2]


def test_an_infinite_bound_and_a_negative_formula(facts):
    found = facts("solve -x=2 --support -inf 0")
    assert found["support"] == ["-inf", 0]
    assert found["entropy"] == pytest.approx(1 + math.log(2), 1e-9)


def test_typed_values_are_exact(facts):
    # As floats, these moments would have no variance left.
    found = facts("solve 1 1e9 1000000000000000000.01")
    assert found["std"] == pytest.approx(0.1, 1e-6)


def test_a_comparison_states_a_probability(facts):
    found = facts("solve x<=0.5=0.9 --support 0 1")
    assert found["quantiles"]["0.5"] == pytest.approx(0.5 / 1.8, 1e-9)


def test_priors(facts):
    assert facts("solve x=1 --prior exp(-x**2/2)")["multipliers"][1] == pytest.approx(-1, 1e-9)
    found = facts("solve x=0.5 --points 0 1 --prior 1 3")
    assert found["multipliers"][1] == pytest.approx(math.log(3), 1e-9)


def test_a_density_without_a_mean_is_still_reported(facts):
    found = facts("solve log(x)=2 --support 1 inf")
    assert (found["mean"], found["multipliers"][1]) == ("inf", pytest.approx(1.5, 1e-9))


def test_json_has_no_bare_nan_or_infinity():
    text = Output("", {"a": [math.nan, -math.inf], "b": {"c": math.inf}}).json()
    assert strict(text) == {"a": [None, "-inf"], "b": {"c": "inf"}}


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("", 2, "required"),
        ("solve 1 0.5 --support 0", 2, "--support"),
        ("solve 1 0.5 --suport 0 1", 2, "--suport"),
        ("solve 1 0.5 --support 1 0", 2, "reversed"),
        ("solve 0.4 0.2 --support 0 1", 2, "start with 1"),
        ("solve 1 nan --support 0 1", 2, "NaN"),
        ("solve 1 x=0.5", 2, "FORMULA=VALUE"),
        ("solve x<=0.5", 2, "FORMULA=VALUE"),
        ("solve x=0.2 x=0.3 --support 0 1", 2, "twice"),
        ("solve y=1", 2, "'y'"),
        ("solve 1 0.5 0.1 --support 0 1", 3, "0.25"),
        ("solve 1 0 1 1", 3, "bounded"),
        ("fit", 2, "--example"),
        ("fit data.csv --example", 2, "not allowed"),
        ("fit --example --column length", 2, "--column"),
        ("fit data.csv --column length", 2, "--order"),
        ("fit data.csv --order 2", 2, "--column"),
        ("fit data.csv --column width --order 2", 2, "'name', 'length'"),
        ("fit data.csv --column name --order 2", 2, "Line 2"),
        ("fit data.csv --column length --order 2 --support 0 0.1", 2, "outside"),
        ("fit data.csv --column length --order -1 --support 0 1", 2, "-1"),
        ("fit . --order 2", 2, "Cannot read"),
    ],
)
def test_a_refusal_names_its_cause(call, lengths, line, code, cause):
    found, output, messages = call(line)
    assert (found, output) == (code, "")
    assert cause in messages


@pytest.mark.parametrize(
    ("content", "option", "cause"),
    [
        (b"", "", "empty"),
        (b"a\n", "", "no values"),
        (b"0.5\n0.25\n0.75\n", "", "header"),
        (b"a\n1,25\n2,5\n", "", "decimals"),
        (b"a\n0.5\nnan\n", "", "Line 3"),
        (b"a,b\n0.5,1\n,2\n", "--column a", "Line 3"),
        (b"a,a\n1,2\n", "--column a", "2 columns named"),
        (b'a\n"0.5\n0.6\n', "", "not valid CSV"),
        ("a\n0.5\n".encode("utf-16"), "", "UTF-8"),
    ],
)
def test_a_file_is_never_misread(call, tmp_path, monkeypatch, content, option, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_bytes(content)
    code, _, messages = call(f"fit data.csv {option} --order 1 --support 0 9")
    assert code == 2
    assert cause in messages


def test_a_file_saved_on_windows(facts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_bytes(b"\xef\xbb\xbfa\r\n0.25\r\n0.5\r\n\r\n")
    found = facts("fit data.csv --column a --order 1 --support 0 1")
    assert (found["samples"], found["mean"]) == (2, pytest.approx(0.375, 1e-9))
