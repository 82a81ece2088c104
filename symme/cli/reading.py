"""The options of the commands that read a table, and their account of what was read."""

import argparse
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from symme.cli.output import Output
from symme.cli.tables.form import Form

if TYPE_CHECKING:
    from symme.cli.tables.reader import Table

FILE_HELP = "CSV or other delimited text, xlsx, npy or Parquet; - for standard input"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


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


def read_file(options: argparse.Namespace, columns: Sequence[str], **more: Any) -> "Table":
    from symme.cli.tables.reader import read_table

    form = Form(**{each.name: getattr(options, each.name) for each in fields(Form)})
    return read_table(options.file, columns, weights=options.weights, form=form, **more)


def introduced(output: Output, table: "Table", origin: str = "") -> Output:
    """The output after a line on its `origin`, and on the rows that were left out."""
    notes = []
    if count := table.skipped:
        notes.append(f"Skipped {count:,} row{'s' * (count > 1)} with an empty or missing cell.")
    if rows := table.ignored:
        which = ", ".join(map(str, rows)) if len(rows) < 6 else f"{rows[0]} to {rows[-1]}"
        notes.append(f"Left out row{'s' * (len(rows) > 1)} {which}, above the values.")
    opening = "\n".join(filter(None, [origin, *notes]))
    return replace(
        output,
        text=f"{opening}\n\n{output.text}" if opening else output.text,
        facts={**output.facts, "skipped": count, "ignored_rows": list(rows)},
        notes=notes,
    )
