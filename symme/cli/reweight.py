"""Find the weights on the rows of a file that meet given means, and are otherwise most even.

A formula names columns, and may compare one with a label: "region == 'north'=0.3".
A value may be an interval, 40..45, or have a standard error, 41.2+-0.5.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from symme.cli.arguments import read_means
from symme.cli.output import Output, Writers
from symme.cli.products import add_files, figure_writer
from symme.cli.reading import FILE_HELP, add_form, read_form
from symme.errors import InputError

if TYPE_CHECKING:
    from symme.cli.tables.whole import WholeTable

SUMMARY = "weigh the rows of a file so that they have given means"
USAGE = "FILE [FORMULA=VALUE ...]"
OUTPUT_HELP = "write the rows here, with a column of weights"
EXAMPLES = (
    "symme reweight survey.csv age=41.2 \"region == 'north'=0.3\" --output weighted.csv",
    "symme reweight survey.csv income=50000..inf --prior design --json",
    'symme reweight controls.csv age "age**2" region --like treated.csv --plot balance.png',
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    add("constraints", nargs="*", metavar="CONSTRAINT", help="FORMULA=VALUE; with --like, FORMULA")
    add(
        "--like",
        metavar="FILE",
        help="take the means that are not given from this table; by default, of all shared columns",
    )
    add("--prior", metavar="NAME", help="a column of base weights, or a formula that gives them")
    add("--name", metavar="NAME", help="the heading of the new column; by default weight")
    add_files(parser)
    add_form(parser)


def run(options: argparse.Namespace) -> Output:
    from symme.cli.tables.whole import read_whole
    from symme.reweighting import reweight

    means, errors = read_means(options.constraints)
    if options.name is not None and options.output is None:
        raise InputError("--name heads the column that --output adds. Give --output too.")
    form, heading = read_form(options), options.name or "weight"
    table = read_whole(options.file, form)
    if options.output is not None:
        table.require_writable(options.output, heading)
    if options.like is not None:
        spelling = replace(form, header=None, first_row=None, last_row=None, sheet=None)
        means = _like(read_whole(options.like, spelling), table, means)
    elif not means or None in means.values():
        raise InputError('Give each mean as FORMULA=VALUE, as in "age=41.2", or give --like FILE.')
    texts = [*means, *filter(None, [options.prior])]
    result = reweight(_columns(table, texts), means, options.prior, errors or None)

    files: Writers = {}
    if options.save:
        files[options.save] = result.save
    if options.plot:
        files[options.plot] = figure_writer(options.plot, result.plot)
    if options.output is not None:
        files[options.output] = lambda path: table.write(path, heading, result.weights)
        # The summary is still printed.
        options.output = None
    facts = {
        "rows": len(result.weights),
        "effective_size": result.effective_size,
        "entropy": result.entropy(),
        "relative_entropy": result.relative_entropy(),
        "multipliers": result.multipliers.tolist(),
        "means": result.table(),
        "report": asdict(result.report),
    }
    return Output(str(result), facts, files=files)


def _columns(table: WholeTable, texts: Iterable[str]) -> dict[str, Any]:
    """The columns that these formulas use."""
    from symme.problem.columns import Vocabulary

    vocabulary = Vocabulary(table.headings)
    try:
        for text in texts:
            vocabulary.rewrite(text)
    except InputError as error:
        raise InputError(f"In {table.name}: ", error) from None
    numbers = [heading for heading in vocabulary.variables if heading not in vocabulary.labels]
    return table.columns(numbers, list(vocabulary.labels))


def _like(other: WholeTable, table: WholeTable, given: dict[str, Any]) -> dict[str, Any]:
    """The means, with those not given taken from the other table. Text gives each label's share."""
    from symme.problem.columns import label_test
    from symme.problem.rows import means_of, require_defined
    from symme.problem.table import Source

    wanted = [text for text, value in given.items() if value is None]
    wanted = wanted or [h for h in table.headings if h in other.headings and h not in given]
    if not wanted:
        raise InputError(f"{table.name} and {other.name} share no column whose mean is not given.")
    texts = []
    for text in wanted:
        if text in other.headings and other.headings.index(text) not in other.numeric:
            labels = dict.fromkeys(other.columns([], [text])[text])
            texts += [label_test(text, label) for label in labels if label is not None]
        else:
            texts.append(text)
    columns = _columns(other, texts)
    try:
        rows = Source(columns).table(texts)
        require_defined(formulas := rows.formulas(texts), rows, None)
    except InputError as error:
        raise InputError(f"In {other.name}: ", error) from None
    taken = dict(zip(texts, means_of(rows, formulas, None).tolist(), strict=True))
    return taken | {text: value for text, value in given.items() if value is not None}
