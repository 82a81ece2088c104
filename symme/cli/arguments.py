"""The parser, and the arguments that commands share."""

import argparse
import re
from typing import Any, NoReturn

from symme.errors import InputError

# The last = sign, unless it belongs to a comparison.
_EQUATION = re.compile(r"(.*[^<>=!])=([^=]*)", re.DOTALL)


class Parser(argparse.ArgumentParser):
    """Raises our own error, and reads -inf, -1/2 and -pi as values rather than options."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings
        )
        # Every option but -h has two dashes. argparse has no public setting for this.
        self._negative_number_matcher = re.compile(r"-[^-]")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def add_support(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--support", nargs=2, metavar=("A", "B"), help="the interval; an end may be -inf or inf"
    )


def add_problem(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `read_problem` reads."""
    parser.add_argument(
        "constraints",
        nargs="+",
        metavar="CONSTRAINT",
        help="the moments 1 E[x] E[x**2] ..., or means as FORMULA=VALUE",
    )
    add_support(parser)
    parser.add_argument("--points", nargs="+", metavar="X", help="a discrete variable's values")
    parser.add_argument(
        "--prior", nargs="+", metavar="Q", help="a formula, or a weight for each of the points"
    )


def read_problem(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `symme.solve`. Numbers stay text, which it reads exactly."""
    prior = options.prior
    return {
        "constraints": _read_constraints(options.constraints),
        "support": options.support,
        "points": options.points,
        "prior": prior[0] if prior and len(prior) == 1 else prior,
    }


def _read_constraints(words: list[str]) -> list[str] | dict[str, str]:
    if not any(sign in word for word in words for sign in "<=>"):
        return words
    means: dict[str, str] = {}
    for word in words:
        match = _EQUATION.fullmatch(word)
        if not (match and match[2].strip()):
            raise InputError(
                f"The constraint {word!r:.80} is not FORMULA=VALUE. Quote each one, as in"
                ' "log(x)=0.42" or "x<=0.5=0.9", and do not mix them with bare moments.'
            )
        if (formula := match[1].strip()) in means:
            raise InputError(f"The mean of {formula} is given twice. Give it once.")
        means[formula] = match[2]
    return means
