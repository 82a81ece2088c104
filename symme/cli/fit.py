"""Fit the density of greatest entropy that has the first K moments of a sample."""

import argparse

from symme.cli import example
from symme.cli.approximation import add_algorithm, summarise_approximation
from symme.cli.arguments import add_support
from symme.cli.output import Output
from symme.cli.summary import summarise
from symme.errors import InputError

SUMMARY = "fit a density to a column of a file"
EXAMPLES = (
    "symme fit --example",
    "symme fit data.csv --column length --order 4 --support 0 1 --json",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", metavar="FILE", help="a CSV file with a header")
    source.add_argument(
        "--example", action="store_true", help="fit a simulated sample in place of a file"
    )
    parser.add_argument("--column", metavar="NAME", help="needed if the file has more than one")
    parser.add_argument("--order", type=int, metavar="K", help="how many moments to match")
    add_support(parser)
    add_algorithm(parser)


def run(options: argparse.Namespace) -> Output:
    from symme.exact.fitting import fit
    from symme.files.tables import read_column

    order, support = options.order, options.support
    if options.example:
        if options.column is not None:
            raise InputError("The example has no columns to choose from. Leave out --column.")
        values, origin = example.simulate(), example.DESCRIPTION
        order = example.ORDER if order is None else order
        support = support or example.SUPPORT
    elif order is None:
        raise InputError("Say how many moments to match, as in --order 4.")
    else:
        column = read_column(options.file, options.column)
        values, origin = column.values, f"from column {column.name!r} of {options.file}"
    origin = f"{len(values):,} samples {origin}"
    if options.algorithm is not None:
        statement = {"samples": values, "order": order, "support": support}
        return summarise_approximation(options.algorithm, statement, origin, samples=len(values))
    density = fit(values, order=order, support=support)
    return summarise(density, origin, samples=len(values))
