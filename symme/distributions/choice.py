"""The record of how an automatic fit chose its model."""

from dataclasses import dataclass

from symme.problem.limits import MAX_ORDER
from symme.storage.fields import FINITE, FLOAT, POSITIVE, checked, listed, one_of, record, whole

CRITERIA = ("bic", "aic", "cv")
WARPED_NAMES = (
    "Tj(v) is the Chebyshev polynomial of degree j in v = 2Q(x) - 1; Q is the prior's cdf."
)
_WHOLE = 1e-6
"""A size this near a whole number is a plain count, which rounding has moved."""


@dataclass(frozen=True)
class Trial:
    """The best order for one prior.

    Attributes
    ----------
    prior : str
        "symmetric", "skewed", "free" or "uniform".
    widening : float
        How many times wider the prior is than the sample suggests.
    order : int
        The number of constraints with the best score.
    scores : tuple of float
        The score of each order tried, from 0 up; inf if unsolved or too long-tailed. A score is
        -2·log likelihood with the criterion's penalty, so less is better.
    parameters : tuple of float
        The prior's centre, scale, shift and width; none for the uniform prior.
    padding : float
        The weight of the prior that was added to the sample's, to blunt very narrow peaks.
    """

    prior: str
    widening: float
    order: int
    scores: tuple[float, ...]
    parameters: tuple[float, ...]
    padding: float = 0.0

    @property
    def score(self) -> float:
        """The score of the best order."""
        return self.scores[self.order]


@dataclass(frozen=True)
class Choice:
    """What an automatic fit tried, and what won.

    Attributes
    ----------
    criterion : str
        "bic", "aic" or "cv".
    trials : tuple of Trial
        One for each prior, the winner first.
    size : float
        The effective number of samples, (Σw)² / Σw².
    tied : float
        The share of the weight that was on repeated values, and was spread out.

    Examples
    --------
    >>> import symme
    >>> choice = symme.fit([0.1, 0.2, 0.25, 0.4, 0.45, 0.7], criterion="bic").choice
    >>> choice.criterion, round(choice.size), choice.order == choice.trials[0].order
    ('bic', 6, True)
    """

    criterion: str
    trials: tuple[Trial, ...]
    size: float
    tied: float

    @property
    def order(self) -> int:
        """The number of constraints that was chosen."""
        return self.trials[0].order

    @property
    def prior(self) -> str:
        """The kind of prior that was chosen."""
        return self.trials[0].prior

    def __str__(self) -> str:
        best, name = self.trials[0], self.criterion.upper()
        unit = "samples" if abs(self.size - round(self.size)) < _WHOLE else "effective samples"
        lines = [
            f"{name} chose order {best.order} on a {best.prior} prior ({self.size:,.0f} {unit})."
        ]
        if best.parameters:
            lines.append(
                "The prior is Johnson's SU: centre {:.12g}, scale {:.6g}, shift {:.6g},"
                " width {:.6g}.".format(*best.parameters)
            )
        if best.parameters and best.order:
            lines.append(WARPED_NAMES)
        if best.padding:
            lines.append(f"Narrow peaks were blunted by adding {best.padding:.0%} of the prior.")
        if self.tied:
            lines.append(f"Repeated values, {self.tied:.1%} of the sample, were spread out.")
        lines.append(f"{'prior':9}  widening  orders tried  best order  {name:>12}")
        for trial in self.trials:
            tried, note = f"0 to {len(trial.scores) - 1}", "  padded" if trial.padding else ""
            lines.append(
                f"{trial.prior:9}  {trial.widening:8g}  {tried:>12}"
                f"  {trial.order:10}  {trial.score:12.1f}{note}"
            )
        return "\n".join(lines)


_TRIAL = record(
    Trial,
    prior=one_of(("symmetric", "skewed", "free", "uniform")),
    widening=POSITIVE,
    order=whole(0, MAX_ORDER),
    scores=listed(FLOAT),
    parameters=checked(listed(FINITE), lambda values: len(values) in (0, 4), "four or none"),
    padding=FINITE,
)
CHOICE = record(
    Choice,
    criterion=one_of(CRITERIA),
    trials=listed(checked(_TRIAL, lambda trial: trial.order < len(trial.scores), "more scores"), 1),
    size=POSITIVE,
    tied=FINITE,
)
