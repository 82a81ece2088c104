"""Values that leave no mass on a part of the domain, such as a probability of 0.

If Σ c·(g(x) - a) is nowhere negative, its mean of 0 puts all the mass where it vanishes. No finite
multipliers do that, so the problem is restricted to that part. A linear program on a sample of the
domain proposes c, which exact relations and enclosures then confirm.
"""

import functools
import itertools
from dataclasses import replace

import numpy as np
import sympy
from scipy import optimize, sparse

from symme._core.numbers import (
    ONE,
    ZERO,
    Exact,
    Floats,
    Mask,
    Objects,
    context,
    exact_array,
    from_mp,
    is_infinite,
    rational,
    to_float,
    to_floats,
    to_mp,
)
from symme.errors import InfeasibleError
from symme.feasibility.hull import Hull, active_constraints, allowed_means
from symme.problem.domains import Domain, FiniteDomain, Interval, Run, read_points
from symme.problem.formulas import X, indicator
from symme.problem.priors import FormulaPrior, Prior, WeightsPrior
from symme.problem.problem import Problem
from symme.problem.row_weights import RowWeights, state_logs
from symme.problem.rows import Rows, vanishes
from symme.problem.runs import panels_for
from symme.problem.span import allowed_by, probes
from symme.problem.subdivision import Cells, stays_positive
from symme.problem.targets import ROUNDINGS
from symme.quadrature.sums import SHORT

_SAMPLE, _MAX_ROUNDS = 1500, 30
"""The program sees this many places at first, and then adds those at which its answer fails."""

_LARGEST_WEIGHT = 1e4
_VANISHES = 1e-9
"""A combination under this share of its terms counts as zero, until the exact test."""

_ROUNDING = 1e-13
_FAR = 1e12
"""On endless points, the program sees those where the formulas are under this size."""

_LIKE = 1e-6
"""How nearly an exact relation must match the program's weights, as a share of the largest."""


def restricted(problem: Problem) -> Problem | None:
    """The problem on the part of the domain that can have mass, if a smaller one is proved."""
    if isinstance(problem.domain, Run):
        return _restricted_run(problem)
    if not isinstance(problem.domain, Rows):
        return _restricted_by_probes(problem)
    face = face_of_rows(Hull(problem))
    return None if face is None else face[0]


@functools.lru_cache(maxsize=1)
def _restricted_run(problem: Problem) -> Problem | None:
    """On endless points, either those that can have mass or those that cannot must be few."""
    run, prior, formulas = problem.domain, problem.prior, problem.stated_formulas
    assert isinstance(run, Run)
    panels = panels_for(formulas, *run.floats())
    x, _, panel = panels.rule()
    table = np.vstack([np.ones(len(x)), run.float_table(formulas, x)])
    usable = (abs(table) < _FAR).all(axis=0) & (prior is None or prior.logs(x) > -np.inf)
    x, table, near = x[usable], table[:, usable], (panels.lengths <= SHORT)[panel[usable]]
    if not near.any() or (weights := _supporting_weights(problem, table, table[:, near])) is None:
        return None
    empty = weights @ table > _VANISHES * (abs(weights) @ abs(table))
    part: Domain = run
    if empty[~near].all() and not empty.all():
        part = read_points(x[~empty])
        prior = replace(prior, domain=part) if isinstance(prior, FormulaPrior) else prior
    elif empty.any() and not empty[~near].any():
        allowed = sympy.And(*(sympy.Ne(X, int(point)) for point in x[empty]))
        earlier = 0 if prior is None else prior.log_formula
        prior = FormulaPrior(earlier + sympy.log(indicator(allowed)), None, run)
    else:
        return None
    try:
        smaller = Problem.of(
            problem.names, problem.constraints.stated, part, prior, problem.targets
        )
    except InfeasibleError:
        return None
    if (relation := _nearest_relation(smaller, weights)) is None:
        return None
    long = panels.take(panels.lengths > SHORT)
    gaps = np.flatnonzero(np.append(True, long.starts[1:] > (long.starts + long.lengths)[:-1]))
    ends = np.append((long.starts + long.lengths - 1)[gaps[1:] - 1], np.inf)
    between = list(zip(long.starts[gaps].tolist(), ends.tolist(), strict=True))
    proved = (to_floats(relation) @ table[:, empty] > 0).all()
    return smaller if proved and _is_nonnegative(problem, relation, between) else None


