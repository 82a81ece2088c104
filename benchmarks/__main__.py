"""Time symme beside its peers on one core, and print every result."""

import argparse
import importlib
import os
import pkgutil
import platform
import secrets
import sys
import time
from importlib.metadata import version

from benchmarks import topics
from benchmarks.harness import paragraph

FIRST = ("solve", "general", "densities", "automatic", "online", "mixtures")
LAST = ("files", "calls", "commands")
"""The order of the page. Other topics come between."""
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
TUNING_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
METHOD = (
    "The seed draws the inputs, and is new in each run unless it is given. Unless a table says"
    " otherwise, rivals take turns on one core after an untimed call, and each keeps its best time."
    " A ratio is the peer's time over ours, so higher is better. The page ends with the targets"
    " that were missed."
)


def pin_blas() -> None:
    """Give BLAS one core and its own choice of kernels. It reads these as NumPy is imported."""
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    for name in TUNING_OVERRIDES:
        os.environ.pop(name, None)


def describe_machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba"))
    return (
        f"{platform.system()} on {platform.machine()} ({get_host_cpu_name()},"
        f" {os.cpu_count()} cores), BLAS on one core;"
        f" Python {platform.python_version()}, {libraries}."
    )


def main() -> None:
    found = [module.name for module in pkgutil.iter_modules(topics.__path__)]
    known = [*FIRST, *(name for name in found if name not in FIRST + LAST), *LAST]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "topics", nargs="*", metavar="topic", help=f"{', '.join(known)}; by default all"
    )
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="repeat a run's random inputs"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.topics if name not in known]:
        parser.error(f"there is no topic {unknown[0]!r}; choose from {', '.join(known)}")

    pin_blas()
    command = " ".join([parser.prog, *options.topics, f"--seed {options.seed}"])
    opening = (
        "# Performance",
        f"This is the output of `{command}`.",
        describe_machine(),
        METHOD,
    )
    print(*map(paragraph, opening), sep="\n\n")
    print_topics(options.topics or known, options.seed)


def print_topics(names: list[str], seed: int) -> None:
    import numpy as np

    misses = []
    for name in names:
        start = time.perf_counter()
        topic = importlib.import_module(f"{topics.__name__}.{name}")
        for table in topic.run(np.random.default_rng(seed)):
            print(f"\n{table.markdown()}", flush=True)
            misses += table.misses()
        print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print("\n## Missed targets\n")
    print("\n".join(f"- {miss}" for miss in misses) or "None.")


if __name__ == "__main__":
    main()
