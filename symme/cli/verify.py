"""Count the correct digits of an answer, against a reference of higher precision.

The answer is the multipliers of f = exp(-m0 - m1*g1 - ...), or a formula for f.
With neither, it is the one that `symme solve` gives. A file that --save wrote
holds both a problem and its answer.
"""

import argparse
import dataclasses
import os
from typing import Any

from symme.cli.arguments import add_problem, read_uncertain
from symme.cli.output import Output
from symme.errors import InputError

SUMMARY = "count the correct digits of an answer, or prove them"
USAGE = "{CONSTRAINT ... | SAVED.json}"
EXAMPLES = (
    "symme verify 1 0.4 0.2 --support 0 1",
    "symme verify 1 0 1 --multipliers 0.9189385 0 0.5",
    'symme verify "x=2" --support 0 inf --pdf "exp(-x/2)/2" --json',
    "symme verify 1 0.4 0.2 --support 0 1 --certify",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem(parser)
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument(
        "--multipliers", nargs="+", metavar="M", help="one for the mass, then one a constraint"
    )
    answer.add_argument("--pdf", metavar="FORMULA", help="a density, as a formula in the variables")
    parser.add_argument(
        "--digits", type=int, metavar="N", help="the most digits to check; those to prove"
    )
    parser.add_argument("--certify", action="store_true", help="add a proof; needs python-flint")


def run(options: argparse.Namespace) -> Output:
    from symme.references.certify import certify
    from symme.references.verify import verify

    question = {**_question(options), "digits": options.digits}
    found = verify(**question)
    text, facts = str(found), dataclasses.asdict(found)
    if options.certify:
        proof = certify(**question)
        text += f"\n\n{proof}"
        facts["enclosures"] = dict(zip(proof.names, proof.balls, strict=True))
    return Output(text, facts)


def _question(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `verify`: the answer, and the problem unless the answer holds it."""
    import symme

    word = options.constraints[0]
    if len(options.constraints) == 1 and (word.lower().endswith(".json") or os.path.isfile(word)):
        for name in ("support", "ranges", "points", "prior", "multipliers", "pdf"):
            if getattr(options, name) is not None:
                flag = "range" if name == "ranges" else name
                raise InputError(f"{word} holds its problem and its answer. Leave out --{flag}.")
        return {"candidate": symme.load(word)}
    problem = read_uncertain(options)
    if "errors" in problem and options.certify:
        raise InputError("--certify cannot take values with errors. Leave it out.")
    if options.multipliers is not None:
        return {"candidate": options.multipliers, **problem}
    if options.pdf is not None:
        return {"candidate": options.pdf, **problem}
    return {"candidate": symme.solve(**problem)}
