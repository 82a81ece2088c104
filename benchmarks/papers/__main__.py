"""Reproduce a paper's experiments: save its figures, and print its tables as Markdown."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from benchmarks import papers
from benchmarks.__main__ import describe_machine, pin_blas


def main() -> None:
    known = [found.name for found in pkgutil.iter_modules(papers.__path__) if found.name[0] != "_"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("paper", choices=known)
    parser.add_argument(
        "--into",
        type=Path,
        default=Path(__file__).parents[2] / "docs" / "figures",
        metavar="FOLDER",
        help="where to save the figures; by default docs/figures",
    )
    options = parser.parse_args()
    options.into.mkdir(parents=True, exist_ok=True)
    pin_blas()
    print(describe_machine())
    for section in importlib.import_module(f"{papers.__name__}.{options.paper}").run(options.into):
        print(f"\n{section}", flush=True)


if __name__ == "__main__":
    main()
