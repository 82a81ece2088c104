"""What a command prints and writes, never over its input or one output over another."""

import argparse
import csv
import io
import json
import math
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from symme.cli.notices import say
from symme.errors import InputError

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA = re.compile(r"(?![-+]?[0-9]+([.,][0-9]+)?\Z)(\s*[-=+@＝＋－＠]|[\t\r\n])")
_TARGETS = ("plot", "save", "labels", "output")
"""The options that name a file to write."""

Sheet = dict[str, list[Any]]
"""Columns of cells, by their headings."""
Writers = dict[str, Callable[[str], None]]
"""For each path, the function that writes it."""


@dataclass(frozen=True)
class Output:
    """A command's result: `text` for people, and `facts` for --json."""

    text: str
    facts: dict[str, Any]
    sheet: Sheet | None = None
    """Columns that are printed as CSV in place of the text."""
    files: Writers = field(default_factory=dict)
    """Nothing is written until the whole run has succeeded."""
    notes: Sequence[str] = ()
    """Remarks on the input. The text includes them; beside CSV they go to standard error."""
    failures: Sequence[str] = ()

    def json(self) -> str:
        """Strict JSON, which has no such numbers: NaN is null, and ±inf is "inf" or "-inf"."""
        return json.dumps(_strict(self.facts), indent=2, allow_nan=False)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as indented columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def as_csv(sheet: Sheet) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(escape_cell, sheet))
    writer.writerows(zip(*sheet.values(), strict=True))
    return stream.getvalue()


def escape_cell(text: str) -> str:
    """A user's text as a CSV cell that no spreadsheet runs, whichever delimiter it assumes."""
    pieces = re.split(r"(?<=[;\t\r\n])", text)
    return "".join(f"'{piece}" if _FORMULA.match(piece) else piece for piece in pieces)


def _strict(value: object) -> object:
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def check_targets(options: argparse.Namespace) -> None:
    """Refuse, before any work, the files that could not or must not be written."""
    paths = [getattr(options, name, None) for name in _TARGETS]
    _check([path for path in paths if path is not None], options)


def deliver(output: Output, options: argparse.Namespace) -> None:
    """Write the files, then print the text, JSON or CSV."""
    messages = output.failures
    if options.json:
        text = output.json() + "\n"
    elif output.sheet is None:
        text = output.text + "\n"
    else:
        text = as_csv(output.sheet)
        messages = [*output.notes, *output.failures]
    _check([*output.files, *filter(None, [options.output])], options)
    for path, write in output.files.items():
        write(path)
    for message in messages:
        say(message)
    if options.output:
        write_text(options.output, text)
        return
    _print(text)


def _print(text: str) -> None:
    if sys.stdout is None:
        raise InputError("Cannot write the standard output: it is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"Cannot write the standard output: {error.strerror}.") from None


def write_text(path: str, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: str, data: bytes) -> None:
    from symme.storage.atomic import writing

    with writing(path) as file:
        file.write(data)


def _check(paths: Iterable[str], options: argparse.Namespace) -> None:
    from symme.storage.atomic import is_stream

    # `verify` may be given a saved file in place of constraints.
    sources = [getattr(options, name, None) for name in ("file", "like")]
    sources += [*getattr(options, "constraints", ())[:1]]
    read = {_identity(0 if source == "-" else source) for source in sources if source} - {None}
    seen = set()
    for path in paths:
        real = os.path.realpath(path)
        if _identity(path) in read:
            raise InputError(f"Writing {path} would overwrite the input. Name another file.")
        if real in seen and not is_stream(path):
            raise InputError(f"Two outputs would go to {path}. Give each its own file.")
        if path == "-" or os.path.isdir(real):
            raise InputError(f"Cannot write {path!r}. Name a file.")
        if not os.path.isdir(os.path.dirname(real)):
            raise InputError(f"Cannot write {path}: its folder does not exist.")
        seen.add(real)


def _identity(source: str | int) -> tuple[int, int] | None:
    """The device and inode of a path or descriptor; None unless it is a regular file."""
    try:
        status = os.stat(source)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
