"""Whole runs of `symme fit`, against importing SciPy and against reading the file with pandas."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import DisagreementError, Row, Table, race
from benchmarks.processes import run_python

SHORT, LONG = 1000, 10_000_000
AGREEMENT = 1e-9


def run(random):
    import pandas as pd

    values = random.beta(2, 3, LONG)
    mixed = {"id": np.arange(LONG), "x": values.round(6), "group": random.integers(9, size=LONG)}
    files = {"1 column of 17 digits": {"x": values}, "3 columns": mixed}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        python = functools.partial(run_python, folder)
        fit = _checked_fit(python, path, {"x": values[:SHORT]})
        times = race(fit, lambda: python("-c", "import scipy.stats"), budget=10)
        rows = [Row(f"{SHORT:,} rows; the peer imports `scipy.stats`", *times, 0.5)]
        for name, columns in files.items():
            fit = _checked_fit(python, path, columns)
            read = f"import pandas; pandas.read_csv({str(path)!r})"
            times = race(fit, functools.partial(python, "-c", read), budget=10)
            rows.append(Row(f"{LONG:,} rows, {name}; the peer runs `read_csv`", *times, 1))
    yield Table(
        "Files",
        "A new process that runs `symme fit FILE --column x --order 4 --support 0 1` on simulated"
        f" values, with warm caches. Both may use every core. The peer has pandas {pd.__version__}."
        f" Every fit had the count of its sample, and its mean to {AGREEMENT:g}.",
        rows,
    )


def _checked_fit(python, path, columns):
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))
    model = ["--column", "x", "--order", "4", "--support", "0", "1", "--json"]
    fit = functools.partial(python, "-m", "symme", "fit", path, *model)
    found, values = json.loads(fit()), columns["x"]
    if found["samples"] != len(values) or not abs(found["mean"] - values.mean()) <= AGREEMENT:
        raise DisagreementError(f"The fit of {len(values):,} rows has the wrong count or mean.")
    return fit
