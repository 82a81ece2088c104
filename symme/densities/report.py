"""How well a density meets its constraints."""

from dataclasses import dataclass, field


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
        The estimated error of the density, relative to its peak.
    sensitivity
        How far rounding of the input could move the density, relative to its peak.
    moved
        For each uncertain value, the density's mean less the stated one (for an interval, less its
        middle). Residuals are from where the values moved to. Other values never move.
    """

    iterations: int
    residuals: dict[str, float]
    error: float
    sensitivity: float
    moved: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        rows = {
            "Newton steps": str(self.iterations),
            "Estimated error": f"{self.error:.1e} of the peak",
            "Sensitivity to rounding": f"{self.sensitivity:.1e} of the peak",
            **{f"Residual of E[{name}]": f"{gap:.1e}" for name, gap in self.residuals.items()},
            **{f"E[{name}] moved by": f"{shift:+.3g}" for name, shift in self.moved.items()},
        }
        width = max(map(len, rows))
        return "\n".join(f"{label:{width}}  {value}" for label, value in rows.items())
