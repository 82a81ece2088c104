"""Find the density of greatest entropy that has the given moments or means.

Numbers are exact: 0.1 is one tenth, and 1/3 and pi/2 are allowed. The mean of a
comparison is its probability. The support is the real line unless one is given.
"""

import argparse

from symme.cli.arguments import add_problem, read_problem
from symme.cli.output import Output
from symme.cli.summary import summarise

SUMMARY = "find the density that has given moments or means"
EXAMPLES = (
    "symme solve 1 0.4 0.2 --support 0 1",
    'symme solve "x=2" "log(x)=0.42" --support 0 inf',
    'symme solve "x=0.3" "x<=0.5=0.9" --support 0 1 --json',
    'symme solve "x=4.5" --points 1 2 3 4 5 6',
    'symme solve "x=1" --prior "exp(-x**2/2)"',
)

add_arguments = add_problem


def run(options: argparse.Namespace) -> Output:
    from symme.exact.solving import solve

    return summarise(solve(**read_problem(options)))
