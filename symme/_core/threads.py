"""Running compiled kernels on every core, and guarding the state that libraries share.

The kernels release the GIL, so plain threads serve. A pool lasts for one call: numba's own parallel
loops, like any pool that outlives a call, hang or die in a forked process.
"""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from symme._core.progress import counted
from symme.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


class _Lock:
    """A re-entrant lock that is free again in a forked child, where its holder does not exist."""

    def __init__(self) -> None:
        self.renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.renew)

    def renew(self) -> None:
        self.current = threading.RLock()


_FILTERS = _Lock()


def one_at_a_time() -> Callable[[Function], Function]:
    """A decorator whose functions all run under one new lock."""
    lock = _Lock()

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def locked(*arguments: Any, **options: Any) -> Any:
            with lock.current:
                return function(*arguments, **options)

        return locked  # type: ignore[return-value]

    return decorate


uses_sympy = one_at_a_time()
"""Run a function under the lock for SymPy, which sets mpmath's global precision as it works.

Keep it to functions of formulas alone. Python 3.11 locks each `cached_property` for all instances,
so reading a result's properties under this lock could deadlock.
"""


@contextlib.contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Two threads inside `catch_warnings` at once can leave all warnings off for good."""
    with _FILTERS.current, warnings.catch_warnings(action="ignore"):
        yield


def cores() -> int:
    """The number of cores that this process may use."""
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def map_in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    unit: str | None = None,
) -> list[Result]:
    """The function's result for each item, in order. By default on all cores.

    With a `unit`, which says what the items are, a long run shows their count.
    """
    if threads is not None and not (hasattr(threads, "__index__") and threads >= 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r:.60}.")
    items = list(items)
    workers = min(len(items), threads or cores())

    def collect(results: Iterable[Result]) -> list[Result]:
        return list(results if unit is None else counted(results, len(items), unit))

    if workers <= 1:
        return collect(map(function, items))
    pool = ThreadPoolExecutor(workers)
    try:
        return collect(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