def face_of_rows(hull: Hull) -> tuple[Problem, Objects] | None:
    """The problem on the rows that can have mass, and the combination that shows it."""
    problem, domain = hull.problem, hull.domain
    if (weights := hull.supporting_weights()) is None:
        return None
    logs = state_logs(domain, problem.prior)
    kept = vanishes(domain, problem.stated_formulas, weights, logs)
    if not kept.any() or kept.sum() == hull.count:
        return None
    logs = np.where(kept, 0.0 if logs is None else logs, -np.inf)
    earlier = problem.prior or RowWeights(logs)
    if isinstance(earlier, RowWeights):
        prior: Prior = replace(earlier, log_weights=logs, faces=(*earlier.faces, weights))
    else:
        prior = _on_states(problem, kept)
    try:
        if len(active := active_constraints(problem)) < len(problem.names):
            smaller = replace(problem, prior=prior).only(active)
        else:
            stated = problem.constraints.stated
            smaller = Problem.of(problem.names, stated, domain, prior, problem.targets)
    except InfeasibleError:
        return None
    relation = _nearest_relation(smaller, weights)
    if relation is None or abs(to_floats(relation) - weights).max() > _LIKE * abs(weights).max():
        return None
    return smaller, relation


@functools.lru_cache(maxsize=1)
def _restricted_by_probes(problem: Problem) -> Problem | None:
    domain, formulas = problem.domain, problem.stated_formulas
    x, table, typical = probes(formulas, domain, allowed_by(problem.prior, domain))
    usual = np.nan_to_num(table[:, sorted(typical)], posinf=0, neginf=0)
    finite = np.isfinite(table).all(axis=0)
    x, table = x[finite], table[:, finite]
    if (weights := _supporting_weights(problem, table, usual)) is None:
        return None
    empty = weights @ table > _VANISHES * (abs(weights) @ abs(table))
    parts: tuple[Domain, Prior | None] | None
    if isinstance(domain, Interval):
        edges = sorted({domain.lower, domain.upper, *(each.point for each in problem.breaks)})
        piece = np.searchsorted([to_float(edge) for edge in edges], x) - 1
        pieces = list(itertools.pairwise(edges))
        kept = [pieces[index] for index in np.setdiff1d(piece, piece[empty])]
        dropped = [pieces[index] for index in np.unique(piece[empty])]
        parts = _on_pieces(problem, kept) if kept and dropped else None
    else:
        assert isinstance(domain, FiniteDomain)
        usable = empty.any() and not empty.all()
        parts = (domain, _on_states(problem, np.isin(domain.values, x[~empty]))) if usable else None
    if parts is None:
        return None
    part, prior = parts
    try:
        smaller = Problem.of(
            problem.names, problem.constraints.stated, part, prior, problem.targets
        )
    except InfeasibleError:
        return None
    if (relation := _nearest_relation(smaller, weights)) is None:
        return None
    if isinstance(domain, Interval):
        return smaller if _is_nonnegative(problem, relation, dropped) else None
    return smaller if (to_floats(relation) @ table[:, empty] > 0).all() else None


def _supporting_weights(problem: Problem, table: Floats, usual: Floats) -> Floats | None:
    """Weights of 1 and the constraints that are positive at as many places as can be.

    They are negative at none, and the values allow them no positive mean. `usual` holds the
    functions at some ordinary places, which give their scales.
    """
    lower, upper = map(to_floats, allowed_means(problem))
    # Each row is g - upper or lower - g, whose mean is at most 0.
    unit = np.eye(len(table))
    rows = np.vstack([unit - np.outer(upper, unit[0]), np.outer(lower, unit[0]) - unit])
    rows = rows[np.isfinite(rows).all(axis=1) & rows[:, 1:].any(axis=1)]
    if not len(rows):
        return None
    excess = rows @ table
    sizes = abs(rows @ usual).max(axis=1)
    sizes = np.where(sizes > 0, sizes, np.maximum(abs(excess).max(axis=1), 1e-300))
    excess /= sizes[:, None]
    excess /= np.maximum(abs(excess).max(axis=0), 1e-300)
    extremes = np.append(excess.argmin(axis=1), excess.argmax(axis=1))
    seen = np.union1d(np.linspace(0, excess.shape[1] - 1, _SAMPLE).astype(int), extremes)
    for _ in range(_MAX_ROUNDS):
        # Maximise Σ s, with 0 ≤ s ≤ 1 and s ≤ c·excess at each place.
        found = optimize.linprog(
            np.append(np.zeros(len(rows)), -np.ones(len(seen))),
            sparse.hstack([-excess[:, seen].T, sparse.identity(len(seen))]),
            np.zeros(len(seen)),
            bounds=[(0, _LARGEST_WEIGHT)] * len(rows) + [(0, 1)] * len(seen),
        )
        if not found.success or found.fun > -0.5:
            return None
        shares = found.x[: len(rows)]
        shares[shares < _VANISHES * shares.max()] = 0.0
        values = shares @ excess
        broken = np.setdiff1d(np.flatnonzero(values < -_VANISHES * shares.max()), seen)
        if not len(broken):
            weights = shares / sizes @ rows
            return np.where(abs(weights) > _VANISHES * (shares / sizes @ abs(rows)), weights, 0.0)
        seen = np.union1d(seen, broken[np.argsort(values[broken])[:_SAMPLE]])
    return None


