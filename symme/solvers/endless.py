"""The route for an endless run of integers.

It solves on the run up to some end, and moves that end out until the rest holds nothing that could
show. Panels sum any number of terms, so a tail that falls as a power costs little.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import EPSILON, Floats, Mask, to_float
from symme.errors import ConvergenceError, InputError, NoMaximumError, SymmeError
from symme.feasibility.messages import below_its_bound, undecided
from symme.feasibility.separation import is_proved_above, stated_weights
from symme.problem.constraints import Span
from symme.problem.domains import Interval, Run
from symme.problem.problem import Problem
from symme.problem.runs import around_features, first_points, panels_for
from symme.problem.targets import ROUNDINGS
from symme.quadrature.mesh import Anchors, Nodes
from symme.quadrature.sums import FARTHEST, SHORT, Panels, refined, resolved
from symme.solvers.adaptive import TOLERATED
from symme.solvers.bases import AdaptiveBasis
from symme.solvers.exponent import Exponent
from symme.solvers.linearisation import NodeLinearisation, linearise_on_nodes
from symme.solvers.on_nodes import Iterate, best_blend, first_basis, solve_on_nodes
from symme.solvers.solution import EXPANSION, ORIGIN, Builder, Diagnostics, UnivariateSolution
from symme.storage.fields import Field, need

if TYPE_CHECKING:
    import sympy

    from symme.problem.evaluation import Expressions

DEPTH = 700
"""Terms whose logarithms are this far under the greatest are all but lost to floats."""

_SOLVED_DEPTH, _NEGLIGIBLE = 100, 1e-17
"""The solver confirms sums to this depth, and leaves out a rest under this share of each mean."""

_OCTAVES = (0, 3, 6, 9, 12, 16, 20, 26, 34, 48, 72, 120, 200, 320, 490, 740, 992)
"""The ends that are tried lie at SHORT times these powers of 2."""

_MAX_ROUNDS = 30
_DRAINING_STEPS = 25
"""Towards a mass of zero each step gains a factor of about e, so it takes more than these."""

_LAST_EXACT = 2.0**53
"""Past this, a formula that has no value is taken to have overflowed."""

_OUTGROWS = 10
_MET = 1e-12
"""A mean within this share of its value meets it."""

_SUMMED, _UNSUMMED = 1e-14, 1e-13
"""As shares of Σ|terms|: the error allowed to a panel, and to terms beyond the reach of floats."""


@dataclass(frozen=True, eq=False)
class RunSolution(UnivariateSolution):
    route = "endless sum"
    mesh = None

    problem: Problem
    exponent: Exponent
    diagnostics: Diagnostics

    @property
    def anchors(self) -> Anchors:
        return ORIGIN

    @functools.cached_property
    def panels(self) -> Panels:
        return self.panels_on(*self.problem.support.floats())

    def panels_on(self, first: float, last: float) -> Panels:
        """Panels that resolve the terms between these integers, in relation to their own sum."""
        with np.errstate(all="ignore"):
            panels = panels_for(self.problem.nonpolynomial_formulas, first, last)
            return resolved(panels, self.terms, DEPTH)

    def terms(self, x: Floats) -> tuple[Floats, Floats]:
        """log p at these points, and its rounding error."""
        priors, exponents = _log_prior(self.problem, x), self.exponent.of(ORIGIN, x)
        logs = priors - exponents
        # Only an overflow, far out, gives NaN. Decay was confirmed before it.
        logs[~(logs < np.inf)] = -np.inf
        return logs, 16 * EPSILON * (abs(priors) + abs(exponents) + abs(self._constant))

    def mean_of(
        self, values: Callable[[Floats], Floats], formulas: "Expressions", panels: Panels
    ) -> tuple[float, float]:
        """The mean of a function given that x is on these panels, and the log of that chance."""
        sums = panels.log_sums(self.terms)
        if (total := np.logaddexp.reduce(sums)) == -np.inf:
            return math.nan, total
        is_cut = panels.starts[-1] + panels.lengths[-1] >= FARTHEST

        def terms(panels: Panels) -> tuple[Floats, Floats, Floats]:
            x, weights, panel = panels.rule()
            logs = self.terms(x)[0] + np.log(weights) - total
            held = logs > -DEPTH
            parts = values(x[held]) * np.exp(logs[held])
            return (
                np.bincount(panel[held], parts, len(panels.starts)).astype(np.float64),
                x[held],
                parts / weights[held],
            )

        def is_coarse(panels: Panels) -> Mask:
            whole, long = terms(panels)[0], panels.divisible
            chosen = panels.take(long)
            halves = terms(chosen.halved(np.ones(long.sum(), dtype=bool)))[0]
            noise = self.terms(chosen.starts)[1] * abs(whole[long])
            long[long] = (
                abs(whole[long] - halves[::2] - halves[1::2]) > _SUMMED * abs(whole).sum() + noise
            )
            return long

        last = np.flatnonzero(sums > total - DEPTH)[-1]
        panels = around_features(panels.take(np.arange(last + 1)), formulas)
        parts, x, each = terms(panels := refined(panels, is_coarse))
        # Terms times their distance fall off if the sum converges.
        reach = each * (x - x[0] + 1)
        fades = self.terms(x[-1:])[0][0] - total < -DEPTH / 2
        goes_on = is_cut and fades and self.terms(x[-1:] + 1)[0][0] > -np.inf
        if goes_on and _UNSUMMED * abs(parts).sum() < abs(reach[-1]) < np.inf:
            if abs(reach[-1]) < (1 - TOLERATED) * abs(
                reach[x.searchsorted((x[0] + x[-1]) / 2) - 1]
            ):
                raise ConvergenceError("This mean converges too slowly to be summed in floats.")
            return np.sign(reach[-1]) * math.inf if reach[-1] * reach[-2] > 0 else math.nan, total
        return parts.sum(), total

    def means(self) -> Floats:
        def mean(formula: "sympy.Expr") -> float:
            def values(x: Floats) -> Floats:
                return self.problem.domain.float_table((formula,), x)[0]

            return self.mean_of(values, (formula,), self.panels)[0]

        with np.errstate(all="ignore"):
            return np.array(list(map(mean, self.problem.stated_formulas)))

    def linearised(self, problem: Problem) -> NodeLinearisation:
        x, weights, _ = self.panels.rule()
        with np.errstate(all="ignore"):
            nodes = ORIGIN.locate(x)._replace(log_weight=np.log(weights))
            return linearise_on_nodes(problem, nodes, self.terms(x)[0])

    @functools.cached_property
    def _constant(self) -> float:
        return to_float(self.weights()[0])

    @classmethod
    def _record(cls) -> Field:
        def read(data: object) -> Builder:
            expansion = EXPANSION.read(data)

            def build(problem: Problem) -> RunSolution:
                need(isinstance(problem.domain, Run), "an endless sum needs endless points")
                found = expansion(problem)
                return cls(problem, found.exponent, found.diagnostics)

            return build

        return Field(EXPANSION.write, read)


def solve_run(problem: Problem) -> RunSolution:
    first = problem.support.floats()[0]
    whole = panels_for(problem.nonpolynomial_formulas, first, math.inf)
    far = _far_nodes(problem, whole)
    _require_confinement(problem, far)
    basis, exponent, steps = first_basis(problem, first + SHORT / 2, SHORT), None, 0
    # Short of the last break, the constraints may not be independent.
    least_end, tried_face = whole.starts[whole.lengths <= SHORT][-1] + SHORT, False
    for end in np.unique(
        (first + SHORT * 2.0 ** np.array(_OCTAVES)).clip(least_end, far.x[-1] + 1)
    ):
        panels = whole.take(whole.starts < end)
        for _ in range(_MAX_ROUNDS):
            nodes = _nodes(problem, panels)
            nodes = nodes.take(nodes.x <= far.x[-1])
            if len(nodes.x) <= problem.size:
                found = None
                break
            found = _solve_from(problem, basis, nodes, exponent)
            steps += found.steps
            if not np.isfinite(found.exponent.coefficients).all():
                found = None
                break
            drained = found.steps > _DRAINING_STEPS or not found.settled
            if drained and not found.separates and _leaves_points_empty(problem):
                raise undecided(problem, "leave some points without mass", "other points")
            if found.separates or not found.settled:
                # The values may need points between the nodes.
                if (finer := _finer_at_least(panels, found.exponent)) is panels:
                    break
                panels = finer
                continue
            basis, exponent = found.basis, found.exponent
            solution = RunSolution(problem, exponent, Diagnostics(steps, found.last_step))
            finer = resolved(panels, solution.terms, _SOLVED_DEPTH)
            if finer is panels and found.basis_fits and found.last_step <= TOLERATED:
                if _rest_is_negligible(solution, nodes, far.take(far.x > nodes.x[-1])):
                    return solution
                if not tried_face and (fastest := _runaway(solution, far)) is not None:
                    tried_face = True
                    if (on_face := _on_face(problem, *fastest)) is not None:
                        return on_face
                break
            panels = finer
        if found is not None and found.separates and (refusal := _impossible(problem, found)):
            raise refusal
    raise undecided(problem, "need a tail too heavy to sum, or allow no maximum", "end the points")


def _leaves_points_empty(problem: Problem) -> bool:
    """If so, the router solves on the other points."""
    from symme.feasibility.reduction import restricted

    return restricted(problem) is not None


def _finer_at_least(panels: Panels, exponent: Exponent) -> Panels:
    """The panels, halved down to single terms about the exponent's least value within them."""

    def is_coarse(panels: Panels) -> Mask:
        x = panels.probes()
        least = np.nan_to_num(exponent.of(ORIGIN, x.ravel()), nan=np.inf).argmin()
        inside = 0 < least < x.size - 1
        return (
            inside
            & (abs(np.arange(len(x)) - least // x.shape[1]) <= 1)
            & (panels.starts < _LAST_EXACT)
        )

    return refined(panels, is_coarse)


def _log_prior(problem: Problem, x: Floats) -> Floats:
    if problem.prior is None:
        return np.zeros(len(x))
    logs = problem.prior.logs(x)
    if (invalid := ~(logs < np.inf)).any() and x[invalid].min() < _LAST_EXACT:
        raise InputError(
            f"The prior is negative, undefined or too large at x = {x[invalid].min():.16g}. End the"
            " points before that, or change the prior."
        )
    return np.where(invalid, -np.inf, logs)


def _nodes(problem: Problem, panels: Panels) -> Nodes:
    """The nodes that the prior allows, with it in their weights."""
    x, weights, _ = panels.rule()
    logs = _log_prior(problem, x) + np.log(weights)
    return ORIGIN.locate(x)._replace(log_weight=logs).take(logs > -np.inf)


def _far_nodes(problem: Problem, whole: Panels) -> Nodes:
    """The nodes of the whole run, as far as floats can hold the squares of the constraints."""
    nodes = _nodes(problem, whole)
    table = problem.domain.float_table(problem.formulas, nodes.x)
    if (undefined := np.isnan(table) & (nodes.x < _LAST_EXACT) & np.isfinite(table[:, :1])).any():
        r, i = np.argwhere(undefined)[0]
        if not np.isinf(table[r, :i]).any():
            raise InputError(f"{problem.formulas[r]} has no value at x = {nodes.x[i]:.16g}.")
    return nodes.take(np.logical_and.accumulate((abs(table) < math.sqrt(FARTHEST)).all(axis=0)))


def _require_confinement(problem: Problem, far: Nodes) -> None:
    """Refuse bounded constraints with a prior whose sum is infinite."""
    if far.x[-1] < FARTHEST / 4:
        return
    beyond = far.x > math.sqrt(FARTHEST)
    table = problem.domain.float_table(problem.formulas, far.x[beyond])
    sums = np.logaddexp.reduce(far.log_weight[beyond]), np.logaddexp.reduce(far.log_weight[~beyond])
    if (np.ptp(table, axis=1) <= EPSILON).all() and sums[0] >= sums[1] - 1:
        raise NoMaximumError(
            f"On {problem.domain} the entropy has no maximum: these constraints cannot stop the"
            " mass from spreading without end. End the points; or add a prior, or a constraint that"
            " grows, such as x."
        )


def _solve_from(
    problem: Problem, basis: AdaptiveBasis, nodes: Nodes, exponent: Exponent | None
) -> Iterate:
    values = np.zeros(len(nodes.x))
    if exponent is not None:
        latest = exponent.at(nodes)
        mean = to_float(exponent.exact() @ problem.independent_targets.values)
        values = best_blend(nodes.log_weight, values, np.nan_to_num(latest - mean))
    return solve_on_nodes(problem, basis, nodes, basis.table(nodes), nodes.log_weight, values)


def _rest_is_negligible(solution: RunSolution, nodes: Nodes, rest: Nodes) -> bool:
    """Whether the terms past the end add nothing to the mass or to any mean, and fall off."""
    if not len(rest.x):
        # Either the prior ends here, or floats do. Then the last octave stands for the rest.
        if _log_prior(solution.problem, nodes.x[-1:] + 1)[0] == -np.inf:
            return True
        rest = nodes.take(nodes.x > (nodes.x[0] + nodes.x[-1]) / 2)

    def log_sizes(part: Nodes) -> Floats:
        table = solution.problem.domain.node_table(solution.problem.formulas, part)
        logs = np.log(abs(table)) + part.log_weight - solution.exponent.of(ORIGIN, part.x)
        return np.logaddexp.reduce(logs, axis=1)

    return bool((log_sizes(rest) <= log_sizes(nodes) + math.log(_NEGLIGIBLE)).all())


def _runaway(solution: RunSolution, far: Nodes) -> tuple[int, float] | None:
    """The constraint that outgrows all else, and its sign, if its multiplier favours it."""
    problem, last = solution.problem, far.x[-1:]
    values = problem.domain.float_table(problem.formulas, last)[:, 0]
    sizes = np.append(abs(values), 1 + abs(_log_prior(problem, last)))
    second, fastest = np.argsort(sizes)[-2:] if problem.size else (0, 0)
    if fastest == problem.size or sizes[fastest] < _OUTGROWS * sizes[second]:
        return None
    sign = float(np.sign(values[fastest]))
    return (int(fastest), sign) if sign * to_float(solution.weights()[fastest + 1]) <= 0 else None


def _on_face(problem: Problem, fastest: int, sign: float) -> RunSolution | None:
    """The solution without that constraint, if it meets it too. None if it overshoots."""
    kept = [r for r in range(problem.size) if r != fastest]
    rows = [0, *(r + 1 for r in kept)]
    try:
        smaller = solve_run(
            problem.with_span(Span(problem.functions.select(kept), problem.span.matrix[rows]))
        )
    except (NoMaximumError, ConvergenceError):
        return None
    formula = problem.formulas[fastest]
    mean = smaller.mean_of(
        lambda x: problem.domain.float_table((formula,), x)[0], (formula,), smaller.panels
    )[0]
    value = to_float(problem.settled(smaller.multipliers()).independent_targets.values[fastest + 1])
    if abs(value - mean) <= _MET * abs(value):
        return smaller
    if not sign * (value - mean) > 0:
        return None
    name = problem.functions.name(fastest + 1)
    raise NoMaximumError(
        f"Distributions on {problem.domain} have these values, but none has the greatest entropy."
        f" The other constraints give {name} a mean of {mean:.10g}, and the rest of {value:.10g}"
        " can be carried by an ever smaller mass ever further out. End the points, or leave out"
        f" {name}."
    )


def _impossible(problem: Problem, found: Iterate) -> SymmeError | None:
    """The refusal, if the exponent exceeds its mean at the first points and provably beyond."""
    assert isinstance(problem.domain, Run)
    x = first_points(problem.domain)
    exponents = found.exponent.of(ORIGIN, x[_log_prior(problem, x) > -np.inf])
    if not (margin := exponents.min(initial=np.inf) - found.targets.greatest_mean) > 0:
        return None
    weights, unit = stated_weights(problem, found.exponent)
    mean, *roundings = weights @ problem.targets.table
    gap = margin / unit / 2
    bound = mean + mpq(gap + problem.targets.allowance(weights))
    if not is_proved_above(replace(problem, domain=Interval(mpq(x[-1]), math.inf)), weights, bound):
        return None
    certain = gap > ROUNDINGS * sum(map(abs, roundings))
    return below_its_bound(problem, weights, "at least", bound, certain)
