"""The summary of each kind of result, as text and as facts for --json."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from symme.cli.output import Output, aligned

if TYPE_CHECKING:
    from symme.approximations.approximation import Approximation
    from symme.distributions.atoms import DensityWithAtoms
    from symme.distributions.blend import JointBlend
    from symme.distributions.joint import JointDensity
    from symme.distributions.maxent import MaximumEntropy
    from symme.mixtures.mixture import Mixture
    from symme.problem.domains import Interval, Points
    from symme.problem.problem import Problem
    from symme.references.joint import JointReference
    from symme.references.reference import Reference

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)

_MOST_ATOMS = 20
"""Only the heaviest point masses are listed."""
_FLOAT_DIGITS = 17
"""More digits than these say nothing of a float."""


def summarise(density: MaximumEntropy, levels: Sequence[float]) -> Output:
    problem = density.problem
    domain = cast("Interval | Points", problem.domain)
    facts: dict[str, Any] = {
        "support": [float(domain.lower), float(domain.upper)],
        "mass": 1.0 if problem.targets.sampled else float(density.mass),
        "entropy": float(density.entropy()),
        "mean": float(density.mean()),
        "std": float(density.std()),
        "quantiles": by_level(levels, density.ppf(levels).tolist()),
    }
    kind = "Maximum-entropy" if problem.prior is None else "Minimum cross-entropy"
    sections = [
        f"{kind} density on {problem.domain}",
        _statistics(facts),
        _form(problem),
        *_accuracy(density, facts),
    ]
    return Output("\n\n".join(sections), facts)


def summarise_with_atoms(density: DensityWithAtoms, levels: Sequence[float]) -> Output:
    atoms = density.atoms
    facts: dict[str, Any] = {
        "support": list(density.support()),
        "mass": 1.0,
        **{key: float(getattr(density, key)()) for key in ("entropy", "mean", "std")},
        "quantiles": by_level(levels, density.ppf(levels).tolist()),
        "atoms": [{"value": value, "probability": mass} for value, mass in atoms.items()],
    }
    shown = sorted(sorted(atoms, key=lambda value: -atoms[value])[:_MOST_ATOMS])
    rows = [("point mass", "probability"), *((f"{x:.15g}", f"{atoms[x]:.6g}") for x in shown)]
    if others := len(atoms) - len(shown):
        rest = math.fsum(mass for value, mass in atoms.items() if value not in shown)
        rows.append((f"{others:,} more", f"{rest:.6g}"))
    sections = ["A distribution with point masses", _statistics(facts), aligned(rows)]
    if density.smooth is not None:
        smooth = summarise(density.smooth, levels)
        facts["smooth"] = {"probability": density.smooth_share, **smooth.facts}
        sections.append(f"The other values have a probability of {density.smooth_share:.6g}.")
        if density.smooth.choice:
            sections[-1] += f" Theirs is this:\n\n{smooth.text}"
    return Output("\n\n".join(sections), facts)


def summarise_reference(found: Reference, levels: Sequence[str]) -> Output:
    """Numbers are text even in JSON, whose readers would round them to floats."""
    from mpmath import nstr

    digits = found.digits
    statistics = {key: nstr(getattr(found, key)(), digits) for key in ("mean", "std", "entropy")}
    quantiles = {level: nstr(found.ppf(level), digits) for level in levels}
    facts: dict[str, Any] = {"digits": digits, **statistics}
    sections = [
        f"The density on {found.problem.domain}, to {digits} digits",
        aligned([*statistics.items(), *((f"{p} quantile", q) for p, q in quantiles.items())]),
        _form(found.problem),
        _precise_multipliers(found, found.polished.lost, facts),
    ]
    return Output("\n\n".join(sections), {**facts, "quantiles": quantiles})


def summarise_approximation(found: Approximation, levels: Sequence[float]) -> Output:
    algorithm = found.algorithm
    facts: dict[str, Any] = {
        "algorithm": algorithm,
        "support": list(found.support()),
        "mass": 1.0 if found.problem.targets.sampled else float(found.problem.targets.mass),
        "mean": float(found.mean()),
        "std": float(found.std()),
        "negative_mass": found.negative_mass,
        "coefficients": found.coefficients.tolist(),
        "entropy": None,
        "quantiles": None,
    }
    if found.negative_mass:
        body = aligned([(name, f"{facts[name]:.15g}") for name in ("mean", "std")]) + (
            f"\n\nIt is negative in places (an area of {found.negative_mass:.3g}), so it has no"
            " entropy or quantiles.\nLeave out --algorithm for the exact density."
        )
    else:
        facts["entropy"] = float(found.project().entropy())
        facts["quantiles"] = by_level(levels, found.ppf(levels).tolist())
        body = _statistics(facts)
    rows = [(str(j), f"{beta: }") for j, beta in enumerate(facts["coefficients"])]
    sections = [
        f"Approximation by Algorithm {algorithm} on {found.problem.domain}",
        body,
        aligned([("basis function", " coefficient"), *rows]),
    ]
    return Output("\n\n".join(sections), facts)


def summarise_joint(density: JointDensity, levels: Sequence[float]) -> Output:
    facts, statistics = _joint_statistics(density, levels)
    accuracy = _accuracy(density, facts)
    return Output("\n\n".join([_joint_heading(facts), *statistics, *accuracy]), facts)


def summarise_blend(blend: JointBlend, levels: Sequence[float]) -> Output:
    facts, (statistics, _) = _joint_statistics(blend, levels)
    pairs = zip(blend.weights[:-1], blend.parts, strict=False)
    facts["clusters"] = clusters = [
        {"weight": weight, "mean": part.mean().tolist(), "covariance": part.cov().tolist()}
        for weight, part in pairs
    ]
    rows = [(f"{c['weight']:.4g}", *(f"{mean:.10g}" for mean in c["mean"])) for c in clusters]
    sections = [
        f"A mixture of {len(clusters)} maximum-entropy densities, as no single one fits",
        statistics,
        aligned([("weight", *(f"mean of {name}" for name in blend.names)), *rows]),
    ]
    return Output("\n\n".join(sections), facts)


def summarise_joint_reference(found: JointReference, levels: Sequence[float]) -> Output:
    from mpmath import nstr

    facts, statistics = _joint_statistics(found.density, levels)
    facts |= {"digits": found.digits, "entropy": nstr(found.entropy(), found.digits)}
    multipliers = _precise_multipliers(found, found.lost, facts)
    return Output("\n\n".join([_joint_heading(facts), *statistics, multipliers]), facts)


def summarise_mixture(mixture: Mixture, names: list[str], sizes: list[int]) -> Output:
    """`sizes` counts the rows that each component is given."""

    def spread(mean: float, deviation: float) -> str:
        """The mean to the last digit shown of its deviation, however far it lies from zero."""
        digits = (
            4
            + math.floor(math.log10(max(abs(mean), deviation)))
            - math.floor(math.log10(deviation))
        )
        return f"{mean:.{min(digits, _FLOAT_DIGITS)}g} ± {deviation:.4g}"

    rows = [["component", "weight", "rows", *map(repr, names)]]
    for c, pair in enumerate(zip(mixture.means, mixture.deviations, strict=True)):
        rows.append([str(c), f"{mixture.weights[c]:.4g}", f"{sizes[c]:,}", *map(spread, *pair)])
    lines = [
        f"A {mixture.components}-component {mixture.structure} Gaussian mixture"
        f" of {sum(sizes):,} rows (mean ± standard deviation)",
        aligned(rows),
        f"Log-likelihood {mixture.log_likelihood:.3f}, AIC {mixture.aic:.3f},"
        f" BIC {mixture.bic:.3f}",
    ]
    if len(mixture.candidates) > 1:
        tried = ([str(count), f"{bic:.3f}"] for count, bic in mixture.candidates.items())
        lines.append(aligned([["components", "BIC"], *tried]))
    arrays = {name: getattr(mixture, name).tolist() for name in ("weights", "means", "covariances")}
    numbers = ("components", "kind", "samples", "log_likelihood", "aic", "bic", "candidates")
    facts = {name: getattr(mixture, name) for name in (*numbers, "structure")}
    return Output("\n\n".join(lines), {"columns": names, **facts, **arrays, "rows": sizes})


def by_level(levels: Sequence[float], values: Sequence[Any]) -> dict[str, Any]:
    """A value for each probability, keyed by text as JSON needs."""
    return dict(zip(map(str, levels), values, strict=True))


def _form(problem: Problem) -> str:
    factor = "" if problem.prior is None else "prior * "
    return f"f(x) = {factor}exp(-sum of multiplier * constraint)"


def _statistics(facts: dict[str, Any]) -> str:
    quantiles = facts["quantiles"]
    # Data far from zero needs more digits for its quantiles to differ.
    offset = abs(facts["mean"]) / facts["std"] if 0 < facts["std"] < math.inf else 1
    digits = min(_FLOAT_DIGITS, 6 + int(math.log10(max(offset, 1))))
    rows = [
        ("mean", f"{facts['mean']:.{digits}g}"),
        ("std", f"{facts['std']:.6g}"),
        ("entropy", f"{facts['entropy']:.6g} nats"),
        *((f"{100 * float(p):.12g}% quantile", f"{q:.{digits}g}") for p, q in quantiles.items()),
    ]
    if facts["mass"] != 1:
        rows.insert(0, ("mass", f"{facts['mass']:.15g} (f is normalised to 1)"))
    return aligned(rows)


def _joint_heading(facts: dict[str, Any]) -> str:
    sides = (f"{name} from {a:.15g} to {b:.15g}" for name, (a, b) in facts["support"].items())
    return f"Maximum-entropy density of {', '.join(sides)}\nentropy {facts['entropy']} nats"


def _joint_statistics(
    density: JointDensity | JointBlend, levels: Sequence[float]
) -> tuple[dict[str, Any], list[str]]:
    """The facts, and the sections on the statistics and on the density's form."""
    import numpy as np

    names, covariance = density.names, density.cov()
    quantiles = {}
    if levels:
        for name in names:
            quantiles[name] = by_level(levels, density.marginal(name).ppf(levels).tolist())
    facts: dict[str, Any] = {
        "variables": list(names),
        "support": {name: list(ends) for name, ends in density.support().items()},
        "entropy": float(density.entropy()) if hasattr(density, "entropy") else None,
        "mean": density.mean().tolist(),
        "std": np.sqrt(np.diag(covariance)).tolist(),
        "covariance": covariance.tolist(),
        "quantiles": quantiles,
    }
    rows = [("", *names)]
    rows += [(key, *(f"{value:.10g}" for value in facts[key])) for key in ("mean", "std")]
    with np.errstate(invalid="ignore"):  # a variance may be infinite
        correlations = covariance / np.outer(facts["std"], facts["std"])
    for name, row in zip(names, correlations, strict=True):
        rows.append((f"correlation with {name}", *(f"{value:.6g}" for value in row)))
    for level in levels:
        cells = [f"{quantiles[name][str(level)]:.10g}" for name in names]
        rows.append((f"{100 * level:.12g}% quantile", *cells))
    form = "f = exp(-sum of multiplier * constraint)"
    if warps := getattr(density, "warps", ()):
        facts["warps"] = {}
        form += " is the density of these, under the same names:"
        for name, warp in zip(names, warps, strict=True):
            facts["warps"][name] = {"centre": warp.centre, "scale": warp.scale}
            form += f"\n{name}: tanh(({name} {-warp.centre:+})/{warp.scale})"
    return facts, [aligned(rows), form]


def _accuracy(density: MaximumEntropy | JointDensity, facts: dict[str, Any]) -> list[str]:
    """The sections on the multipliers and the report, whose figures are added to `facts`."""
    report = density.report
    facts |= {
        "constraints": ["1", *density.problem.names],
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
    if hasattr(density, "remarks") and (remarks := density.remarks()):
        facts["remarks"] = remarks
        sections += remarks
    if report.moved:
        facts["moved"] = {name: float(shift) for name, shift in report.moved.items()}
        shifts = [(name, f"{shift:+.6g}") for name, shift in facts["moved"].items()]
        sections.insert(1, aligned([("uncertain value", "moved by"), *shifts]))
    return sections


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


def _precise_multipliers(
    found: Reference | JointReference, lost_digits: int, facts: dict[str, Any]
) -> str:
    """The section on a reference's multipliers, which are added to `facts`."""
    from mpmath import nstr

    names = ["1", *found.problem.names]
    # Terms of the exponent may cancel, so the multipliers need more digits than the density.
    multipliers = [nstr(each, found.digits + lost_digits) for each in found.multipliers]
    facts |= {"constraints": names, "multipliers": multipliers}
    return aligned([("constraint", "multiplier"), *zip(names, multipliers, strict=True)])
