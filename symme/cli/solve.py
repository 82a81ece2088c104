"""Find the density of greatest entropy that has the given moments or means.

Numbers are exact: 0.1 is one tenth, and 1/3 and pi/2 are allowed. The mean of a
comparison is its probability. The support is the real line unless one is given.
"""

import argparse
from typing import Any

from symme.cli.approximation import add_algorithm, summarise_approximation
from symme.cli.arguments import add_problem, read_problem
from symme.cli.output import Output, aligned
from symme.cli.summary import summarise

SUMMARY = "find the density that has given moments or means"
EXAMPLES = (
    "symme solve 1 0.4 0.2 --support 0 1",
    "symme solve 1 0.4 0.2 --support 0 1 --digits 50",
    "symme solve 1 0.4 0.22 0.14 --support 0 1 --algorithm 2",
    'symme solve "x=2" "log(x)=0.42" --support 0 inf',
    'symme solve "x=0.3" "x<=0.5=0.9" --support 0 1 --json',
    'symme solve "x=4.5" --points 1 2 3 4 5 6',
    'symme solve "x=1" --prior "exp(-x**2/2)"',
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem(parser)
    method = parser.add_mutually_exclusive_group()
    add_algorithm(method)
    method.add_argument("--digits", type=int, metavar="N", help="solve to this many digits")


def run(options: argparse.Namespace) -> Output:
    from symme.exact.solving import solve

    if options.algorithm is not None:
        return summarise_approximation(options.algorithm, read_problem(options))
    if options.digits is not None:
        return _precisely(read_problem(options), options.digits)
    return summarise(solve(**read_problem(options)))


def _precisely(problem: dict[str, Any], digits: int) -> Output:
    """Numbers are text even in JSON, whose readers would round them to floats."""
    from mpmath import nstr

    from symme.precise.reference import reference

    found = reference(**problem, digits=digits)
    statistics = {key: nstr(getattr(found, key)(), digits) for key in ("mean", "std", "entropy")}
    names = ["1", *found.problem.names]
    # Terms of the exponent may cancel, so the multipliers need more digits than the density.
    multipliers = [nstr(each, digits + found.polished.lost) for each in found.multipliers]
    factor = "" if found.problem.prior is None else "prior * "
    sections = [
        f"The density on {found.problem.support}, to {digits} digits",
        aligned(list(statistics.items())),
        f"f(x) = {factor}exp(-sum of multiplier * constraint)",
        aligned([("constraint", "multiplier"), *zip(names, multipliers, strict=True)]),
    ]
    facts = {"digits": digits, **statistics, "constraints": names, "multipliers": multipliers}
    return Output("\n\n".join(sections), facts)
