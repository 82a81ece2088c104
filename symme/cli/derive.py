"""Derive the density of greatest entropy step by step, as Markdown or LaTeX.

Values, bounds and parameters may be symbols. A formula without a value gets the symbol
a_1, a_2, ... for its mean, and a lone 1 constrains only the mass. Among the points,
... stands for a run of integers.
"""

import argparse
import re
from typing import Any

from symme.cli.arguments import add_problem, read_domain, read_problem
from symme.cli.output import Output

SUMMARY = "derive the density symbolically, as Markdown or LaTeX"
USAGE = "CONSTRAINT ..."
EXAMPLES = (
    'symme derive x "x**2"',
    'symme derive x "log(x)" --support 0 inf --latex',
    'symme derive "x=mu" --support a b --brief',
    'symme derive "x=mu" --points 0 1 ... --json',
)
# An = that is no part of a comparison.
_VALUE = re.compile(r"(?<![<>=!])=(?!=)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem(parser, "; or bare formulas, as x 'log(x)'")
    parser.add_argument("--latex", action="store_true", help="print a LaTeX document")
    parser.add_argument("--brief", action="store_true", help="leave out the general argument")


def run(options: argparse.Namespace) -> Output:
    from symme.deriving.derivation import derive

    words = options.constraints
    if any(map(_VALUE.search, words)):
        arguments = read_problem(options)
    else:
        arguments = {"constraints": words, **read_domain(options)}
    derivation = derive(**arguments)
    document = derivation.document(brief=options.brief)
    text = document.to_latex() if options.latex else document.to_markdown()
    facts: dict[str, Any] = {
        "density": str(derivation.density),
        "partition": str(derivation.partition),
        "equations": list(map(str, derivation.equations)),
        "diverges": derivation.diverges,
        "closed_form": None,
    }
    if closed := derivation.closed_form:
        multipliers = None
        if closed.multipliers is not None:
            multipliers = {str(name): str(value) for name, value in closed.multipliers.items()}
        facts["closed_form"] = {
            "family": closed.family,
            "partition": str(closed.partition),
            "conditions": str(closed.conditions),
            "multipliers": multipliers,
            "admissible": None if closed.admissible is None else str(closed.admissible),
        }
    return Output(text.rstrip("\n"), facts)
