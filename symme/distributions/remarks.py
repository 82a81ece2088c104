"""What a summary must say, besides its figures, so that they do not mislead."""

import numpy as np

from symme._core.numbers import EPSILON, Floats, quietly, to_floats
from symme.distributions.base import Distribution
from symme.problem.constraints import formula_table
from symme.quadrature.mesh import Nodes
from symme.solvers.solution import FiniteSolution, IntervalSolution, UnivariateSolution

BULK_LEVELS = np.concatenate([[1e-9, 1e-6], np.linspace(0.001, 0.999, 125), [1 - 1e-9]])
"""A formula is arranged to evaluate well at the quantiles of these probabilities."""

_REBUILT = 1e-7
"""Float multipliers rebuild a density if their rounding moves it by less than this share."""
_SMALL_MASS = 1e-4
_TAIL_SHARE, _PEAK_SHARE = 0.5, 0.01
"""The share of a moment at which a small mass is named: for a tail, and for a peak of its own."""
_RISE = 0.1
"""A tail has a peak if log f rises outwards by this much."""


@quietly
def remarks(density: Distribution, solution: UnivariateSolution) -> list[str]:
    """Paragraphs of plain text; usually none."""
    return [*_centred_form(density, solution), *_remote_masses(solution)]


def _centred_form(density: Distribution, solution: UnivariateSolution) -> list[str]:
    bulk = density.ppf(BULK_LEVELS)
    sizes = abs(to_floats(solution.multipliers())) @ abs(
        _table(solution, solution.anchors.locate(bulk), 0.0)
    )
    if not EPSILON * np.median(sizes) > _REBUILT:
        return []
    from symme.distributions.expression import exponent

    prior = "" if solution.problem.prior is None else "q(x)*"
    return [
        "The terms of the exponent cancel, so the multipliers cannot rebuild the density in floats."
        f" This form can: {prior}exp({exponent(solution, bulk)})"
    ]


def _remote_masses(solution: UnivariateSolution) -> list[str]:
    if isinstance(solution, IntervalSolution):
        nodes = solution.mesh.nodes()
        logs = solution.log_at(nodes)
    else:
        assert isinstance(solution, FiniteSolution)
        nodes, logs = solution._log_masses()
    masses = np.exp(logs + nodes.log_weight)
    nodes, logs, masses = nodes.take(masses > 0), logs[masses > 0], masses[masses > 0]
    mean = float(masses @ nodes.x)
    terms = abs(_table(solution, nodes, mean)[1:]) * masses
    shares = np.nan_to_num(terms / terms.sum(axis=1, keepdims=True))
    found = []
    for inwards in np.arange(len(masses)), np.arange(len(masses))[::-1]:
        tail = inwards[masses[inwards].cumsum() < _SMALL_MASS]
        if not len(tail) or not len(shares):
            continue
        falls = np.maximum.accumulate(logs[tail]) - logs[tail]
        if has_peak := falls.max() > _RISE:
            tail = tail[: falls.argmax()]
        carried = shares[:, tail].sum(axis=1)
        if carried.max() > (_PEAK_SHARE if has_peak else _TAIL_SHARE):
            r = carried.argmax()
            name = f"E[{solution.problem.names[r]}]"
            if solution.problem.states_powers:
                name = f"the central moment of order {r + 1}"
            place = shares[r, tail] @ nodes.x[tail] / carried[r]
            found.append(
                f"A mass of only {masses[tail].sum():.2g}, around x = {place:.4g}, carries"
                f" {carried[r]:.0%} of {name}. A plot or a sample is unlikely to show it."
            )
    return found


def _table(solution: UnivariateSolution, nodes: Nodes, centre: float) -> Floats:
    """1 and the stated functions (rows). Powers are taken about the centre, without SymPy."""
    problem = solution.problem
    if problem.states_powers:
        return (nodes.x - centre) ** np.arange(len(problem.names) + 1)[:, None]
    return formula_table(problem.stated_formulas, nodes)
