"""How well a density meets its constraints."""

from dataclasses import dataclass, field

import numpy as np

from symme._core.numbers import to_float, to_floats
from symme.problem.problem import Problem
from symme.problem.targets import centre
from symme.solvers.solution import Solution

_MAX_STATEMENTS = 6
"""A longer list of constraints is shortened to its first four and its last."""


@dataclass(frozen=True)
class Report:
    """The solver's account of a density.

    Attributes
    ----------
    iterations : int
        The number of Newton steps.
    residuals : dict of str to float
        E[g] - a for each constraint, per unit of mass, measured afresh by quadrature.
    error : float
        The estimated error of the density.
    sensitivity : float
        How far rounding of the input could move the density.
    moved : dict of str to float
        For each uncertain value, the density's mean less the stated one (for an interval, less its
        middle). Residuals are from where the values moved to. Other values never move.
    measure : str
        What `error` and `sensitivity` are shares of: the peak or, in several variables, the density
        at each point, as a root mean square.
    route : str
        The method that found the density. docs/architecture.md maps the routes.

    Examples
    --------
    >>> import symme
    >>> report = symme.solve({"x": 0.4}, (0, 1)).report
    >>> abs(report.residuals["x"]) < 1e-12
    True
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
    targets = problem.targets
    settled = to_floats(problem.settled(solution.multipliers()).targets.values[1:])
    stated = to_floats(targets.values if targets.measured is None else targets.measured)[1:]
    shifts = {}
    for r, name in enumerate(problem.names):
        if targets.bounds and (bounds := targets.bounds[r]):
            settled[r] = np.clip(means[r], to_float(bounds[0]), to_float(bounds[1]))
            shifts[name] = float(settled[r] - to_float(centre(bounds)))
        elif settled[r] != stated[r]:
            shifts[name] = float(settled[r] - stated[r])
    # An interval with an open end allows an infinite mean.
    gaps = np.subtract(means, settled, out=np.zeros(len(means)), where=means != settled)
    residuals = dict(zip(problem.names, gaps.tolist(), strict=True))
    iterations, error, _ = solution.diagnostics
    sensitivity = solution.reported_sensitivity()
    return Report(
        iterations, residuals, error, sensitivity, shifts, solution.measure, solution.route
    )


def statements(problem: Problem) -> str:
    """The constraints, the mass and the prior, on one line."""
    targets, stated = problem.targets, []
    for r, name in enumerate(problem.names):
        if targets.bounds and (bounds := targets.bounds[r]):
            lower, upper = map(to_float, bounds)
            stated.append(f"E[{name}] in [{lower:.6g}, {upper:.6g}]")
            continue
        stated.append(f"E[{name}] = {to_float(targets.values[r + 1]):.6g}")
        if targets.noise is not None and (
            variance := targets.noise[r + 1, r + 1] / targets.noise_scale
        ):
            stated[-1] += f" ± {to_float(variance) ** 0.5:.2g}"
    if len(stated) > _MAX_STATEMENTS:
        stated[_MAX_STATEMENTS - 2 : -1] = ["…"]
    if targets.mass != 1 and not targets.sampled:
        stated.append(f"mass {to_float(targets.mass):.6g}")
    if problem.prior is not None:
        stated.append(f"prior {problem.prior.text}" if problem.prior.text else "with a prior")
    return ", ".join(stated) or "uniform"
