"""Printing an output and writing its files, never over the input or over each other."""

import argparse
import io
import os
import sys
from collections.abc import Iterable

from symme.cli.notices import say
from symme.cli.output import Output, as_csv
from symme.errors import InputError

_TARGETS = ("plot", "save", "labels", "output")


def check_targets(options: argparse.Namespace) -> None:
    """Refuse, before any work, the files that could not or must not be written."""
    paths = [getattr(options, name, None) for name in _TARGETS]
    _check([path for path in paths if path is not None], options)


def deliver(output: Output, options: argparse.Namespace) -> None:
    if options.json:
        text = output.json() + "\n"
    else:
        text = output.text + "\n" if output.sheet is None else as_csv(output.sheet)
    files = dict(output.files)
    _check([*files, *filter(None, [options.output])], options)
    for path, write in files.items():
        write(path)
    unsaid = output.notes if output.sheet is not None and not options.json else ()
    for message in (*unsaid, *output.failures):
        say(message)
    if options.output:
        write_text(options.output, text)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(text, end="", flush=True)


def write_text(path: str, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: str, data: bytes) -> None:
    from symme.storage.atomic import writing

    with writing(path) as file:
        file.write(data)


def _check(paths: Iterable[str], options: argparse.Namespace) -> None:
    # `verify` may be given a saved file in place of constraints.
    sources = [getattr(options, "file", None), *getattr(options, "constraints", ())[:1]]
    read = {_identity(0 if source == "-" else source) for source in sources if source} - {None}
    seen = set()
    for path in paths:
        real = os.path.realpath(path)
        if _identity(path) in read:
            raise InputError(f"Writing {path} would overwrite the input. Name another file.")
        if real in seen:
            raise InputError(f"Two outputs would go to {path}. Give each its own file.")
        if path == "-" or os.path.isdir(real):
            raise InputError(f"Cannot write {path!r}. Name a file.")
        if not os.path.isdir(os.path.dirname(real)):
            raise InputError(f"Cannot write {path}: its folder does not exist.")
        seen.add(real)


def _identity(source: str | int) -> tuple[int, int] | None:
    """What is the same for every name of a file, and for a descriptor that is open on it."""
    try:
        status = os.stat(source)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
