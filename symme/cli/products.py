"""What `solve` and `fit` make of a result: quantiles, a table, draws, a plot and a saved file."""

import argparse
import io
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from symme.cli.approximation import add_algorithm, summarise_approximation
from symme.cli.arguments import whole
from symme.cli.delivery import write_bytes
from symme.cli.joint import describe_joint
from symme.cli.output import Output, aligned
from symme.cli.summary import LEVELS, summarise, summarise_reference
from symme.errors import InputError

TABLE_ROWS = 201
MOST_ROWS = 10_000_000
TAIL = 1e-4
"""The probability that a table leaves out at an infinite end."""


class Layer(NamedTuple):
    """One result in a plot."""

    result: Any
    samples: Any = None
    weights: Any = None
    label: str | None = None


def add_method(parser: argparse.ArgumentParser) -> None:
    method = parser.add_mutually_exclusive_group()
    add_algorithm(method)
    method.add_argument("--digits", type=int, metavar="N", help="solve to this many digits")


def add_files(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--plot", metavar="FILE", help="draw it, as png, svg or pdf")
    parser.add_argument("--save", metavar="FILE", help="save it as JSON, for symme.load or verify")


def add_products(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to make of the density")
    group.add_argument("--quantiles", nargs="+", metavar="P", help="report these, as 0.5 0.99")
    group.add_argument("--at", nargs="+", metavar="X", help="report the pdf and cdf here")
    sheet = group.add_mutually_exclusive_group()
    sheet.add_argument(
        "--table",
        nargs="?",
        const=TABLE_ROWS,
        type=whole(2, MOST_ROWS),
        metavar="N",
        help=f"print CSV of the pdf and cdf, at N points ({TABLE_ROWS}) or those of --at",
    )
    sheet.add_argument(
        "--draws", type=whole(1, MOST_ROWS), metavar="N", help="print N draws as CSV"
    )
    group.add_argument("--seed", type=whole(0, 2**64), metavar="S", help="makes draws repeatable")
    add_files(group)


def describe(result: Any, options: argparse.Namespace, random: Any = None) -> Output:
    """The summary, with what the options add. Groups share one generator, `random`."""
    import numpy as np

    levels = _levels(options.quantiles) if options.quantiles else LEVELS
    if hasattr(getattr(result, "density", result), "marginal"):
        return describe_joint(result, options, list(levels) if options.quantiles else [])
    precise = options.digits is not None
    density = result.density if precise else result
    if precise:
        output = summarise_reference(result, options.quantiles or ())
    elif options.algorithm is not None:
        output = summarise_approximation(result, levels)
    else:
        output = summarise(result, levels)
    text, facts, sheet = output.text, dict(output.facts), None
    if (band := getattr(options, "band", None)) is not None:
        lower, upper = result.band("ppf", levels, band)
        limits = dict(
            zip(map(str, levels), zip(lower.tolist(), upper.tolist(), strict=True), strict=True)
        )
        facts |= {"quantile_limits": limits, "standard_errors": result.standard_errors.tolist()}
        rows = [(level, f"{low:.10g}", f"{high:.10g}") for level, (low, high) in limits.items()]
        text += f"\n\nConfidence limits at {100 * band:g}%\n\n"
        text += aligned([("quantile", "lower", "upper"), *rows])

    def tabulate(places: list[Any]) -> dict[str, list[Any]]:
        table = _table(result, density, places)
        for kind in () if band is None else ("pdf", "cdf"):
            lower, upper = result.band(kind, table["x"], band)
            table |= {f"{kind}_lower": lower.tolist(), f"{kind}_upper": upper.tolist()}
        return table

    if options.at:
        facts["at"] = columns = tabulate(options.at)
        cells = [[x if precise else f"{x:.10g}" for x in column] for column in columns.values()]
        text += "\n\n" + aligned([list(columns), *zip(*cells, strict=True)])
    if choice := getattr(result, "choice", None):
        facts["choice"] = str(choice)
        text += f"\n\n{choice}"
    if options.table:
        table = facts.get("at") or tabulate(_grid(density, options.table))
        sheet = facts["table"] = table
    if options.draws:
        draws = density.rvs(options.draws, random or np.random.default_rng(options.seed))
        facts["draws"] = draws.tolist()
        sheet = {"x": facts["draws"]}
    return replace(output, text=text, facts=facts, sheet=sheet)


def _numbers(words: Sequence[str], what: str) -> list[float]:
    from symme.problem.arguments import read_bound

    try:
        return [float(read_bound(word, what)) for word in words]
    except OverflowError:
        raise InputError(f"{what} is too large for a float.") from None


def _levels(words: Sequence[str]) -> list[float]:
    levels = _numbers(words, "A level of --quantiles")
    if wrong := [level for level in levels if not 0 <= level <= 1]:
        raise InputError(f"--quantiles takes levels from 0 to 1, such as 0.95; not {wrong[0]:g}.")
    return levels


def _grid(density: Any, count: int) -> list[Any]:
    import numpy as np

    if hasattr(density, "pmf"):
        return density.points.tolist()
    lower, upper = density.support()
    lower = lower if math.isfinite(lower) else density.ppf(TAIL)
    upper = upper if math.isfinite(upper) else density.isf(TAIL)
    # Weighting the ends gives 0.3 where adding steps gives 0.30000000000000004.
    steps = np.arange(1, count - 1)
    inner = (lower * (count - 1 - steps) + upper * steps) / (count - 1)
    return [float(lower), *inner.tolist(), float(upper)]


def _table(result: Any, density: Any, places: list[Any]) -> dict[str, list[Any]]:
    name = "pmf" if hasattr(density, "pmf") else "pdf"
    if result is density:
        x = _numbers(places, "A value of --at") if isinstance(places[0], str) else places
        return {"x": x, name: result.pdf(x).tolist(), "cdf": result.cdf(x).tolist()}
    from mpmath import nstr

    from symme.problem.arguments import read_bound

    # Each row holds to every digit at x as it is printed, so x is read back from its text.
    texts = list(map(str, places))
    if name == "pmf" and not isinstance(places[0], str):
        texts = list(map(str, result.problem.domain.values))
    exact = [read_bound(text, "A value of --at") for text in texts]
    pdf, cdf = ([nstr(f(x), result.digits) for x in exact] for f in (result.pdf, result.cdf))
    return {
        "x": list(map(str, exact)) if isinstance(places[0], str) else texts,
        name: pdf,
        "cdf": cdf,
    }


def files_of(
    result: Any,
    options: argparse.Namespace,
    layers: Sequence[Layer] = (),
    names: Sequence[str] | None = None,
) -> dict[str, Callable[[str], None]]:
    """The writers of --save, unless `result` is None, and of --plot, which shows any `layers`."""
    files = {}
    if options.save and result is not None:
        files[options.save] = result.save
    if options.plot:
        picture = _picture(options.plot, layers or [Layer(result)], names)
        files[options.plot] = lambda path: write_bytes(path, picture)
    return files


def _picture(path: str, layers: Sequence[Layer], names: Sequence[str] | None) -> bytes:
    from symme._core.extras import require

    figure = require("matplotlib.figure", "--plot").Figure(layout="constrained")
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in figure.canvas.get_supported_filetypes() or kind == "pgf":
        raise InputError(f"The name {path} shows no format. End it in .png, .svg or .pdf.")
    ax = figure.subplots()
    for result, samples, weights, label in layers:
        result.plot(samples, ax, weights=weights, label=label, names=names)
    stream = io.BytesIO()
    figure.savefig(stream, format=kind, dpi=150)
    return stream.getvalue()
