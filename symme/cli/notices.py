"""What goes to standard error: progress on a terminal, and messages in the command's terms."""

import contextlib
import re
import sys
from typing import Any

COMPILING = "symme: compiling numerical routines for this machine; only their first use is slow."

# A keyword of the library, with any pair that is its example. Quoted text is the user's own.
_KEYWORD = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|"""
    r"\b(points|prior|support|order|weights|digits|components|algorithm)=(?:\((\S+), (\S+)\))?"
)
# Advice that names Python's calls, and what the command has in their place.
_ADVICE = {
    r"Pass exact values \(strings.*?from_standardized\.": "State the values as exact numbers.",
    r'"1": \{"1": mass, "x": …\}': '"1=MASS" "x=…"',
    r"use Moments\.from_standardized": "give only mean=, std=, skewness= and excess_kurtosis=",
    r'\bprior=(?=")': "--prior ",
}


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def say(message: str) -> None:
    print(f"symme: {message}", file=sys.stderr, flush=True)


def with_flags(error: Exception) -> str:
    """A message of the library, with flags in place of Python's keywords."""

    def flag(match: re.Match[str]) -> str:
        return "--" + " ".join(filter(None, match.groups())) if match[1] else match[0]

    message = str(error)
    for python, command in _ADVICE.items():
        message = re.sub(python, command, message)
    return _KEYWORD.sub(flag, message)


def show_count(done: int, total: int, what: str) -> None:
    """A line that the next one replaces, and that is wiped when all are done."""
    if on_terminal():
        line = f"symme: {done} of {total} {what}" if done < total else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def announcing_compilation() -> contextlib.AbstractContextManager[Any]:
    """A context that says, once, that numba compiles. Loading from its cache says nothing."""
    if not on_terminal():
        return contextlib.nullcontext()
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                print(COMPILING, file=sys.stderr, flush=True)

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Announcer())
