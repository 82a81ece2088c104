"""How well a density meets its constraints."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symme.arithmetic import Floats, to_float, to_floats
from symme.problem.statement import Problem
from symme.problem.uncertainty import centre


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
    """

    iterations: int
    residuals: dict[str, float]
    error: float
    sensitivity: float
    moved: dict[str, float] = field(default_factory=dict)
    measure: str = "of the peak"

    def __str__(self) -> str:
        rows = {
            "Newton steps": str(self.iterations),
            "Estimated error": f"{self.error:.1e} {self.measure}",
            "Sensitivity to rounding": f"{self.sensitivity:.1e} {self.measure}",
            **{f"Residual of E[{name}]": f"{gap:.1e}" for name, gap in self.residuals.items()},
            **{f"E[{name}] moved by": f"{shift:+.3g}" for name, shift in self.moved.items()},
        }
        width = max(map(len, rows))
        return "\n".join(f"{label:{width}}  {value}" for label, value in rows.items())


def account(problem: Problem, solution: Any, means: Floats, sensitivity: float) -> Report:
    """The report on a solution whose constraints were measured to have these means."""
    aims = to_floats(problem.settled(solution.multipliers(problem)).table[1:, 0])
    stated = to_floats((problem.table[:, 0] if problem.measured is None else problem.measured)[1:])
    shifts = {}
    for r, name in enumerate(problem.names):
        if problem.bounds and (bounds := problem.bounds[r]):
            aims[r] = np.clip(means[r], to_float(bounds[0]), to_float(bounds[1]))
            shifts[name] = float(aims[r] - to_float(centre(bounds)))
        elif aims[r] != stated[r]:
            shifts[name] = float(aims[r] - stated[r])
    # An interval with an open end allows an infinite mean.
    gaps = np.subtract(means, aims, out=np.zeros(len(means)), where=means != aims)
    residuals = dict(zip(problem.names, gaps.tolist(), strict=True))
    return Report(solution.iterations, residuals, solution.error, sensitivity, shifts)


def statements(problem: Problem) -> str:
    """What was stated, in a line."""
    pairs = zip(problem.names, to_floats(problem.table[1:, 0]), strict=True)
    stated = [f"E[{name}] = {value:.6g}" for name, value in pairs]
    for r, name in enumerate(problem.names):
        if problem.bounds and (bounds := problem.bounds[r]):
            stated[r] = "E[{}] in [{:.6g}, {:.6g}]".format(name, *map(to_float, bounds))
        elif problem.noise is not None and (variance := problem.noise[r + 1, r + 1]):
            stated[r] += f" ± {to_float(variance) ** 0.5:.2g}"
    if len(stated) > 6:
        stated[4:-1] = ["…"]
    if problem.mass != 1 and not problem.sampled:
        stated.append(f"mass {to_float(problem.mass):.6g}")
    if problem.prior is not None:
        stated.append(f"prior {problem.prior.text}" if problem.prior.text else "with a prior")
    return ", ".join(stated) or "uniform"
