"""Telling the user, on standard error, why a run is slow."""

import sys
from contextlib import AbstractContextManager
from typing import Any

COMPILING = "symme: compiling numerical routines for this machine; only their first use is slow."


def announcing_compilation() -> AbstractContextManager[Any]:
    """A context that says, once, that numba compiles. Loading from its cache says nothing."""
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
