"""The --algorithm option, and the summary of an approximation."""

import argparse
from collections.abc import Sequence
from typing import Any

from symme.cli.output import Output, aligned
from symme.cli.summary import statistics
from symme.errors import InputError


def add_algorithm(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--algorithm",
        type=int,
        metavar="N",
        help="approximate by Algorithm N (1, 2, 3, ...), which may go negative",
    )


def approximated(algorithm: int, statement: dict[str, Any]) -> Any:
    from symme.approximations.approximating import approximate

    for name, words in (("points", "--points"), ("prior", "--prior"), ("errors", "errors")):
        if statement.get(name) is not None:
            raise InputError(f"The approximations take no {words}. Leave --algorithm out.")
    given = {name: value for name, value in statement.items() if value is not None}
    return approximate(algorithm=algorithm, **given)


def summarise_approximation(found: Any, levels: Sequence[float]) -> Output:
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
        facts["quantiles"] = dict(zip(map(str, levels), found.ppf(levels).tolist(), strict=True))
        body = statistics(facts)
    rows = [(str(j), f"{beta: }") for j, beta in enumerate(facts["coefficients"])]
    sections = [
        f"Approximation by Algorithm {algorithm} on {found.problem.domain}",
        body,
        aligned([("basis function", " coefficient"), *rows]),
    ]
    return Output("\n\n".join(sections), facts)
