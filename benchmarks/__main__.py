"""Time symme beside its peers on one core, and print Markdown tables."""

import argparse
import importlib
import os
import pkgutil
import platform
import secrets
from importlib.metadata import version

from benchmarks import topics

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
TUNING_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def pin_blas() -> None:
    """Give BLAS one core and its own choice of kernels. It reads these as NumPy is imported."""
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    for name in TUNING_OVERRIDES:
        os.environ.pop(name, None)


def describe_machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba"))
    return (
        f"{platform.system()} on {platform.machine()} ({get_host_cpu_name()}), BLAS on one core;"
        f" Python {platform.python_version()}, {libraries}."
    )


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(topics.__path__)]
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
    import numpy as np

    print(f"{describe_machine()} Inputs from `--seed {options.seed}`.")
    print("A ratio is the peer's time over ours, so higher is better.")
    for name in options.topics or known:
        topic = importlib.import_module(f"{topics.__name__}.{name}")
        for table in topic.run(np.random.default_rng(options.seed)):
            print(f"\n{table.markdown()}", flush=True)


if __name__ == "__main__":
    main()
