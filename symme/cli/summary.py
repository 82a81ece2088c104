"""The summary of a density."""

import math
from collections.abc import Sequence
from typing import Any

from symme.cli.output import Output, aligned

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


def summarise_reference(found: Any, levels: Sequence[str]) -> Output:
    """Numbers are text even in JSON, whose readers would round them to floats."""
    from mpmath import nstr

    digits = found.digits
    statistics = {key: nstr(getattr(found, key)(), digits) for key in ("mean", "std", "entropy")}
    quantiles = {level: nstr(found.ppf(level), digits) for level in levels}
    names = ["1", *found.problem.names]
    # Terms of the exponent may cancel, so the multipliers need more digits than the density.
    multipliers = [nstr(each, digits + found.polished.lost) for each in found.multipliers]
    factor = "" if found.problem.prior is None else "prior * "
    sections = [
        f"The density on {found.problem.domain}, to {digits} digits",
        aligned([*statistics.items(), *((f"{p} quantile", q) for p, q in quantiles.items())]),
        f"f(x) = {factor}exp(-sum of multiplier * constraint)",
        aligned([("constraint", "multiplier"), *zip(names, multipliers, strict=True)]),
    ]
    facts = {"digits": digits, **statistics, "constraints": names, "multipliers": multipliers}
    return Output("\n\n".join(sections), {**facts, "quantiles": quantiles})


def summarise(density: Any, levels: Sequence[float]) -> Output:
    problem = density.problem
    facts: dict[str, Any] = {
        "support": [float(problem.domain.lower), float(problem.domain.upper)],
        "mass": 1.0 if problem.targets.sampled else float(density.mass),
        "entropy": float(density.entropy()),
        "mean": float(density.mean()),
        "std": float(density.std()),
        "quantiles": {str(p): float(q) for p, q in zip(levels, density.ppf(levels), strict=True)},
    }
    kind, factor = (
        ("Maximum-entropy", "") if problem.prior is None else ("Minimum cross-entropy", "prior * ")
    )
    sections = [
        f"{kind} density on {problem.domain}",
        statistics(facts),
        f"f(x) = {factor}exp(-sum of multiplier * constraint)",
        *accuracy(density, problem, facts),
    ]
    return Output("\n\n".join(sections), facts)


def accuracy(density: Any, problem: Any, facts: dict[str, Any]) -> list[str]:
    """The sections on the multipliers and the report, whose figures are added to `facts`."""
    report = density.report
    facts |= {
        "constraints": ["1", *problem.names],
        "multipliers": [float(multiplier) for multiplier in density.multipliers],
        "residuals": {name: float(gap) for name, gap in report.residuals.items()},
        "iterations": int(report.iterations),
        "error": float(report.error),
        "sensitivity": float(report.sensitivity),
    }
    sections = [
        _multipliers(facts, [1, *density.means()]),
        f"Newton took {facts['iterations']} steps. The estimated error is {facts['error']:.1g}"
        f" {report.measure}.",
    ]
    if facts["sensitivity"]:
        sections[-1] += f"\nRounding of the input could move f by {facts['sensitivity']:.1g} of it."
    if report.moved:
        facts["moved"] = {name: float(shift) for name, shift in report.moved.items()}
        shifts = [(name, f"{shift:+.6g}") for name, shift in facts["moved"].items()]
        sections.insert(-1, aligned([("uncertain value", "moved by"), *shifts]))
    return sections


def statistics(facts: dict[str, Any]) -> str:
    quantiles = facts["quantiles"]
    # Data far from zero needs more digits for its quantiles to differ.
    offset = abs(facts["mean"]) / facts["std"] if 0 < facts["std"] < math.inf else 1
    digits = min(17, 6 + int(math.log10(max(offset, 1))))
    rows = [
        ("mean", f"{facts['mean']:.{digits}g}"),
        ("std", f"{facts['std']:.6g}"),
        ("entropy", f"{facts['entropy']:.6g} nats"),
        *((f"{100 * float(p):.12g}% quantile", f"{q:.{digits}g}") for p, q in quantiles.items()),
    ]
    if facts["mass"] != 1:
        rows.insert(0, ("mass", f"{facts['mass']:.15g} (f is normalised to 1)"))
    return aligned(rows)


def _multipliers(facts: dict[str, Any], means: list[float]) -> str:
    residuals = {name: f"{gap: .1e}" for name, gap in facts["residuals"].items()}
    # Terms of the exponent cancel, so every digit of a multiplier matters.
    rows = [
        (name, f"{weight: }", f"{mean: .6g}", residuals.get(name, ""))
        for name, weight, mean in zip(
            facts["constraints"], facts["multipliers"], means, strict=True
        )
    ]
    return aligned([("constraint", " multiplier", " mean", " residual"), *rows])
