"""The parser, and the arguments that commands share."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from symme.errors import InputError

# The last = sign, unless it belongs to a comparison.
_EQUATION = re.compile(r"(.*[^<>=!])=([^=]*)", re.DOTALL)
_ERROR = re.compile(r"\+-|\+/-|±")
_STATISTICS = {"mean", "std", "skewness", "excess_kurtosis", "pearson_kurtosis", "kurtosis"}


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


def add_domain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--support", nargs=2, metavar=("A", "B"), help="the interval; an end may be -inf or inf"
    )
    parser.add_argument(
        "--range",
        dest="ranges",
        action="append",
        nargs=3,
        metavar=("NAME", "A", "B"),
        help="in place of --support, the interval of each of two to four variables",
    )
    parser.add_argument("--points", nargs="+", metavar="X", help="a discrete variable's values")
    parser.add_argument(
        "--prior", nargs="+", metavar="Q", help="a formula, or a weight for each of the points"
    )


def add_problem(parser: argparse.ArgumentParser, more: str = "") -> None:
    """Add the arguments that `read_problem` reads."""
    parser.add_argument(
        "constraints",
        nargs="+",
        metavar="CONSTRAINT",
        help="the moments 1 E[x] E[x**2] ..., means as FORMULA=VALUE, or mean=, std=, skewness="
        f" and excess_kurtosis={more}",
    )
    add_domain(parser)


def whole(least: int, most: int) -> Callable[[str], int]:
    """The type of an argument that is a whole number within limits."""

    def count(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most:,}")
        return int(text)

    return count


def read_domain(options: argparse.Namespace) -> dict[str, Any]:
    prior, ranges = options.prior, {name: ends for name, *ends in options.ranges or ()}
    if ranges and (options.support or len(ranges) < len(options.ranges)):
        raise InputError("Give either --support, or one --range for each variable.")
    return {
        "support": ranges or options.support,
        "points": options.points,
        "prior": prior[0] if prior and len(prior) == 1 else prior,
    }


def read_problem(options: argparse.Namespace) -> dict[str, Any]:
    """The constraints and their domain. Numbers stay text, which the library reads exactly."""
    return {"constraints": _read_constraints(options.constraints), **read_domain(options)}


def read_uncertain(options: argparse.Namespace) -> dict[str, Any]:
    """`read_problem`, where a value may be an interval A..B or have a standard error, A+-E."""
    problem = read_problem(options)
    stated = problem["constraints"]
    if not isinstance(stated, dict | list):
        return problem
    named = isinstance(stated, dict)
    values: dict[Any, Any] = {}
    errors = {}
    for name, text in stated.items() if isinstance(stated, dict) else enumerate(stated):
        values[name], *error = _ERROR.split(text)
        ends = text.split("..")
        if len(error) + len(ends) > 2 or "..." in text or not all(map(str.strip, ends + error)):
            raise InputError(
                f"The value {text!r:.60} is not a number, an interval such as 0.2..0.3 or"
                " 0.2..inf, or a number with its error such as 0.25+-0.01."
            )
        if error:
            errors[name] = error[0]
        elif len(ends) == 2:
            values[name] = tuple(ends)
    problem["constraints"] = values if named else list(values.values())
    return {**problem, "errors": errors} if errors else problem


def _read_constraints(words: list[str]) -> Any:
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
    return _read_statistics(means) if _STATISTICS & means.keys() else means


def _read_statistics(values: dict[str, Any]) -> Any:
    from symme.problem.moments import Moments

    if not {"mean", "std"} <= values.keys() <= _STATISTICS:
        raise InputError(
            "Give both mean= and std=, and with them only skewness= and excess_kurtosis= or"
            ' pearson_kurtosis=. Alone or among formulas, a mean is "x=VALUE".'
        )
    return Moments.from_standardized(**values)
