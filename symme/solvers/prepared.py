"""The prepared route: formulas whose table on a mesh is kept from one solve to the next.

The mesh depends on the values only through a scale that is rounded to a power of two, so an answer
is the same whatever was solved before it. Newton's method runs on the formulas as they stand. What
needs a better basis, or may lie on a face, is left to the adaptive route.
"""

import functools
import math
from dataclasses import dataclass, field

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import identity
from symme._core.numbers import EPSILON, Floats, Integers, Mask
from symme.errors import InputError
from symme.problem.constraints import Formulas
from symme.problem.domains import Interval
from symme.problem.priors import FormulaPrior
from symme.problem.problem import Problem
from symme.problem.scope import Scope
from symme.quadrature.estimate import NEGLIGIBLE, PairedRules
from symme.solvers.bases import FormulaBasis
from symme.solvers.exponent import Exponent
from symme.solvers.first_mesh import FIRST_WINDOW, Placement, lay_out_at, place, stated_spread
from symme.solvers.newton import Minimum, Settings, minimise
from symme.solvers.on_nodes import SETTLED, dual_floor, table_dual
from symme.solvers.sensitivity import TRUSTED, sensitivity_on, whitening_of
from symme.solvers.solution import AdaptiveSolution, Declined, Diagnostics

SCOPE = Scope("The prepared route", (Interval,), functions=(Formulas,), intervals=False)

_CONFIRMED, _MOST_NOISE = 1e-11, 1e-10
"""The change that the second rule may ask for, and that which our own rounding may make."""

_MAX_ROUNDS, _MAX_STEPS, _MAX_PANELS = 8, 60, 2000

_FEW_PANELS = 100
"""A first mesh with fewer has its nearer panels halved, which saves most solves a round."""

_NEAR = 4 * FIRST_WINDOW

_RUNAWAY = 0.0
"""A panel outside the window with this log weight will change the density altogether."""

_WORTH_HOLDING = NEGLIGIBLE - 10
"""The window takes in such panels at once, since the estimate may find them a little heavier."""

_FACE_MARGIN = 1e-9
"""The tails must stay faint under a change of the density of this size, plus 100 roundings."""

_KEPT_LAYOUTS, _KEPT_REFINEMENTS, _LARGEST_KEPT = 32, 16, 200_000
"""How many first meshes are kept; and for each, how many refinements of how many entries."""

_UNCONFIRMED = Declined("the second rule disagrees")


@dataclass(frozen=True, eq=False)
class _Tabulated:
    """A basis at the nodes of both rules on a mesh."""

    basis: FormulaBasis
    grid: PairedRules
    remoteness: Floats
    refinements: dict[bytes, "_Tabulated"] = field(default_factory=dict)

    @functools.cached_property
    def table(self) -> Floats:
        return self.basis.table(self.grid.nodes)

    @functools.cached_property
    def log_sizes(self) -> Floats:
        """The logarithm of each node's weight, times its largest function."""
        return self.grid.log_weight + np.log(abs(self.table).max(axis=0))

    @functools.cached_property
    def first_window(self) -> Mask:
        return self.remoteness <= max(FIRST_WINDOW, self.remoteness.min())

    def split(self, pieces: Integers) -> "_Tabulated":
        if (known := self.refinements.get(pieces.tobytes())) is not None:
            return known
        grid = PairedRules(self.grid.mesh.split(pieces), self.grid.prior)
        finer = _Tabulated(self.basis, grid, self.remoteness.repeat(pieces))
        if len(self.refinements) < _KEPT_REFINEMENTS and finer.table.size < _LARGEST_KEPT:
            self.refinements[pieces.tobytes()] = finer
        return finer


@dataclass(frozen=True)
class _Layout:
    """All that a first mesh depends on. `problem` is any one problem with these parts."""

    formulas: tuple[object, ...]
    domain: object
    prior: object
    placement: Placement
    problem: Problem = field(compare=False)


