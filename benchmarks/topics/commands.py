"""Each command as a new process, on a small input and on one ten times as large."""

import functools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.clusters import unequal_clusters
from benchmarks.harness import Growth, Table
from benchmarks.processes import cost_of_python

UNIT = ("--support", "0", "1")
PEER = "import scipy.stats"


def run(random):
    with tempfile.TemporaryDirectory() as folder:
        cost = functools.partial(cost_of_python, folder)
        peer = f"`{PEER}`", min(cost("-c", PEER)[0] for _ in range(3))
        rows = []
        for case, (size, unit, words) in _commands(random, Path(folder)).items():
            small, large = (["-m", "symme", *map(str, words(n))] for n in (size // 10, size))
            costs = zip(*(min(cost(*given), cost(*given)) for given in (small, large)), strict=True)
            rows.append(Growth(f"`{case}`", f"{size:,} {unit}", *costs, peer=peer))
    yield Table(
        "Every command",
        "The faster of two new processes, each free to use every core. Memory is the peak resident"
        " size, and each growth is from an input a tenth of the size. The peer only starts Python"
        " and imports SciPy.",
        rows,
    )


def _commands(random, folder):
    def moments(order):
        a, b = random.integers(2, 6, 2)
        ratios = [f"{a + r}/{a + b + r}" for r in range(order)]
        return [1, *("*".join(ratios[: r + 1]) for r in range(order)), *UNIT]

    def file(rows):
        points = unequal_clusters(random, 3, 2, "full", rows)[0]
        table = np.column_stack([points, random.integers(10, size=rows)])
        np.savetxt(path := folder / f"{rows}.csv", table, "%.8g", ",", header="x,y,g", comments="")
        return path

    def fit(*more):
        return lambda rows: ["fit", file(rows), *more]

    outputs = "--plot", folder / "plot.png", "--save", folder / "fit.json"
    return {
        "solve": (20, "moments", lambda n: ["solve", *moments(n)]),
        "solve --draws": (10**6, "draws", lambda n: ["solve", *moments(4), "--draws", n]),
        "solve --table": (10**5, "rows", lambda n: ["solve", *moments(4), "--table", n]),
        "solve --digits": (200, "digits", lambda n: ["solve", *moments(4), "--digits", n]),
        "fit --plot --save": (10**5, "rows", fit("--column", "x", *outputs)),
        "fit --by": (10**5, "rows", fit("--column", "x", "--by", "g", "--order", 4)),
        "fit --columns": (10**5, "rows", fit("--columns", "x", "y", "--order", 2)),
        "cluster": (
            10**5,
            "rows",
            lambda n: ["cluster", file(n), "--columns", "x", "y", "--components", 3],
        ),
        "derive": (20, "moments", lambda n: ["derive", *moments(n)]),
        "verify": (20, "moments", lambda n: ["verify", *moments(n)]),
    }
