"""The command speaks in its own terms, and never in Python's."""

import argparse
import json
import re
import shlex

import numpy as np
import pytest

import symme
from symme import InputError, Moments
from symme.cli import main
from symme.cli.notices import with_flags
from symme.errors import Option, Wording
from symme.feasibility.messages import PASS_EXACT


@pytest.fixture
def call(capsys):
    def call(line):
        code = main(shlex.split(line))
        return code, "".join(capsys.readouterr())

    return call


def test_the_command_takes_statistics_by_name(call):
    code, text = call("solve mean=10 std=2 skewness=1 excess_kurtosis=2 --json")
    expected = symme.solve(Moments.from_standardized(10, 2, 1, pearson_kurtosis=5))
    assert code == 0 and json.loads(text)["multipliers"] == pytest.approx(expected.multipliers)
    assert call("verify mean=10 std=2")[0] == call("derive mean=10 std=2")[0] == 0


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("solve mean=0 std=1 skewness=0 excess_kurtosis=2", '--prior "(1 + x**2/2)**(-5/2)"'),
        ("solve mean=0 std=1 skewness=0 kurtosis=2", "two conventions"),
        ("solve mean=0 variance=1", "both mean= and std="),
        ("solve mean=0 std=1 x**3=0", "with them only"),
        ("solve x=0 skew=1", "give only mean=, std="),
        ("solve 0 1 0.5", '"1=MASS"'),
        ("derive x=0.2..0.3", "takes plain values"),
        ("derive x=0.25+-0.01", "takes plain values"),
    ],
)
def test_the_command_advises_in_its_own_terms(call, line, advice):
    code, text = call(line)
    assert code in (2, 3) and advice in text


def test_advice_on_exact_values_names_no_python_on_the_command_line():
    assert "Moments" not in with_flags(InputError(PASS_EXACT), argparse.Namespace())


def test_the_help_of_derive_has_bare_formulas(capsys):
    with pytest.raises(SystemExit):
        main(["derive", "--help"])
    assert "bare formulas" in " ".join(capsys.readouterr().out.split())


def test_clusters_do_not_depend_on_the_units_of_a_column(call, tmp_path):
    random = np.random.default_rng(0)
    narrow = np.r_[random.normal(0, 0.1, 100), random.normal(1, 0.1, 100)]
    np.savetxt(tmp_path / "rows.csv", np.c_[narrow, random.normal(0, 50, 200)], delimiter=",")
    means = json.loads(call(f"cluster {tmp_path}/rows.csv --components 2 --json")[1])["means"]
    assert sorted(mean[0] for mean in means) == pytest.approx([0, 1], abs=0.05)


def test_a_residual_stands_beside_its_mean(call):
    assert re.search(r"x\*\*2 +\S+ +2e\+12 ", call("solve 1 1e6 2e12")[1])


@pytest.mark.parametrize(
    ("options", "part", "spelled"),
    [
        ({"support": None}, Option("support", ("0", "1")), "--support 0 1"),
        ({"ranges": [["x", "0", "1"]]}, Option("support", ("0", "1")), "--range NAME 0 1"),
        ({"columns": ["a", "b"]}, Option("support"), "--range NAME A B"),
        ({"seed": 0}, Option("random_state"), "--seed"),
        ({"seed": 0}, Option("start"), "start="),
        ({}, Wording("use fit", "use symme fit"), "use symme fit"),
        ({"order": None}, "a column named order=", "a column named order="),
    ],
)
def test_advice_names_the_flag_that_the_command_has(options, part, spelled):
    nested = InputError(InputError(part))
    assert with_flags(nested, argparse.Namespace(**options)) == spelled


def test_a_failed_group_advises_with_flags(call, tmp_path):
    (tmp_path / "rows.csv").write_text("x,g\n1,a\n2,a\n4,a\n")
    code, text = call(f"fit {tmp_path}/rows.csv --column x --by g --order 1 --points 1 1 2 4")
    assert code == 2 and "No group could be fitted" in text and "--prior" in text