@functools.lru_cache(maxsize=_KEPT_LAYOUTS)
def _tabulate(layout: _Layout) -> _Tabulated:
    problem = layout.problem
    first = lay_out_at(problem, layout.placement, np.ones((problem.size + 1, 1)))
    halved = (first.remoteness < _NEAR) & first.mesh.divisible() & (len(first.mesh) < _FEW_PANELS)
    grid = PairedRules(
        first.mesh.split(1 + halved), problem.prior.log_at if problem.prior else None
    )
    basis = FormulaBasis(problem.formulas, identity(problem.size + 1), domain=problem.domain)
    return _Tabulated(basis, grid, first.remoteness.repeat(1 + halved))


def _layout_of(problem: Problem) -> _Layout:
    mean, deviation = stated_spread(problem)
    if mean is None or deviation is None:
        mean = deviation = None
    else:
        deviation = _power_of_two(deviation)
        mean = round(mean / mpq(deviation)) * mpq(deviation)
    placement, prior = place(problem, mean, deviation), problem.prior
    placement = placement._replace(scale=_power_of_two(placement.scale))
    prior_key = prior.log_formula if isinstance(prior, FormulaPrior) else prior
    return _Layout(
        (problem.formulas, problem.stated_formulas), problem.domain, prior_key, placement, problem
    )


def _power_of_two(length: float) -> float:
    return math.ldexp(0.5, math.frexp(length * math.sqrt(2))[1])


def first_table(problem: Problem) -> Floats:
    """The dual's table on the first window, for a caller that wants a rough answer."""
    tabulated = _tabulate(_layout_of(problem))
    chosen = tabulated.grid.rule(tabulated.first_window)
    return np.vstack([tabulated.grid.log_weight[chosen], tabulated.table[1:, chosen]])


def solve_prepared(problem: Problem) -> AdaptiveSolution | Declined:
    """Widen the window and refine the mesh until a second rule confirms the answer."""
    try:
        tabulated = _tabulate(_layout_of(problem))
    except InputError:
        return Declined("the formulas have no mesh at a usual size")
    search = _Search(problem)
    active, was_halved = tabulated.first_window, False
    for _ in range(_MAX_ROUNDS):
        if len(active) > _MAX_PANELS or not search.descend(tabulated, active):
            return Declined("Newton's method does not settle on the formulas as they stand")
        exponent = search.coefficients @ tabulated.table
        weight = (tabulated.log_sizes - exponent).reshape(len(active), -1).max(axis=1)
        if (runaway := ~active & ~(weight < _RUNAWAY)).any():
            active = tabulated.remoteness <= 2 * tabulated.remoteness[runaway].min()
            search.coefficients[:] = 0.0
            continue
        if (wanted := ~active & (weight > _WORTH_HOLDING)).any():
            active = active | wanted
            if not search.descend(tabulated, active):
                return Declined("Newton's method does not settle on a wider window")
            exponent = search.coefficients @ tabulated.table
        grid, terms = tabulated.grid, abs(search.coefficients) @ abs(tabulated.table)
        noise = 4 * EPSILON * (1 + terms + np.minimum(abs(grid.log_prior), 1e10))
        estimate = grid.estimate(grid.log_prior - exponent, tabulated.table, search.sizes, noise)
        wanted = ~active & ~(estimate.weight <= NEGLIGIBLE)
        pieces = estimate.pieces
        if not wanted.any() and (pieces == 1).all():
            outcome = search.confirmed(tabulated, active, exponent)
            if outcome is not _UNCONFIRMED or was_halved:
                return outcome
            # Nearly dependent formulas magnify errors that the estimate takes to be small.
            pieces, was_halved = 1 + ((estimate.weight > NEGLIGIBLE) & grid.mesh.divisible()), True
        active, tabulated = (active | wanted).repeat(pieces), tabulated.split(pieces)
    return Declined("the mesh does not settle")


