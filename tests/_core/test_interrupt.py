"""Ctrl-C during a kernel is a KeyboardInterrupt, whatever the kernel returns."""

import signal
import subprocess
import sys

import pytest

SCRIPT = """
import signal, typing
import numpy as np
from symme._core.jit import compiled

class Result(typing.NamedTuple):
    total: float
    values: np.ndarray

def kernel(count):
    total = 0.0
    for _ in range(count):
        total = 0.999 * total + 1
    return np.ones(2), Result(total, np.ones(2))

kernel.__module__ = "symme.example"
kernel = compiled(kernel)
kernel(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.005)
    while True:
        kernel(30_000_000)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")
def test_an_interrupt_in_a_kernel():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "interrupted"), done.stderr