def _on_pieces(
    problem: Problem, kept: list[tuple[Exact, Exact]]
) -> tuple[Interval, Prior | None] | None:
    """The interval from the first piece to the last, with a prior that is zero in any gap."""
    hull, prior = Interval(kept[0][0], kept[-1][1]), problem.prior
    gaps = [(left[1], right[0]) for left, right in itertools.pairwise(kept) if left[1] < right[0]]
    if not gaps:
        return hull, prior
    if prior is not None and prior.log_formula is None:
        return None
    outside = sympy.And(
        *(sympy.Or(sympy.Le(X, rational(a)), sympy.Ge(X, rational(b))) for a, b in gaps)
    )
    text = " and ".join(f"not {float(a):.10g} < x < {float(b):.10g}" for a, b in gaps)
    if prior is None:
        return hull, FormulaPrior(sympy.log(indicator(outside)), text, hull)
    both = f"({prior.text})*({text})" if prior.text else None
    return hull, FormulaPrior(prior.log_formula + sympy.log(indicator(outside)), both, hull)


def _on_states(problem: Problem, kept: Mask) -> Prior:
    """The prior as weights, with zeros for all the other states."""
    prior, domain = problem.prior, problem.domain
    assert isinstance(domain, FiniteDomain)
    weights = np.where(kept, ONE, ZERO)
    if prior is None:
        return WeightsPrior(weights)
    if prior.weights is not None:
        return WeightsPrior(weights * prior.weights)
    mp = context(60)
    logs = list(map(mp.mpf, prior.logs(domain.values)[kept].tolist()))
    if prior.log_formula is not None:
        function = domain.mp_function((prior.log_formula,), mp)
        logs = [function(to_mp(domain.at(at), mp))[0] for at in domain.values[kept]]
    weights[kept] = [from_mp(mp.exp(log)) for log in logs]
    return WeightsPrior(weights)


def _nearest_relation(smaller: Problem, weights: Floats) -> Objects | None:
    """The combination like these weights that vanishes exactly on the smaller domain.

    None if the values allow it a positive mean.
    """
    if not smaller.span.relations:
        return None
    # Each relation alone has the function that it ends with.
    relation = exact_array(np.zeros(len(weights)))
    for each in reversed(smaller.span.relations):
        last = np.flatnonzero(each)[-1]
        relation = relation + each * ((exact_array(weights)[last] - relation[last]) / each[last])
    relation[(weights == 0) & (abs(relation) < _ROUNDING * abs(relation).max())] = ZERO
    lower, upper = allowed_means(smaller)
    ends = np.where(relation > 0, upper, lower)[relation != 0]
    if any(map(is_infinite, ends)):
        return None
    terms = relation[relation != 0] * ends
    roundings = abs(relation) @ abs(smaller.targets.table[:, 1:]).sum(axis=1)
    slack = ROUNDINGS * roundings + abs(terms).sum() / 10**15
    if (own := smaller.domain.slack(smaller.stated_formulas)) is not None:
        slack += exact_array(own) @ abs(relation[1:])
    return relation if terms.sum() <= slack else None


def _is_nonnegative(problem: Problem, relation: Objects, pieces: list[tuple[Exact, Exact]]) -> bool:
    """Whether it is proved so on these pieces, but for rounding."""
    pairs = zip(relation, (1, *problem.stated_formulas), strict=True)
    terms = [sympy.Float(rational(weight), 20) * formula for weight, formula in pairs if weight]
    allowance = _ROUNDING * (abs(to_floats(relation)).max() + sympy.Add(*map(sympy.Abs, terms)))
    cells = Cells.joined([Cells.covering((to_float(a), to_float(b))) for a, b in pieces])
    return stays_positive(sympy.Add(*terms, allowance), (X,), cells)
