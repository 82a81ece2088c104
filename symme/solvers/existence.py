"""The adaptive route on an interval, with the faces on which its solution may lie."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from gmpy2 import mpq

from symme._core.numbers import ZERO, is_infinite, rational, show
from symme.errors import ConvergenceError, NoMaximumError, Option, Part
from symme.feasibility.faces import (
    EscapeDirection,
    Tail,
    escape_directions,
    find_tails,
    never_integrable,
)
from symme.problem.priors import FormulaPrior
from symme.problem.problem import Problem
from symme.problem.targets import ROUNDINGS
from symme.solvers import chebyshev
from symme.solvers.adaptive import AdaptiveSearch
from symme.solvers.faces import solve_inside_or_on_a_face
from symme.solvers.linearisation import NodeLinearisation, linearise_on_finer_mesh
from symme.solvers.solution import IntervalSolution

_IDLE, _IDLE_WHILE_ESCAPING = 1e-10, 1e-4
"""A multiplier that moves log f by less than this may be zero: in a solution, and short of one."""

_SOLVED_TO = 1e-11
_REMOTE_LOG_MASS, _REMOTE_SHARE = -100, 1e-3
"""A mean diverges if nodes with less than this log mass carry this share of it."""

_BOUND_IT = "Give a bounded support, on which a maximum exists"


def solve_interval(problem: Problem) -> IntervalSolution:
    return solve_inside_or_on_a_face(_IntervalSearch(problem))


class _IntervalSearch:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.search = problem, AdaptiveSearch(problem)
        self.tails = find_tails(problem, self.search.first.mesh)
        self.directions = escape_directions(problem, self.tails)
        self.forced = bool(self.directions) and self.directions[0].two_sided

    def solve_while_confined(self) -> IntervalSolution | None:
        return None if self.forced else self.search.solve_while_confined()

    def solve(self) -> IntervalSolution:
        try:
            return self.search.solve()
        except ConvergenceError:
            self._refuse_at_the_priors_rate()
            raise

    def _refuse_at_the_priors_rate(self) -> None:
        """Where the prior decays like a constraint, the face is where the multiplier cancels that.

        Multiplying the prior by exp(constraint) changes no density, and moves that face to zero.
        """
        problem, prior = self.problem, self.problem.prior
        for tail in self.tails:
            if tail.prior_rate is None or prior is None or prior.log_formula is None:
                continue
            pairs = zip(tail.prior_rate[1:], problem.formulas, strict=True)
            log_formula = (prior.log_formula + sum(rational(c) * g for c, g in pairs)).expand(
                log=False, power_exp=False, multinomial=False
            )
            level = _IntervalSearch(replace(problem, prior=FormulaPrior(log_formula)))
            for face in map(_IntervalFace, level.directions):
                try:
                    smaller = face.solve()
                except (NoMaximumError, ConvergenceError):
                    continue
                face.extend(smaller)

    def faces(self, inside: IntervalSolution | None) -> Iterator["_IntervalFace"]:
        problem, escaping = self.problem, self.search.escaping
        if inside is not None:
            idle = (each for each in self.directions if _is_idle(each.problem, inside, _IDLE))
            yield from map(_IntervalFace, idle)
        elif not self.forced and never_integrable(self.tails):
            raise _spreads(problem, self.tails)
        elif self.directions:
            yield from map(_IntervalFace, self.directions)
        elif problem.size and escaping and _is_idle(problem, escaping, _IDLE_WHILE_ESCAPING):
            # A far end of a bounded support is as good as open when the last multiplier is noise.
            yield _IntervalFace(EscapeDirection(problem, "", frozenset(), ""))


@dataclass(frozen=True)
class _IntervalFace:
    """The face on which the last constraint of the direction's problem has no multiplier."""

    direction: EscapeDirection

    @property
    def forced(self) -> bool:
        return self.direction.two_sided

    def solve(self) -> IntervalSolution:
        whole = self.direction.problem
        smaller = whole.leading(whole.size - 1)
        if chebyshev.SCOPE.objection(smaller) is None:
            series = chebyshev.solve_by_series(smaller)
            if isinstance(series, IntervalSolution):
                return series
        return solve_interval(smaller).measured()

    def extend(self, solution: IntervalSolution) -> IntervalSolution | None:
        problem = self.direction.problem.settled(solution.multipliers())
        noise = solution.exponent.basis.noise
        linear = linearise_on_finer_mesh(problem, solution.mesh, solution.log_at, noise)
        asked, *roundings = linear.whitened(problem.independent_targets.table)[-1]
        terms = abs(linear.functions[-1]) * linear.masses
        met = abs(asked) <= ROUNDINGS * sum(map(abs, roundings)) + _SOLVED_TO * terms.sum()
        remote = linear.logs + linear.nodes.log_weight < _REMOTE_LOG_MASS
        diverges = bool(terms[remote].sum() > _REMOTE_SHARE * terms.sum())
        if (not met and np.sign(asked) in self.direction.signs) or (self.forced and diverges):
            raise _escapes(self.direction, problem, linear, diverges)
        if not met:
            return None
        if not problem.targets.rounded:
            return solution
        return solution.with_sensitivity(
            max(linear.sensitivity(problem), solution.diagnostics.sensitivity)
        )


