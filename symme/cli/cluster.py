"""Fit a mixture of Gaussians to the columns of a file, and say which component each row is from."""

import argparse
import os
from math import floor, log10
from typing import TYPE_CHECKING

from symme.cli.output import Output, aligned
from symme.errors import InputError

if TYPE_CHECKING:
    from symme.arithmetic import Integers
    from symme.mixtures.mixture import Mixture

SUMMARY = "cluster the rows of a file with a Gaussian mixture"
EXAMPLES = (
    "symme cluster data.csv --column length --components 3 --labels labels.csv",
    "symme cluster data.csv --column length --components 1 4 --json",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV file with a header")
    add(
        "--components",
        nargs="+",
        type=int,
        required=True,
        metavar="K",
        help="how many; or the least and the most, between which BIC chooses",
    )
    add(
        "--column",
        "--columns",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the columns to use; by default all",
    )
    add("--weights", metavar="NAME", help="a column of weights for the rows")
    add("--covariance", choices=("spherical", "diagonal", "full"), default="spherical")
    add("--objective", choices=("likelihood", "entropy", "regularised"), default="likelihood")
    add("--search", choices=("hybrid", "genetic", "em"), default="hybrid")
    add("--seed", type=int, default=0, help="for the search's random choices; by default 0")
    add("--labels", metavar="OUT", help="write each row's component to this CSV file")
    add("--progress", action="store_true", help="report on standard error as the search runs")


def run(options: argparse.Namespace) -> Output:
    import numpy as np

    from symme.files.tables import read_columns
    from symme.mixtures.fitting import fit_mixture

    least, most = options.components[0], options.components[-1]
    if len(options.components) > 2 or least > most:
        raise InputError("--components takes one count, or the least and the most, as in 1 8.")
    columns = read_columns(options.file, options.column)
    columns = list({c.name: c for c in columns if c.name != options.weights}.values())
    if not columns:
        raise InputError("No column is left to cluster besides the weights.")
    target = options.labels
    if target and os.path.exists(target) and os.path.samefile(target, options.file):
        raise InputError(f"The labels would overwrite {options.file}. Name another file.")
    points = np.column_stack([column.values for column in columns])
    mixture = fit_mixture(
        points,
        range(least, most + 1),
        objective=options.objective,
        search=options.search,
        covariance=options.covariance,
        weights=options.weights and read_columns(options.file, [options.weights])[0].values,
        random_state=options.seed,
        progress=options.progress,
    )
    labels = mixture.predict(points)
    if target:
        _write_labels(target, labels)
    sizes = np.bincount(labels, minlength=mixture.components).tolist()
    return _summarise(mixture, [column.name for column in columns], sizes)


def _write_labels(path: str, labels: "Integers") -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write("component\n")
            file.writelines(f"{label}\n" for label in labels.tolist())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _summarise(mixture: "Mixture", names: list[str], sizes: list[int]) -> Output:
    def spread(mean: float, deviation: float) -> str:
        """The mean to the last digit shown of its deviation, however far it lies from zero."""
        digits = 4 + floor(log10(max(abs(mean), deviation))) - floor(log10(deviation))
        return f"{mean:.{min(digits, 17)}g} ± {deviation:.4g}"

    rows = [["component", "weight", "rows", *map(repr, names)]]
    for c, pair in enumerate(zip(mixture.means, mixture.deviations, strict=True)):
        rows.append([str(c), f"{mixture.weights[c]:.4g}", f"{sizes[c]:,}", *map(spread, *pair)])
    lines = [
        f"A {mixture.components}-component {mixture.kind} Gaussian mixture of {sum(sizes):,} rows"
        " (mean ± standard deviation)",
        aligned(rows),
        f"Log-likelihood {mixture.log_likelihood:.3f}, AIC {mixture.aic:.3f},"
        f" BIC {mixture.bic:.3f}",
    ]
    if len(mixture.candidates) > 1:
        tried = ([str(count), f"{bic:.3f}"] for count, bic in mixture.candidates.items())
        lines.append(aligned([["components", "BIC"], *tried]))
    arrays = {name: getattr(mixture, name).tolist() for name in ("weights", "means", "covariances")}
    numbers = ("components", "kind", "samples", "log_likelihood", "aic", "bic", "candidates")
    facts = {name: getattr(mixture, name) for name in numbers}
    return Output("\n\n".join(lines), {"columns": names, **facts, **arrays, "rows": sizes})
