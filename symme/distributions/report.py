"""How well a density meets its constraints."""

from dataclasses import dataclass, field

import numpy as np

from symme._core.numbers import to_float, to_floats
from symme.problem.problem import Problem
from symme.problem.targets import centre
from symme.solvers.solution import Solution


@dataclass(frozen=True)
class Report:
    """The solver's account of a density.

    Attributes
    ----------
    iterations
        The number of Newton steps.
    residuals
        E[g] - a for each constraint, per unit of mass, measured afresh by quadrature.
    error
        The estimated error of the density.
    sensitivity
        How far rounding of the input could move the density.
    moved
        For each uncertain value, the density's mean less the stated one (for an interval, less its
        middle). Residuals are from where the values moved to. Other values never move.
    measure
        What `error` and `sensitivity` are shares of: the peak or, in several variables, the density
        at each point, as a root mean square.
    route
        The method that found the density. docs/architecture.md maps the routes.
    """

    iterations: int
    residuals: dict[str, float]
    error: float
    sensitivity: float
    moved: dict[str, float] = field(default_factory=dict)
    measure: str = "of the peak"
    route: str = ""

    def __str__(self) -> str:
        rows = {
            "Route": self.route,
            "Newton steps": str(self.iterations),
            "Estimated error": f"{self.error:.1e} {self.measure}",
            "Sensitivity to rounding": f"{self.sensitivity:.1e} {self.measure}",
            **{f"Residual of E[{name}]": f"{gap:.1e}" for name, gap in self.residuals.items()},
            **{f"E[{name}] moved by": f"{shift:+.3g}" for name, shift in self.moved.items()},
        }
        width = max(map(len, rows))
        return "\n".join(f"{label:{width}}  {value}" for label, value in rows.items())


def account(solution: Solution) -> Report:
    """The report on a solution, with its means measured afresh."""
    problem, means = solution.problem, solution.means()
    aims = to_floats(problem.settled(solution.multipliers()).targets.table[1:, 0])
    stated = to_floats(
        (problem.targets.values if problem.targets.measured is None else problem.targets.measured)[
            1:
        ]
    )
    shifts = {}
    for r, name in enumerate(problem.names):
        if problem.targets.bounds and (bounds := problem.targets.bounds[r]):
            aims[r] = np.clip(means[r], to_float(bounds[0]), to_float(bounds[1]))
            shifts[name] = float(aims[r] - to_float(centre(bounds)))
        elif aims[r] != stated[r]:
            shifts[name] = float(aims[r] - stated[r])
    # An interval with an open end allows an infinite mean.
    gaps = np.subtract(means, aims, out=np.zeros(len(means)), where=means != aims)
    residuals = dict(zip(problem.names, gaps.tolist(), strict=True))
    iterations, error, _ = solution.diagnostics
    sensitivity = solution.reported_sensitivity()
    return Report(
        iterations, residuals, error, sensitivity, shifts, solution.measure, solution.route
    )


def statements(problem: Problem) -> str:
    """What was stated, in a line."""
    pairs = zip(problem.names, to_floats(problem.targets.table[1:, 0]), strict=True)
    stated = [f"E[{name}] = {value:.6g}" for name, value in pairs]
    for r, name in enumerate(problem.names):
        if problem.targets.bounds and (bounds := problem.targets.bounds[r]):
            stated[r] = "E[{}] in [{:.6g}, {:.6g}]".format(name, *map(to_float, bounds))
        elif problem.targets.noise is not None and (
            variance := problem.targets.noise[r + 1, r + 1]
        ):
            stated[r] += f" ± {to_float(variance) ** 0.5:.2g}"
    if len(stated) > 6:
        stated[4:-1] = ["…"]
    if problem.targets.mass != 1 and not problem.targets.sampled:
        stated.append(f"mass {to_float(problem.targets.mass):.6g}")
    if problem.prior is not None:
        stated.append(f"prior {problem.prior.text}" if problem.prior.text else "with a prior")
    return ", ".join(stated) or "uniform"
