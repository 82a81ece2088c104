"""Messages on standard error, in the command's terms."""

import argparse
import sys

from symme.errors import Part, SymmeError, Wording

_FLAGS = {"random_state": "seed"}
"""The library's keywords whose flags have other names."""


def say(message: str) -> None:
    print(f"symme: {message}", file=sys.stderr, flush=True)


def with_flags(error: SymmeError, options: argparse.Namespace) -> str:
    """The error's message, with its advice in the terms of the command that was run."""
    return "".join(_spell(part, options) for part in error.parts)


def _spell(part: Part, options: argparse.Namespace) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, Wording):
        return part.command
    joint = getattr(options, "ranges", None) or getattr(options, "columns", None)
    if part.name == "support" and joint:
        return " ".join(["--range NAME", *(part.values or ("A", "B"))])
    flag = _FLAGS.get(part.name, part.name)
    if not hasattr(options, flag):
        # To name a flag that this command lacks would mislead.
        return str(part)
    return " ".join([f"--{flag}", *part.values])
