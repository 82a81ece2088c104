"""The README's example in a new process, before and after its kernels have been compiled."""

import re
import tempfile
from pathlib import Path

from benchmarks.harness import Row, Table
from benchmarks.processes import run_python

README = Path(__file__).parents[2] / "README.md"
PEER = "import scipy.stats"
MOST_TIMES_THE_PEER = 8


def run(random):
    example = re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1]
    with tempfile.TemporaryDirectory() as folder:

        def seconds(code, cache):
            settings = {"NUMBA_CACHE_DIR": str(Path(folder, cache)), "MPLBACKEND": "agg"}
            program = (
                f"import os, time; os.environ.update({settings!r})\n{code}\n"
                "print(time.process_time())"
            )
            return float(run_python(folder, "-c", program).split()[-1])

        # The first run also writes Python's bytecode.
        empty = min(seconds(example, cache) for cache in ("first", "second"))
        filled = seconds(example, "second")
        peer = min(seconds(PEER, "first") for _ in range(3))
    yield Table(
        "First use",
        f"Processor time of the README's example in a new process. The peer is `{PEER}`.",
        [
            Row("With an empty cache", empty, peer, 1 / MOST_TIMES_THE_PEER),
            Row("Once compiled", filled, peer),
        ],
    )
