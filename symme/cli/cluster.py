"""Fit a mixture of Gaussians to the columns of a file, and say which component each row is from."""

import argparse
from dataclasses import replace

from symme.cli.output import Output, as_csv, write_text
from symme.cli.products import Layer, add_files, files_of
from symme.cli.reading import FILE_HELP, add_form, add_weighting, read_file, weighting, with_origin
from symme.cli.summary import summarise_mixture
from symme.errors import InputError

SUMMARY = "cluster the rows of a file with a Gaussian mixture"
USAGE = "FILE --components K"
EXAMPLES = (
    "symme cluster data.csv --column length --components 3 --labels labels.csv",
    "symme cluster data.csv --column length --components 1 4 --json",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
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
        help="the columns to use; by default all that hold numbers",
    )
    add_weighting(parser)
    add(
        "--covariance",
        choices=("spherical", "diagonal", "tied", "full"),
        help="by default BIC chooses, whatever the columns' units",
    )
    add(
        "--objective",
        choices=("posterior", "likelihood", "entropy", "regularised"),
        help="by default posterior, or likelihood for the genetic search",
    )
    add("--search", choices=("hybrid", "genetic", "em"), default="hybrid")
    add("--seed", type=int, default=0, help="for the search's random choices; by default 0")
    add("--labels", metavar="OUT", help="write each row's component to this CSV file")
    add_files(parser)
    add_form(parser)


def run(options: argparse.Namespace) -> Output:
    import numpy as np

    from symme.mixtures.fitting import fit_mixture

    least, most = options.components[0], options.components[-1]
    if len(options.components) > 2 or least > most:
        raise InputError("--components takes one count, or the least and the most, as in 1 8.")
    table = read_file(options, options.column or (), several=True)
    points = np.column_stack(table.columns)
    mixture = fit_mixture(
        points,
        range(least, most + 1),
        objective=options.objective,
        search=options.search,
        covariance=options.covariance,
        **weighting(options, table.weights),
        random_state=options.seed,
    )
    if options.covariance is None and mixture.dimension == 1:
        # The command's covariances are matrices however many columns there are.
        mixture = replace(mixture, kind="full", covariances=mixture.covariances.reshape(-1, 1, 1))
    mixture = replace(
        mixture, names=tuple(table.names) if len(set(table.names)) == mixture.dimension else None
    )
    labels = mixture.predict(points)
    files = files_of(mixture, options, [Layer(mixture, points, table.weights)], table.names)
    if options.labels:
        # A skipped row keeps its place, so that the labels line up with the file.
        cells = np.full(len(table.complete), None)
        cells[table.complete] = labels
        sheet = {"component": cells.tolist()}
        files[options.labels] = lambda path: write_text(path, as_csv(sheet))
    sizes = np.bincount(labels, minlength=mixture.components).tolist()
    return with_origin(replace(summarise_mixture(mixture, table.names, sizes), files=files), table)
