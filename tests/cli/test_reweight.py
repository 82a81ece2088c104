"""`symme reweight`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import symme
from symme.cli import main

ROWS = pd.DataFrame(
    {
        "age": [20, 30, 40, 50, 60, 35],
        "home town": ["north", "south", "north", "south", "it's=west", "north"],
        "design": [1, 2, 1.5, 1, 1, 3],
    }
)
MEANS = ["age=41.5", "`home town` == 'north'=0.3"]
WEIGHTS = symme.reweight(ROWS, {"age": 41.5, "`home town` == 'north'": 0.3}, "design").weights


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_the_rows_gain_a_column(kind, capsys):
    getattr(ROWS, "to_" + kind.replace("xlsx", "excel"))(f"rows.{kind}", index=False)
    output = "out.parquet" if kind == "parquet" else "out.csv"
    arguments = ["--prior", "design", "--output", output, "--plot", "a.png", "--save", "a.json"]
    assert main(["reweight", f"rows.{kind}", *MEANS, *arguments]) == 0
    written = pd.read_parquet(output) if kind == "parquet" else pd.read_csv(output)
    assert written.pop("weight").to_numpy() == approx(WEIGHTS) and written.equals(ROWS)
    assert "effective size" in capsys.readouterr().out
    assert symme.load("a.json").weights_for(ROWS) == approx(WEIGHTS)
    assert Path("a.png").stat().st_size


def test_the_spelling_of_the_file_is_kept_and_its_text_is_escaped():
    Path("de.csv").write_text("Title\n\nv;note\n-1,5;=1+1\n\n2,5;b\n")
    assert main(["reweight", "de.csv", "v=1.5", "--output", "out.csv", "--name", "w"]) == 0
    written = pd.read_csv("out.csv", sep=";", decimal=",")
    assert written.to_dict("list") == {
        "v": [-1.5, 2.5],
        "note": ["'=1+1", "b"],
        "w": approx([0.25, 0.75]),
    }


@pytest.mark.parametrize("formulas", [[], ["home town", "age"]])
def test_like_takes_the_means_and_shares_of_another_table(formulas, capsys):
    other = pd.DataFrame(
        {"home town": ["north", "north", "it's=west", "north"], "age": [25, 38, 60, 30]}
    )
    other.to_csv("other.csv", index=False)
    assert (
        main(
            [
                "reweight",
                "rows.csv",
                *formulas,
                "--like",
                "other.csv",
                "--json",
                "--output",
                "o.csv",
            ]
        )
        == 0
    )
    weights = pd.read_csv("o.csv").weight
    assert weights @ ROWS.age == approx(other.age.mean())
    assert weights.groupby(ROWS["home town"]).sum().to_numpy() == approx([0.25, 0.75, 0], abs=1e-14)
    assert json.loads(capsys.readouterr().out)["effective_size"] == approx(1 / (weights @ weights))


def test_an_array_an_interval_and_an_error(capsys):
    np.save("a.npy", ROWS[["age", "design"]].to_numpy())
    assert main(["reweight", "a.npy", "x0=45..inf", "x1=2+-0.1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["means"]["after"] == approx([45, 1.9])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["age=70"], 3, "move age by -10 to 60"),
        (["agee=40"], 2, "In rows.csv: The table has no column 'agee'"),
        (["age"], 2, "--like"),
        (["age=40", "--output", "rows.csv"], 2, "overwrite the input"),
        (["--like", "gap.csv", "--output", "gap.csv"], 2, "overwrite the input"),
        (["--like", "gap.csv"], 2, "In gap.csv: The column 'age' has a missing value"),
        (["age=40", "--output", "o.xlsx"], 2, "written as CSV"),
        (["age=40", "--output", "o.csv", "--name", "age"], 2, "already has a column"),
        (["age=40", "--name", "w"], 2, "--output"),
    ],
)
def test_refusals(arguments, code, message, capsys):
    Path("gap.csv").write_text("age,b\n30,1\nNA,2\n")
    assert main(["reweight", "rows.csv", *arguments]) == code
    assert message in " ".join(capsys.readouterr().err.split())
