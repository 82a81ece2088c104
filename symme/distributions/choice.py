"""The record of how an automatic fit chose its model."""

from dataclasses import dataclass

from symme.problem.limits import MAX_ORDER
from symme.storage.fields import (
    FINITE,
    FLOAT,
    POSITIVE,
    TEXT,
    checked,
    listed,
    one_of,
    optional,
    record,
    whole,
)

CRITERIA = ("bic", "aic", "cv")
WARPED_NAMES = (
    "Tj(v) is the Chebyshev polynomial of degree j in v = 2Q(x) - 1; Q is the prior's cdf."
)
_WHOLE = 1e-6
"""A size this near a whole number is a plain count, which rounding has moved."""


@dataclass(frozen=True)
class Family:
    """A candidate for the prior.

    Attributes
    ----------
    name : str
        Such as "gamma" or "3 × normal".
    parameters : int
        How many of its numbers were fitted.
    score : float
        -2·log likelihood with a penalty for those, so less is better.
    weight : float
        Its share of the prior.
    """

    name: str
    parameters: int
    score: float
    weight: float


@dataclass(frozen=True)
class Trial:
    """The orders that were tried on a prior.

    Attributes
    ----------
    prior : str
        The name of its heaviest family.
    order : int
        The number of constraints that were kept.
    scores : tuple of float
        The score of each order tried, from 0 up; inf if unsolved. A score is -2·log likelihood with
        the criterion's penalty, so less is better.
    widening, parameters, padding
        For a fit in version 1 of the file format: how much its prior was widened, that prior's
        centre, scale, shift and width, and the weight of it that was added to the sample's.
    """

    prior: str
    widening: float
    order: int
    scores: tuple[float, ...]
    parameters: tuple[float, ...]
    padding: float = 0.0

    @property
    def score(self) -> float:
        """The score of the order that was kept."""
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
    families : tuple of Family
        The best candidates for the prior, with their weights in it.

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
    families: tuple[Family, ...] | None = None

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
            f"{name} chose order {best.order} on the prior {best.prior} ({self.size:,.0f} {unit})."
        ]
        if best.order:
            lines.append(WARPED_NAMES)
        if self.tied:
            lines.append(f"Repeated values, {self.tied:.1%} of the sample, were taken as rounded.")
        if self.families:
            width = max(len("prior"), *(len(family.name) for family in self.families))
            lines.append(f"{'prior':{width}}  parameters         score  weight")
            lines += [
                f"{each.name:{width}}  {each.parameters:10}  {each.score:12.1f}  {each.weight:6.2f}"
                for each in self.families
            ]
        return "\n".join(lines)


_FAMILY = record(Family, name=TEXT, parameters=whole(0), score=FLOAT, weight=FINITE)
_TRIAL = record(
    Trial,
    prior=TEXT,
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
    families=optional(listed(_FAMILY)),
)
