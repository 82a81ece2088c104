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
from scipy import special, stats

import symme
from symme._core.progress import COMPILING
from symme.cli import COMMANDS, main
from symme.cli.fit import example_samples
from symme.cli.output import Output, escape_cell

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
        return code, *capsys.readouterr()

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


@pytest.fixture
def people(lengths):
    """Three tables of people, beside data.csv."""
    random = np.random.default_rng(0)
    for name in ("survey", "controls", "treated"):
        columns = {
            "age": random.integers(18, 70, 200),
            "region": random.choice(["north", "south"], 200),
            "income": random.gamma(4, 12_000, 200).round(),
            "design": random.uniform(1, 2, 200),
        }
        with open(f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def test_solve_prints_a_summary():
    done = run("solve 1 0.4 0.2 --support 0 1")
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["mean", "0.4"] in lines
    assert ["std", "0.2"] in lines


def test_fit_prints_the_same_json_from_a_file_and_a_pipe(lengths):
    line = "fit data.csv --column length --order 4 --support 0 1 --json"
    with open("data.csv") as file:
        first, second = run(line), run(line.replace("data.csv", "-"), input=file.read())
    assert first.returncode == 0, first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    found = strict(first.stdout)
    assert (found["samples"], found["mass"]) == (200, 1)
    assert [found["mean"], found["std"]] == pytest.approx([lengths.mean(), lengths.std()], 1e-9)
    moments = [np.mean(lengths**power) for power in range(5)]
    assert found["entropy"] == pytest.approx(np.dot(found["multipliers"], moments), 1e-8)


def test_compiling_is_announced_on_a_terminal_before_the_wait(tmp_path):
    screen, terminal = pytest.importorskip("pty").openpty()
    empty_cache = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": terminal}
    with subprocess.Popen([*SYMME, "fit", "--example"], env=empty_cache, **pipes) as process:
        os.close(terminal)
        with open(screen) as shown:
            notice, running = shown.readline(), process.poll() is None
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
    assert len(done.stderr.splitlines()) == 1


def test_a_closed_pipe_gives_no_traceback():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SYMME, "fit", "--example"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize("line", [line for c in COMMANDS.values() for line in c.EXAMPLES])
def test_the_examples_in_the_help_work(call, lengths, people, line):
    code, output, messages = call(line.removeprefix("symme "))
    assert (code, messages) == (0, "")
    assert any(
        word in output.lower()
        for word in ("entropy", "lagrangian", "component", "partition", "effective")
    )


def test_the_example_is_called_simulated_and_takes_options(call, facts):
    assert "simulated" in call("fit --example")[1]
    found = facts("fit --example --order 2 --support -1 2")
    assert (found["constraints"], found["support"]) == (["1", "x", "x**2"], [-1, 2])
    assert found["mean"] == pytest.approx(example_samples().mean(), 1e-9)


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
        ("fit data.csv --column length --algorithm 2", 2, "--order"),
        ("fit data.csv --column length --order 2 --algorithm 2", 2, "such as --support 0 1."),
        ("fit data.csv --column length --constraints log(x-1)", 2, "not a finite number"),
        ("fit data.csv --column length --constraints x --support 0 0.5", 2, "outside"),
        ("fit data.csv --column length --order 1 --points 0 1", 2, "not one of the --points"),
        ("solve x=1 --points 0 2 2", 2, "with --prior."),
        ("solve x=0..1+-2 --support 0 1", 2, "an interval such as"),
        ("solve x=0...5 --support 0 1", 2, "an interval such as"),
        ("solve 1 0 1 --quantiles 95", 2, "from 0 to 1"),
        ("solve 1 0 1 --draws 0", 2, "from 1 to"),
        ("solve 1 0 1 --plot figure.doc", 2, ".png"),
        ("solve 1 0 1 --output no/out.txt", 2, "folder"),
        ("solve 1 0 1 --output a.png --plot ./a.png", 2, "Two outputs"),
        ("verify saved.json --support 0 1", 2, "Leave out --support"),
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


def test_a_file_saved_on_windows(facts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_bytes(b"\xef\xbb\xbfa\r\n0.25\r\n0.5\r\n\r\n")
    found = facts("fit data.csv --column a --order 1 --support 0 1")
    assert (found["samples"], found["mean"]) == (2, pytest.approx(0.375, 1e-9))


def sheet(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("derive x --support 0 inf", "closed_form"),
        ("verify 1 0.4 --support 0 1", "digits"),
        ("cluster data.csv --components 2", "means"),
    ],
)
def test_the_other_commands_as_processes(lengths, line, key):
    done = run(f"{line} --json")
    assert (done.returncode, done.stderr) == (0, "")
    assert strict(done.stdout)[key]


def test_quantiles_and_tables(call, facts):
    line = "solve x=2 --support 0 inf"
    found = facts(f"{line} --quantiles 1/2 0.999 --at 3")
    truth = stats.expon(scale=2)
    assert found["quantiles"] == pytest.approx({"0.5": truth.median(), "0.999": truth.ppf(0.999)})
    assert found["at"]["cdf"] == pytest.approx([truth.cdf(3)])
    rows = sheet(call(f"{line} --table 7")[1])
    x, pdf, cdf = (np.array([float(row[key]) for row in rows]) for key in ("x", "pdf", "cdf"))
    assert x == pytest.approx(np.linspace(0, truth.isf(1e-4), 7))
    assert [*pdf, *cdf] == pytest.approx([*truth.pdf(x), *truth.cdf(x)])
    die = facts("solve x=2 --points 1 2 3 --table")["table"]
    assert (die["x"], die["pmf"]) == ([1, 2, 3], pytest.approx([1 / 3] * 3))


def test_digits_reach_quantiles_and_tables(facts):
    found = facts("solve x=1 --support 0 inf --digits 25 --quantiles 0.5 --at 1")
    assert found["quantiles"]["0.5"] == "0.6931471805599453094172321"
    assert found["at"]["pdf"] == ["0.3678794411714423215955238"]


def test_draws_follow_the_seed(call):
    first, again, other = (call(f"solve 1 3 13 --draws 500 --seed {s}")[1] for s in (0, 0, 1))
    assert first == again != other
    assert (
        stats.kstest([float(row["x"]) for row in sheet(first)], stats.norm(3, 2).cdf).pvalue > 0.01
    )


def test_uncertain_values(facts):
    assert facts("solve x=0.2..0.3 --support 0 1")["mean"] == pytest.approx(0.3)
    assert facts("solve 1 0.6..inf --support 0 1")["mean"] == pytest.approx(0.6)
    expected = symme.solve({"x": 0.25}, (0, 1), errors={"x": 0.1}).mean()
    for stated in ("x=0.25+-0.1", "1 0.25±0.1"):
        found = facts(f"solve {stated} --support 0 1")
        assert [found["mean"], found["moved"]["x"]] == pytest.approx([expected, expected - 0.25])


def test_formulas_give_the_gamma_of_greatest_likelihood(facts, lengths):
    found = facts("fit data.csv --column length --constraints x log(x) --support 0 inf")
    rate, shape = found["multipliers"][1], 1 - found["multipliers"][2]
    assert shape / rate == pytest.approx(lengths.mean())
    assert special.digamma(shape) - math.log(rate) == pytest.approx(np.log(lengths).mean())


@pytest.mark.parametrize(
    "model",
    [
        "--order 1 --support 0 9",
        "--constraints x --support 0 inf",
        "--order 1 --support 0 9 --algorithm 1",
        "--order 1 --points 1 2 4",
        "--order 2 --digits 20",
    ],
)
def test_weights(facts, tmp_path, model):
    (tmp_path / "w.csv").write_text("x,w\n1,1\n2,3\n,7\n4,4\n")
    found = facts(f"fit {tmp_path / 'w.csv'} --weights W {model}")
    assert (float(found["mean"]), found["skipped"]) == (pytest.approx(23 / 8), 1)


def test_a_bad_group_leaves_the_others(call, lengths):
    with open("groups.csv", "w") as file:
        file.write("g,x\n=1+1,1\nflat,5\n=1+1,3\nflat,5\nNA,0\n NA ,8\n,2\n")
    code, output, messages = call("fit groups.csv --by g --order 2 --json")
    first, flat, last = strict(output)["groups"]
    assert (code, first["mean"], last["mean"]) == (4, pytest.approx(2), pytest.approx(4))
    assert "constant" in flat["failure"]
    assert "'flat'" in messages
    _, output, messages = call("fit groups.csv --by g --order 2 --draws 2")
    assert [row["group"] for row in sheet(output)] == ["'=1+1", "'=1+1", "NA", "NA"]
    assert "Skipped 1 row" in messages
    assert call("fit groups.csv --by g --order 2 --support 20 30")[:2] == (2, "")


def test_text_in_csv_is_never_a_formula():
    texts = ["=A1", "+A1", "-A1", "@A1", " =A1", "-1+A1"]
    assert list(map(escape_cell, texts)) == [f"'{text}" for text in texts]
    assert [escape_cell("a;=A1"), escape_cell("-1.5"), escape_cell("a-b")] == [
        "a;'=A1",
        "-1.5",
        "a-b",
    ]


def test_labels_line_up_with_the_rows(call, lengths):
    with open("gaps.csv", "w") as file:
        file.write("name,x\na,1\nb,\nc,1.5\nd,2\ne,50\nf,51\ng,50.5\n")
    assert call("cluster gaps.csv --components 2 --labels out.csv")[0] == 0
    with open("out.csv") as file:
        assert [row["component"] for row in sheet(file.read())] == ["0", "", *"00111"]


@pytest.mark.parametrize("flag", ["--output", "--save", "--plot"])
def test_no_output_replaces_the_input(call, lengths, flag):
    os.symlink("data.csv", "link.png")
    code, _, messages = call(f"fit data.csv --column length --order 2 {flag} link.png")
    assert (code, "overwrite" in messages) == (2, True)


def test_no_output_replaces_a_redirected_input(lengths):
    with open("data.csv") as file:
        done = run("fit - --column length --order 2 --output data.csv", stdin=file)
    assert (done.returncode, "overwrite" in done.stderr) == (2, True)


def test_a_failed_run_leaves_its_files_whole(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--support 0 1 --output out.txt --plot out.png"
    assert call(f"solve 1 0.4 {flags}") == (0, "", "")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert (before["out.png"][1:4], b"entropy" in before["out.txt"]) == (b"PNG", True)
    assert call(f"solve 1 2 {flags}")[0] == 3
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_sample_chooses_a_model_and_has_bands(facts, lengths):
    found = facts("fit data.csv --column length --criterion aic --band 0.9 --at 0.5")
    fitted = symme.fit(lengths, criterion="aic")
    assert found["choice"] == str(fitted.choice)
    assert found["quantile_limits"]["0.5"] == pytest.approx(list(fitted.band("ppf", 0.5, 0.9)))
    assert found["at"]["cdf_lower"] < found["at"]["cdf"] < found["at"]["cdf_upper"]


def test_saved_fits_load_and_verify(facts, lengths):
    found = facts("fit data.csv --column length --by name --order 3 --support 0 1 --save m.json")
    (group,) = found["groups"]
    assert symme.load(group["saved"]).multipliers.tolist() == group["multipliers"]
    assert facts("verify m-1.json")["digits"] >= 10


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("flags", [[], ["--output", "/dev/full"]])
def test_a_full_disk_gets_a_message(flags):
    with open("/dev/full", "w") as full:
        line = [*SYMME, "solve", "1", "0", "1", *flags]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("symme: Cannot write") and done.stderr.count("\n") == 1


def test_two_outputs_may_share_a_device(call):
    assert call(f"solve 1 0 1 --output {os.devnull} --save {os.devnull}") == (0, "", "")