class _Search:
    """The multipliers of one solve, and what Newton's method last found with them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, size = problem, problem.size
        targets = problem.independent_targets
        columns = targets.table.astype(np.float64)
        self.means, self.roundings = columns[1:, 0], np.ascontiguousarray(columns[1:, 1:].T)
        self.noise = None if targets.noise is None else targets.noise[1:, 1:].astype(np.float64)
        self.coefficients, self.factors = np.zeros(size + 1), np.empty((size, size))
        self.sizes = np.ones(size + 1)
        """The mean size of 1 and of each formula."""
        self.steps = 0

    def descend(self, tabulated: _Tabulated, active: Mask) -> bool:
        """Minimise the dual on the main rule of these panels. False if that fails."""
        chosen, multipliers = tabulated.grid.rule(active), self.coefficients[1:]
        if not len(chosen):
            return False
        table, minimum = self._minimise(tabulated, chosen, multipliers, _MAX_STEPS)
        self.steps += minimum.steps
        if not minimum.last_step <= SETTLED:
            return False
        masses = table[0] - multipliers @ table[1:]
        peak = masses.max()
        masses = np.exp(masses - peak)
        total = masses.sum()
        self.coefficients[0] = peak + math.log(total) - multipliers @ self.means
        self.sizes[1:] = abs(table[1:]) @ masses / total + abs(self.means) + 1e-300
        return True

    def _minimise(
        self, tabulated: _Tabulated, chosen: Integers, multipliers: Floats, max_steps: int
    ) -> tuple[Floats, Minimum]:
        """Run Newton's method on the formulas less their values. Returns their table too."""
        table = tabulated.table.take(chosen, axis=1)
        table[0] = tabulated.grid.log_weight[chosen]
        table[1:] -= self.means[:, None]
        # Residuals are measured once the density is known, so that no mass drains away unseen.
        scales = self.sizes[1:] if max_steps == 1 else np.full(len(multipliers), np.inf)
        settings = Settings(SETTLED / 10, max_steps, dual_floor(self.problem, table[0].min()))
        dual = table_dual(table, np.zeros(len(multipliers)), self.noise)
        return table, minimise(dual, multipliers, scales, settings, self.factors)

    def confirmed(
        self, tabulated: _Tabulated, active: Mask, exponent: Floats
    ) -> AdaptiveSolution | Declined:
        """The solution, if the second rule agrees and rounding can change nothing that matters."""
        grid, multipliers = tabulated.grid, self.coefficients[1:]
        chosen = grid.rule(active, main=False)
        table, minimum = self._minimise(tabulated, chosen, multipliers.copy(), 1)
        masses = np.exp(table[0] - exponent[chosen])
        if not (error := max(minimum.last_step, abs(masses.sum() - 1))) <= _CONFIRMED:
            return _UNCONFIRMED
        whitening, sizes = whitening_of(self.factors), self.sizes[1:]
        noise = EPSILON * (math.sqrt((whitening**2 @ sizes**2).sum()) + abs(multipliers) @ sizes)
        if not noise <= _MOST_NOISE:
            return Declined("the formulas cancel too much for floats")
        sensitivity = 0.0
        if len(self.roundings):
            widths, centres = table[0] - grid.log_prior[chosen], table[1:] @ masses
            sensitivity = sensitivity_on(
                table, widths, multipliers, centres, self.factors, self.roundings
            )
        outermost = grid.outermost_nodes
        doubt = np.sqrt(((whitening @ tabulated.table[1:, outermost]) ** 2).sum(axis=0))
        doubt *= _FACE_MARGIN + 100 * sensitivity
        weight = tabulated.log_sizes[outermost] - exponent[outermost] - np.log(self.sizes.min())
        if not (sensitivity < TRUSTED and (weight + doubt < NEGLIGIBLE).all()):
            return Declined("rounding may decide the tails")
        diagnostics = Diagnostics(self.steps, float(max(error, noise)), sensitivity)
        found = Exponent(tabulated.basis, self.coefficients)
        return AdaptiveSolution(self.problem, found, grid.mesh, diagnostics)
