"""What `solve` and `fit` make of a result: quantiles, a table, draws, a plot and a saved file."""

from __future__ import annotations

import argparse
import io
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from symme.cli import summary
from symme.cli.arguments import whole
from symme.cli.output import Output, Sheet, Writers, aligned, write_bytes
from symme.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable

    from matplotlib.axes import Axes
    from numpy.random import Generator

    from symme._core.numbers import Floats
    from symme.approximations.approximation import Approximation
    from symme.distributions.atoms import DensityWithAtoms
    from symme.distributions.blend import JointBlend
    from symme.distributions.joint import JointDensity
    from symme.distributions.maxent import Density, DiscreteDensity, MaximumEntropy
    from symme.references.joint import JointReference
    from symme.references.reference import Reference
    from symme.results import Result

    Answer = MaximumEntropy | Approximation | Reference | JointDensity | JointReference

TABLE_ROWS = 201
MAX_ROWS = 10_000_000
"""A table or a list of draws is built whole in memory before it is printed."""
TAIL = 1e-4
"""The probability that a table leaves out at an infinite end."""


class Layer(NamedTuple):
    """One result in a plot."""

    result: Result
    samples: Floats | None = None
    weights: Floats | None = None
    label: str | None = None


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
        type=whole(2, MAX_ROWS),
        metavar="N",
        help=f"print CSV of the pdf and cdf, at N points ({TABLE_ROWS}) or those of --at",
    )
    sheet.add_argument("--draws", type=whole(1, MAX_ROWS), metavar="N", help="print N draws as CSV")
    group.add_argument("--seed", type=whole(0, 2**64), metavar="S", help="makes draws repeatable")
    add_files(group)


def describe(
    result: Answer, options: argparse.Namespace, random: Generator | None = None
) -> Output:
    """The summary, with what the options add. Groups share one generator, `random`."""
    import numpy as np

    joint = hasattr(result, "marginal") or hasattr(getattr(result, "density", None), "marginal")
    output = _describe_joint(result, options) if joint else _describe_univariate(result, options)
    if not options.draws:
        return output
    density = getattr(result, "density", result)
    draws = cast("JointDensity | Density", density).rvs(
        options.draws, random or np.random.default_rng(options.seed)
    )
    facts = {**output.facts, "draws": draws.tolist()}
    if joint:
        sheet = dict(zip(facts["variables"], draws.T.tolist(), strict=True))
    else:
        sheet = {"x": facts["draws"]}
    return replace(output, facts=facts, sheet=sheet)


# The options tell which kind of result it is. `isinstance` would import the code of every kind.


def _describe_joint(result: Answer, options: argparse.Namespace) -> Output:
    levels = _levels(options.quantiles or ())
    if hasattr(result, "parts"):
        return summary.summarise_blend(cast("JointBlend", result), levels)
    if options.digits is None:
        return summary.summarise_joint(cast("JointDensity", result), levels)
    return summary.summarise_joint_reference(cast("JointReference", result), levels)


def _describe_univariate(result: Answer, options: argparse.Namespace) -> Output:
    levels = _levels(options.quantiles) if options.quantiles else summary.LEVELS
    precise = options.digits is not None
    if precise:
        output = summary.summarise_reference(cast("Reference", result), options.quantiles or ())
    elif options.algorithm is not None:
        output = summary.summarise_approximation(cast("Approximation", result), levels)
    elif hasattr(result, "smooth"):
        output = summary.summarise_with_atoms(cast("DensityWithAtoms", result), levels)
    else:
        output = summary.summarise(cast("MaximumEntropy", result), levels)
    sections, facts, sheet = [output.text], dict(output.facts), None
    if (band := getattr(options, "band", None)) is not None:
        sections += _confidence_limits(cast("Density", result), levels, band, facts)
    if options.at:
        facts["at"] = columns = _table(result, options.at, precise, band)
        cells = [[x if precise else f"{x:.10g}" for x in column] for column in columns.values()]
        sections.append(aligned([list(columns), *zip(*cells, strict=True)]))
    if choice := getattr(result, "choice", None):
        facts["choice"] = str(choice)
        sections.append(str(choice))
    if options.table:
        sheet = facts["table"] = facts.get("at") or _table(result, options.table, precise, band)
    return Output("\n\n".join(sections), facts, sheet)


