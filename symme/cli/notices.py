"""What goes to standard error: progress on a terminal, and messages in the command's terms."""

import argparse
import contextlib
import sys

from symme.errors import Part, SymmeError, Wording

COMPILING = "symme: compiling numerical routines for this machine; only their first use is slow."

_FLAGS = {"random_state": "seed"}
"""The library's keywords whose flags have other names."""


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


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


def show_count(done: int, total: int, what: str) -> None:
    """Show progress on one line of the terminal, and erase it when all are done."""
    if on_terminal():
        line = f"symme: {done} of {total} {what}" if done < total else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def announcing_compilation() -> contextlib.AbstractContextManager[object]:
    """A context that says, once, that numba compiles. Loading from its cache says nothing."""
    if not on_terminal():
        return contextlib.nullcontext()
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: event.Event) -> None:
            if not self.announced:
                self.announced = True
                print(COMPILING, file=sys.stderr, flush=True)

        def on_end(self, _: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", Announcer())
