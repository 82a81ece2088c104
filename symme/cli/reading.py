"""The options of the commands that read a table, and their account of what was read."""

import argparse
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from symme.cli.output import Output

if TYPE_CHECKING:
    from symme._core.numbers import Floats
    from symme.cli.tables.reader import Table
    from symme.cli.tables.request import Form

FILE_HELP = "CSV or other delimited text, xlsx, npy or Parquet; - for standard input"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_MAX_LISTED_ROWS = 5
"""More rows than these are named as a range."""


def add_weighting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--counts", metavar="NAME", help="a column that says how often each row occurred")
    add("--weights", metavar="NAME", help="a column of weights, of which only the ratios matter")
    add("--relative-weights", metavar="NAME", help="the same, if they could be taken for counts")


def weighting_column(options: argparse.Namespace) -> str | None:
    """The name of the column of weights or counts, if there is one."""
    names = options.counts, options.weights, options.relative_weights
    return next((name for name in names if name is not None), None)


def weighting(options: argparse.Namespace, column: "Floats | None") -> dict[str, Any]:
    """That column, as the keyword of `fit` or `fit_mixture` that its flag stands for."""
    if options.relative_weights is not None and column is not None and column.sum() > 0:
        return {"weights": column / column.sum()}
    return {"weights" if options.counts is None else "counts": column}


def add_form(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading the file (a message says when one is needed)"
    ).add_argument
    add("--encoding", metavar="NAME", help="such as cp1250 or shift-jis")
    add(
        "--delimiter",
        type=lambda text: _DELIMITERS.get(text, text),
        metavar="CHARACTER",
        help="or the word tab or space",
    )
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , (the other groups thousands)")
    add("--header", type=int, metavar="ROW", help="the row that names the columns; 0 for none")
    add("--first-row", type=int, metavar="ROW", help="the first row of values")
    add("--last-row", type=int, metavar="ROW", help="the last row of values")
    add(
        "--missing", nargs="+", default=(), metavar="TEXT", help="what stands for no value, as -999"
    )
    add("--sheet", metavar="NAME", help="the worksheet of an xlsx file")


def read_form(options: argparse.Namespace) -> "Form":
    from symme.cli.tables.request import Form

    return Form(**{each.name: getattr(options, each.name) for each in fields(Form)})


def read_file(
    options: argparse.Namespace,
    columns: Sequence[str],
    by: str | None = None,
    several: bool = False,
) -> "Table":
    from symme.cli.tables.reader import read_table

    form = read_form(options)
    return read_table(
        options.file, columns, weights=weighting_column(options), by=by, several=several, form=form
    )


def with_origin(output: Output, table: "Table", origin: str = "") -> Output:
    """Put a line on where the samples came from, and on any rows left out, before the output."""
    notes = []
    if count := table.skipped:
        noun = "row" if count == 1 else "rows"
        notes.append(f"Skipped {count:,} {noun} with an empty or missing cell.")
    if rows := table.ignored:
        noun = "row" if len(rows) == 1 else "rows"
        few = len(rows) <= _MAX_LISTED_ROWS
        which = ", ".join(map(str, rows)) if few else f"{rows[0]} to {rows[-1]}"
        notes.append(f"Left out {noun} {which}, above the values.")
    for name in table.rounded:
        notes.append(f"Rounded the integers past 2**53 in column {name!r} to the nearest floats.")
    opening = "\n".join(filter(None, [origin, *notes]))
    return replace(
        output,
        text=f"{opening}\n\n{output.text}" if opening else output.text,
        facts={
            **output.facts,
            "skipped": count,
            "ignored_rows": list(rows),
            "rounded_columns": list(table.rounded),
        },
        notes=notes,
    )