def _confidence_limits(
    density: Density, levels: Sequence[float], band: float, facts: dict[str, Any]
) -> list[str]:
    """The sections on the limits of the quantiles, which are added to `facts`."""
    lower, upper = density.band("ppf", levels, band)
    limits = summary.by_level(levels, list(zip(lower.tolist(), upper.tolist(), strict=True)))
    facts |= {"quantile_limits": limits, "standard_errors": density.standard_errors.tolist()}
    rows = [(level, f"{low:.10g}", f"{high:.10g}") for level, (low, high) in limits.items()]
    heading = f"Confidence limits at {100 * band:g}%"
    return [heading, aligned([("quantile", "lower", "upper"), *rows])]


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


def _grid(density: MaximumEntropy, count: int) -> list[float]:
    import numpy as np

    if hasattr(density, "pmf"):
        return sorted(cast("DiscreteDensity", density).points.tolist())
    lower, upper = density.support()
    lower = lower if math.isfinite(lower) else density.ppf(TAIL)
    upper = upper if math.isfinite(upper) else density.isf(TAIL)
    # Weighting the ends gives 0.3 where adding steps gives 0.30000000000000004.
    steps = np.arange(1, count - 1)
    inner = (lower * (count - 1 - steps) + upper * steps) / (count - 1)
    return [float(lower), *inner.tolist(), float(upper)]


def _table(result: Answer, rows: list[str] | int, precise: bool, band: float | None) -> Sheet:
    """The pdf and cdf at the values of --at, or on a grid with this many rows."""
    if precise:
        return _precise_table(cast("Reference", result), rows)
    density = cast("Density", result)
    x = _grid(density, rows) if isinstance(rows, int) else _numbers(rows, "A value of --at")
    name = "pmf" if hasattr(density, "pmf") else "pdf"
    table = {"x": x, name: density.pdf(x).tolist(), "cdf": density.cdf(x).tolist()}
    if band is not None:
        for kind in ("pdf", "cdf"):
            lower, upper = density.band(kind, x, band)
            table |= {f"{kind}_lower": lower.tolist(), f"{kind}_upper": upper.tolist()}
    return table


def _precise_table(found: Reference, rows: list[str] | int) -> Sheet:
    """Each row holds to every digit at x as it is printed, so x is read back from its text."""
    from mpmath import nstr

    from symme.problem.arguments import read_bound
    from symme.problem.domains import Points

    domain = found.problem.domain
    if not isinstance(rows, int):
        texts = rows
    elif isinstance(domain, Points):
        texts = list(map(str, domain.values))
    else:
        texts = list(map(str, _grid(found.density, rows)))
    exact = [read_bound(text, "A value of --at") for text in texts]
    name = "pmf" if isinstance(domain, Points) else "pdf"
    return {
        "x": texts if isinstance(rows, int) else list(map(str, exact)),
        name: [nstr(found.pdf(x), found.digits) for x in exact],
        "cdf": [nstr(found.cdf(x), found.digits) for x in exact],
    }


def files_of(
    result: Result | None,
    options: argparse.Namespace,
    layers: Sequence[Layer],
    names: Sequence[str] | None = None,
) -> Writers:
    """What writes any `result` for --save, and a picture of the `layers` for --plot."""
    files: Writers = {}
    if options.save and result is not None:
        files[options.save] = result.save
    if options.plot:

        def draw(ax: Axes) -> None:
            for result, samples, weights, label in layers:
                result.plot(samples, ax, weights=weights, label=label, names=names)

        files[options.plot] = figure_writer(options.plot, draw)
    return files


def figure_writer(path: str, draw: Callable[[Axes], object]) -> Callable[[str], None]:
    """Draw a figure now, and give the function that writes it."""
    from symme._core.extras import require

    figure = require("matplotlib.figure", "--plot").Figure(layout="constrained")
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in figure.canvas.get_supported_filetypes() or kind == "pgf":
        raise InputError(f"The name {path} shows no format. End it in .png, .svg or .pdf.")
    draw(figure.subplots())
    stream = io.BytesIO()
    figure.savefig(stream, format=kind, dpi=150)
    return lambda target: write_bytes(target, stream.getvalue())
