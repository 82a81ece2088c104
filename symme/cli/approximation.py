"""The --algorithm option, and the summary of an approximation."""

import argparse
from typing import Any

from symme.cli.output import Output, aligned
from symme.cli.summary import LEVELS, statistics
from symme.errors import InputError


def add_algorithm(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--algorithm",
        type=int,
        metavar="N",
        help="approximate by Algorithm N (1, 2, 3, ...), which may go negative",
    )


def summarise_approximation(
    algorithm: int, statement: dict[str, Any], origin: str = "", **more: Any
) -> Output:
    """Approximate a statement, and describe the result after a line on its `origin`."""
    from symme.approximations.approximating import approximate

    for name in ("points", "prior"):
        if statement.get(name) is not None:
            raise InputError(f"The approximations take no --{name}. Leave it or --algorithm out.")
    given = {name: value for name, value in statement.items() if value is not None}
    found = approximate(algorithm=algorithm, **given)
    facts = {
        **more,
        "algorithm": algorithm,
        "support": list(found.support()),
        "mass": 1.0 if found.problem.sampled else float(found.problem.mass),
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
        facts["quantiles"] = dict(zip(map(str, LEVELS), found.ppf(LEVELS).tolist(), strict=True))
        body = statistics(facts)
    rows = [(str(j), f"{beta: }") for j, beta in enumerate(facts["coefficients"])]
    sections = [
        origin,
        f"Approximation by Algorithm {algorithm} on {found.problem.support}",
        body,
        aligned([("basis function", " coefficient"), *rows]),
    ]
    return Output("\n\n".join(filter(None, sections)), facts)
