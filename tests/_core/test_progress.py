"""Progress is shown for long calls, to someone who is watching, and otherwise never."""

import io
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import symme
from symme._core import progress
from symme._core.threads import map_in_threads

POINTS = np.random.default_rng(0).normal(size=(200, 2))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """A function that gives what a call writes to a stream, with every call taken for long."""
    monkeypatch.setattr(progress, "DELAY", 0.0)
    monkeypatch.delenv("SYMME_PROGRESS", raising=False)

    def run(call, stream=Terminal):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", screen := stream())
            call()
        return screen.getvalue()

    return run


@progress.with_progress("waiting")
def steps():
    for _ in range(3):
        progress.advance()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: symme.solve({"chebyshevt(44, x)": 0.1}, (-1, 1)), "symme: solving"),
        (lambda: symme.solve({"x*y": 0.3}, {"x": (0, 1), "y": (0, 1)}), "symme: solving"),
        (lambda: symme.reference([1, "2/5"], (0, 1), digits=20), "symme: refining"),
        (lambda: symme.fit_mixture(POINTS, 2, search="em"), "symme: clustering"),
        (lambda: symme.reweight(POINTS, [0.1, 0.1]), "symme: reweighting"),
        (lambda: symme.solve_many([[1, 0.4]] * 50_000, (0, 1)), " blocks"),
    ],
)
def test_long_calls_show_a_bar_and_erase_it(shown, call, words):
    text = shown(call)
    assert words in text
    assert text.endswith(" \r")


def test_silence(shown, monkeypatch):
    assert shown(steps)
    assert not shown(steps, io.StringIO)
    assert not shown(lambda: map_in_threads(lambda _: steps(), range(2), 2))
    monkeypatch.setenv("SYMME_PROGRESS", "0")
    assert not shown(steps)
    assert not shown(progress.announce_compiling.__wrapped__)
    monkeypatch.delenv("SYMME_PROGRESS")
    monkeypatch.setattr(progress, "DELAY", 3600.0)
    assert not shown(steps)


def test_a_notebook_is_watched(shown, monkeypatch):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    assert "symme: waiting" in shown(steps, io.StringIO)


def test_only_the_outer_loop_is_counted(shown):
    def inner(_):
        return map_in_threads(lambda _: steps(), range(5), 1, "cells")

    text = shown(lambda: map_in_threads(inner, range(7), 1, "rows"))
    assert "/7" in text
    assert "cells" not in text
    assert "waiting" not in text


def test_an_error_leaves_no_bar_or_thread_behind(shown):
    def fail(item):
        progress.advance()
        raise KeyError(item)

    def call():
        with pytest.raises(KeyError):
            map_in_threads(fail, range(3), 1, "rows")

    threads = threading.active_count()
    assert shown(call).endswith(" \r")
    assert threading.active_count() == threads
    assert "waiting" in shown(steps)


def test_a_short_call_does_not_import_tqdm():
    code = "import sys, symme; symme.solve([1, '2/5'], (0, 1)); sys.exit('tqdm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