def _is_idle(problem: Problem, solution: IntervalSolution, least_effect: float) -> bool:
    """Whether the last constraint's multiplier does no more to the density than rounding could."""
    linear = solution.linearised(problem)
    effect = abs(linear.functions[-1] * linear.masses @ solution.exponent.at(linear.nodes))
    roundings = linear.whitened(problem.independent_targets.table[:, 1:])
    return not effect > least_effect + 4 * ROUNDINGS * abs(roundings).sum()


def _escapes(
    direction: EscapeDirection, problem: Problem, linear: NodeLinearisation, diverges: bool
) -> NoMaximumError:
    name, targets = direction.name, problem.independent_targets
    reason = f"the tails are too heavy for E[{name}] to exist. Any value"
    if not diverges:
        stated = targets.values[-1]
        # The last ψ is this multiple of the last constraint, plus earlier ones.
        multiple = mpq(linear.whitening[-1, -1]) * linear.matrix[-1, -1]
        gap = mpq(linear.whitened(targets.table)[-1, 0]) / multiple
        reached = stated - gap if abs(stated - gap) > 1e-10 * abs(gap) else ZERO
        digits = 5 + len(str(int(abs(stated / gap))))
        limit = "at most" if 1 in direction.signs else "at least"
        reason = (
            f"a maximum needs E[{name}] to be {'exactly' if direction.two_sided else limit}"
            f" {show(reached, digits)}, and it is {show(stated, digits)}. The difference"
        )
    return NoMaximumError(
        f"Densities on {problem.support} have these values, but none has the greatest entropy."
        f" Given the other constraints, {reason} can be carried by an ever smaller mass ever nearer"
        f" to x = {direction.place}, at no cost in entropy. {_BOUND_IT}, or leave out {name}.",
        *_shape_advice(problem),
    )


def _shape_advice(problem: Problem) -> tuple[Part, ...]:
    """What to do about a skewness or a kurtosis on the real line, in those words."""
    plain = problem.states_powers and problem.prior is None
    if not (plain and is_infinite(problem.support.lower) and is_infinite(problem.support.upper)):
        return ()
    if problem.size == 3:
        return (" A skewness other than 0 needs a kurtosis too, which is order 4.",)
    if problem.size != 4:
        return ()
    mean, square = problem.independent_targets.table[1:3, 0]
    x = f"(x {'-' if mean > 0 else '+'} {show(abs(mean), 15)})" if mean else "x"
    # Student's t(4) at this variance has an infinite kurtosis, so no finite one is past its limit.
    prior = f"(1 + {x}**2/{show(2 * (square - mean**2), 6)})**(-5/2)"
    return (
        " With no skewness, this is so for every kurtosis above a normal's. For such tails, add"
        " Student's t as the prior: ",
        Option("prior", (f'"{prior}"',)),
        ".",
    )


def _spreads(problem: Problem, tails: list[Tail]) -> NoMaximumError:
    places = " or ".join(dict.fromkeys(t.place for t in tails if t.slopes is not None))
    return NoMaximumError(
        f"On {problem.support} the entropy has no maximum: these constraints cannot stop the mass"
        f" from spreading without end towards x = {places}. {_BOUND_IT}; or add a prior, or a"
        " constraint that grows there, such as x**2."
    )
