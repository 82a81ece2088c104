"""What `solve` and `fit` make of a density in several variables."""

import argparse
from typing import Any

from symme.cli.output import Output, aligned
from symme.cli.summary import accuracy
from symme.errors import InputError

_FOR_ONE = ("algorithm", "points", "prior", "table", "at", "band", "by", "formulas", "criterion")


def refuse_options_for_one(options: argparse.Namespace) -> None:
    for name in _FOR_ONE:
        if getattr(options, name, None) is not None:
            flag = "constraints" if name == "formulas" else name
            raise InputError(f"--{flag} is for one variable. Leave it out, or use one variable.")


def describe_joint(result: Any, options: argparse.Namespace, levels: list[float]) -> Output:
    import numpy as np

    density = getattr(result, "density", result)
    names, support, covariance = density.names, density.support(), density.cov()
    facts: dict[str, Any] = {
        "variables": list(names),
        "support": {name: list(ends) for name, ends in support.items()},
        "entropy": float(density.entropy()),
        "mean": density.mean().tolist(),
        "std": np.sqrt(np.diag(covariance)).tolist(),
        "covariance": covariance.tolist(),
        "quantiles": {
            name: dict(
                zip(map(str, levels), density.marginal(name).ppf(levels).tolist(), strict=True)
            )
            for name in (names if levels else ())
        },
    }
    rows = [("", *names)]
    rows += [(key, *(f"{value:.10g}" for value in facts[key])) for key in ("mean", "std")]
    with np.errstate(invalid="ignore"):  # a variance may be infinite
        correlations = covariance / np.outer(facts["std"], facts["std"])
    for name, row in zip(names, correlations, strict=True):
        rows.append((f"correlation with {name}", *(f"{value:.6g}" for value in row)))
    for level in levels:
        found = (f"{facts['quantiles'][name][str(level)]:.10g}" for name in names)
        rows.append((f"{100 * level:.12g}% quantile", *found))
    where = ", ".join(f"{name} from {a:.15g} to {b:.15g}" for name, (a, b) in support.items())
    form = "f = exp(-sum of multiplier * constraint)"
    if warps := getattr(density, "warps", ()):
        facts["warps"] = {
            n: {"centre": w.centre, "scale": w.scale} for n, w in zip(names, warps, strict=True)
        }
        changes = (
            f"{n}: tanh(({n} {-w.centre:+})/{w.scale})" for n, w in zip(names, warps, strict=True)
        )
        form = "\n".join([f"{form} is the density of these, under the same names:", *changes])
    if result is density:
        sections = accuracy(density, density.problem, facts)
    else:
        from mpmath import nstr

        constraints = ["1", *density.problem.names]
        multipliers = [nstr(each, result.digits + result.lost) for each in result.multipliers]
        facts |= {"digits": result.digits, "constraints": constraints, "multipliers": multipliers}
        facts["entropy"] = nstr(result.entropy(), result.digits)
        sections = [
            aligned([("constraint", "multiplier"), *zip(constraints, multipliers, strict=True)])
        ]
    opening = f"Maximum-entropy density of {where}\nentropy {facts['entropy']} nats"
    sheet = None
    if options.draws:
        draws = density.rvs(options.draws, np.random.default_rng(options.seed))
        facts["draws"], sheet = draws.tolist(), dict(zip(names, draws.T.tolist(), strict=True))
    return Output("\n\n".join([opening, aligned(rows), form, *sections]), facts, sheet=sheet)
