"""The parser, and the arguments that commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from symme.errors import InputError

if TYPE_CHECKING:
    from symme.problem.moments import Moments

# The last = sign, unless it belongs to a comparison.
_EQUATION = re.compile(r"(.*[^<>=!])=([^=]*)", re.DOTALL)
_ERROR = re.compile(r"\+-|\+/-|±")
_STATISTICS = {"mean", "std", "skewness", "excess_kurtosis", "pearson_kurtosis", "kurtosis"}
_UNIVARIATE = ("algorithm", "points", "prior", "table", "at", "band", "by", "formulas", "discrete")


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


def add_method(parser: argparse.ArgumentParser) -> None:
    method = parser.add_mutually_exclusive_group()
    method.add_argument(
        "--algorithm",
        type=int,
        metavar="N",
        help="approximate by Algorithm N (1, 2, 3, ...), which may go negative",
    )
    method.add_argument("--digits", type=int, metavar="N", help="solve to this many digits")


def whole(least: int, most: int) -> Callable[[str], int]:
    """The type of an argument that is a whole number within limits."""

    def count(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most:,}")
        return int(text)

    return count


def read_domain(options: argparse.Namespace) -> dict[str, Any]:
    """The library's `support`, `points` and `prior`."""
    ranges = {name: ends for name, *ends in options.ranges or ()}
    if ranges and (options.support or len(ranges) < len(options.ranges)):
        raise InputError("Give either --support, or one --range for each variable.")
    prior = options.prior
    if prior and len(prior) == 1:
        prior = prior[0]
    return {"support": ranges or options.support, "points": options.points, "prior": prior}


def read_problem(options: argparse.Namespace) -> dict[str, Any]:
    """The constraints and their domain. Numbers stay text, which the library reads exactly."""
    return {"constraints": _read_constraints(options.constraints), **read_domain(options)}


def read_uncertain(options: argparse.Namespace) -> dict[str, Any]:
    """`read_problem`, where a value may be an interval A..B or have a standard error, A+-E."""
    problem = read_problem(options)
    stated = problem["constraints"]
    if not isinstance(stated, dict | list):
        return problem
    texts = stated if isinstance(stated, dict) else dict(enumerate(stated))
    values, errors = {}, {}
    for name, text in texts.items():
        values[name], error = _read_value(text)
        if error is not None:
            errors[name] = error
    problem["constraints"] = values if isinstance(stated, dict) else list(values.values())
    return {**problem, "errors": errors} if errors else problem


def read_means(words: list[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The value of each formula over a table's columns, or None if it has none; and any errors."""
    values: dict[str, Any] = {}
    errors = {}
    for word in words:
        match = _EQUATION.fullmatch(word)
        # An = sign may also stand within a label or a name.
        stated = match if match and not set(match[2]) & set("'\"`") else None
        if (formula := (stated[1] if stated else word).strip()) in values:
            raise InputError(f"The mean of {formula} is given twice. Give it once.")
        values[formula], error = _read_value(stated[2]) if stated else (None, None)
        if error is not None:
            errors[formula] = error
    return values, errors


def _read_value(text: str) -> tuple[str | tuple[str, ...], str | None]:
    """A number or the ends of an interval, and any standard error."""
    value, *errors = _ERROR.split(text)
    ends = text.split("..")
    pieces = ends + errors
    if len(pieces) > 2 or "..." in text or not all(map(str.strip, pieces)):
        raise InputError(
            f"The value {text!r:.60} is not a number, an interval such as 0.2..0.3 or"
            " 0.2..inf, or a number with its error such as 0.25+-0.01."
        )
    if len(ends) == 2:
        return tuple(ends), None
    return value, errors[0] if errors else None


def _read_constraints(words: list[str]) -> list[str] | dict[str, str] | Moments:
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


def _read_statistics(values: dict[str, Any]) -> Moments:
    from symme.problem.moments import Moments

    if not {"mean", "std"} <= values.keys() <= _STATISTICS:
        raise InputError(
            "Give both mean= and std=, and with them only skewness= and excess_kurtosis= or"
            ' pearson_kurtosis=. Alone or among formulas, a mean is "x=VALUE".'
        )
    return Moments.from_standardized(**values)


def refuse_univariate_options(options: argparse.Namespace) -> None:
    """Refuse the options that mean nothing for a joint density."""
    for name in _UNIVARIATE:
        if getattr(options, name, None) is not None:
            flag = "constraints" if name == "formulas" else name
            raise InputError(f"--{flag} is for one variable. Leave it out, or use one variable.")
