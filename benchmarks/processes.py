"""New Python processes, and what they cost."""

import os
import subprocess
import sys

_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_python(folder, *words):
    """Its output. It keeps its bytecode and may use every core, whatever the environment says."""
    settings = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
    settings |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    command = [sys.executable, *words]
    return subprocess.run(command, env=settings, stdout=subprocess.PIPE, check=True).stdout


def cost_of_python(folder, *words):
    """Its seconds and peak resident bytes.

    A small process starts it, since a child's peak begins at the size of its parent.
    """
    seconds, peak = run_python(folder, "-c", _WATCHER, *words).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)
