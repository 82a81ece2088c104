"""Progress on standard error for calls that run long, in a terminal or a notebook.

A public call is marked `with_progress`, and the loops under it call `advance` or use `counted`.
Only the outermost call of the main thread has a bar. tqdm is imported when the first bar is due.
"""

import contextlib
import functools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])

DELAY = 2.0
"""The seconds for which a call runs before it shows progress."""

COMPILING = "symme: compiling numerical routines for this machine; only their first use is slow."


def is_watched() -> bool:
    """Whether someone is looking at standard error, and has not turned progress off."""
    if os.environ.get("SYMME_PROGRESS") == "0" or sys.stderr is None:
        return False
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class _Call:
    """The call in progress. It counts steps of no known number, or the items of one loop."""

    def __init__(self, name: str) -> None:
        self.name, self.due = name, time.monotonic() + DELAY
        self.bar: tqdm[NoReturn] | None = None
        self.done, self.unit = 0, "steps"
        self.total: int | None = None

    def __enter__(self) -> None:
        _state.call = self

    def __exit__(self, *_: object) -> None:
        _state.call = None
        self.erase()

    def count(self, unit: str, total: int | None) -> None:
        self.erase()
        self.done, self.unit, self.total = 0, unit, total

    def show(self) -> None:
        if self.bar is not None:
            self.bar.update(self.done - self.bar.n)
        elif time.monotonic() >= self.due:
            if threading.current_thread() is threading.main_thread() and is_watched():
                self.bar = _bar_class()(
                    desc=f"symme: {self.name}",
                    total=self.total,
                    initial=self.done,
                    unit=f" {self.unit}",
                    leave=False,
                    miniters=0,
                )
            else:
                self.due = math.inf

    def erase(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


class _State(threading.local):
    call: _Call | None = None


_state = _State()


@functools.cache
def _bar_class() -> "type[tqdm[NoReturn]]":
    from tqdm import tqdm

    # tqdm's monitor is a thread that would outlive the call, which makes a later fork unsafe.
    return type("Bar", (tqdm,), {"monitor_interval": 0})


def with_progress(name: str) -> Callable[[Function], Function]:
    """A decorator for a call that may run long. `name` says what it is doing."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def run(*arguments: Any, **options: Any) -> Any:
            if _state.call is not None:
                return function(*arguments, **options)
            with _Call(name):
                return function(*arguments, **options)

        return cast(Function, run)

    return decorate


def advance() -> None:
    """Note one step of work. Within a counted loop, that only keeps the clock running."""
    if (call := _state.call) is not None:
        call.done += call.total is None
        call.show()


def counted(items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
    """The items, with a count of those done, unless an outer loop is being counted."""
    call = _state.call or _Call("working")
    if total < 2 or call.total is not None:
        yield from items
        return
    with contextlib.nullcontext() if call is _state.call else call:
        call.count(unit, total)
        try:
            for item in items:
                yield item
                call.done += 1
                call.show()
        finally:
            call.count("steps", None)


def say(line: str) -> None:
    """Print a line on standard error, above any bar."""
    if _state.call is not None and _state.call.bar is not None:
        _state.call.bar.write(line, file=sys.stderr)
    else:
        print(line, file=sys.stderr, flush=True)


@functools.cache
def announce_compiling() -> None:
    """Say, once in a process, why the wait is long."""
    if is_watched():
        say(COMPILING)
