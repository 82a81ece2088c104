"""Find the density of greatest entropy that has the given moments or means.

Numbers are exact: 0.1 is one tenth, and 1/3 and pi/2 are allowed. The mean of a
comparison is its probability. The support is the real line unless one is given.
A value may be an interval, 0.2..0.3, or have a standard error, 0.25+-0.01.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from symme.cli.arguments import add_method, add_problem, read_uncertain, refuse_univariate_options
from symme.cli.output import Output
from symme.cli.products import Layer, add_products, describe, files_of
from symme.errors import InputError

if TYPE_CHECKING:
    from symme.approximations.approximation import Approximation
    from symme.cli.products import Answer

SUMMARY = "find the density that has given moments or means"
USAGE = "CONSTRAINT ..."
EXAMPLES = (
    "symme solve 1 0.4 0.2 --support 0 1",
    "symme solve 1 0.4 0.2 --support 0 1 --digits 50",
    "symme solve 1 0.4 0.22 0.14 --support 0 1 --algorithm 2",
    'symme solve "x=2" "log(x)=0.42" --support 0 inf',
    'symme solve "x=0.3" "x<=0.5=0.9" --support 0 1 --json',
    "symme solve mean=10 std=2 skewness=1 excess_kurtosis=2",
    'symme solve "x=4.5" --points 1 2 3 4 5 6',
    'symme solve "x=1" --prior "exp(-x**2/2)"',
    'symme solve "x=0.2..0.3" "x**2=0.1+-0.01" --support 0 1',
    'symme solve "x*y=0.3" --range x 0 1 --range y 0 1',
    "symme solve 1 0.4 0.2 --support 0 1 --quantiles 0.5 0.99 --plot density.png",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem(parser)
    add_method(parser)
    add_products(parser)


def run(options: argparse.Namespace) -> Output:
    import symme

    problem = read_uncertain(options)
    if options.ranges:
        refuse_univariate_options(options)
    result: Answer
    if options.algorithm is not None:
        result = approximated(options.algorithm, problem)
    elif options.digits is not None:
        result = symme.reference(**problem, digits=options.digits)
    else:
        result = symme.solve(**problem)
    return replace(describe(result, options), files=files_of(result, options, [Layer(result)]))


def approximated(algorithm: int, statement: dict[str, Any]) -> Approximation:
    """Approximate the statement, and refuse its parts that the approximations do not take."""
    from symme.approximations.approximating import approximate

    for name, words in (("points", "--points"), ("prior", "--prior"), ("errors", "errors")):
        if statement.get(name) is not None:
            raise InputError(f"The approximations take no {words}. Leave --algorithm out.")
    given = {name: value for name, value in statement.items() if value is not None}
    return approximate(algorithm=algorithm, **given)
