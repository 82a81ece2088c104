"""The few targets that no weights on a table's rows can meet together, and how far they are off."""

import numpy as np

from symme._core.numbers import to_floats
from symme.errors import InfeasibleError
from symme.feasibility.hull import Hull, Separation, active_constraints, allowed_means
from symme.problem.problem import Problem

_MAX_CONFLICTS = 3
_STILL_OUTSIDE = 1e-6
"""In standard deviations. Moves that close a gap leave less than this of it."""

_MAX_NAMED = 12
"""The most targets that a message spells out, and that are each tried without."""


def conflict(problem: Problem) -> InfeasibleError | None:
    """The refusal that names them; None if the targets are not clearly outside the hull."""
    hull, left, found = Hull(problem), active_constraints(problem), list[Separation]()
    while len(found) < _MAX_CONFLICTS and (separation := hull.separation(left)) is not None:
        found.append(_thinned(hull, separation))
        left = [r for r in left if not found[-1].weights[r]]
    if not found:
        return None
    sentences = [_described(problem, each) for each in found]
    weights, moves = found[0].weights, np.sum([each.moves for each in found], axis=0)
    if hull.distance(moves) > _STILL_OUTSIDE:
        sentences.append(
            "Other combinations would still conflict: to meet all the targets, some must move by"
            f" {hull.distance(0 * moves):.3g} standard deviations."
        )
    return InfeasibleError(
        " ".join([f"No weights on {problem.domain} meet these targets.", *sentences]),
        " Move them, give them intervals or errors, or leave some out.",
        combination=dict(zip(problem.names, (weights / abs(weights).max()).tolist(), strict=True)),
        moves={problem.names[r]: float(moves[r]) for r in np.flatnonzero(moves)},
    )


def _thinned(hull: Hull, separation: Separation) -> Separation:
    """A separation by as few of these constraints as a search finds. The weightiest are kept."""
    used = np.flatnonzero(separation.weights)
    ranked = used[np.argsort(-abs(separation.weights * separation.moves)[used])].tolist()
    too_few, enough = 0, len(ranked)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if (found := hull.separation(ranked[:middle])) is None:
            too_few = middle
        else:
            separation, enough = found, middle
    for r in reversed(ranked[: enough - 1] if enough <= _MAX_NAMED else []):
        others = [s for s in np.flatnonzero(separation.weights).tolist() if s != r]
        if separation.weights[r] and others:
            separation = hull.separation(others) or separation
    return separation


def _described(problem: Problem, separation: Separation) -> str:
    used = np.flatnonzero(separation.weights)
    weights = separation.weights[used]
    lower, upper = (to_floats(ends[1:])[used] for ends in allowed_means(problem))
    targets = np.where(weights > 0, upper, lower)
    unit = weights[abs(weights).argmax()]
    least, mean = separation.least / unit, weights @ targets / unit
    # Enough digits to show the bound and the mean apart.
    digits = min(4 + int(np.log10(1 + abs(mean) / max(abs(mean - least), 1e-300))), 17)
    least = 0.0 if abs(least) < 1e-9 * abs(mean) else least
    terms, moves = [], []
    for r, weight, target in zip(used, weights / unit, targets, strict=True):
        name, move = problem.names[r], separation.moves[r]
        factor = f"{weight:.{digits}g}·".removeprefix("1·").replace("-1·", "-")
        terms.append(factor + (name if name.isidentifier() or len(used) == 1 else f"({name})"))
        moves.append(f"{name} by {move:+.3g} to {target + move:.{digits}g}")
    if len(used) > _MAX_NAMED:
        terms[_MAX_NAMED:] = ["…"]
        moves[_MAX_NAMED:] = [f"{len(used) - _MAX_NAMED} more"]
    return (
        f"In every row, {' + '.join(terms).replace('+ -', '- ')} is"
        f" {'at least' if unit > 0 else 'at most'} {least:.{digits}g}, but the targets give it a"
        f" mean of {mean:.{digits}g}. That gap closes if you move {', and '.join(moves)}."
    )
