"""What each consumer of a `Problem` accepts. Every other combination is refused here."""

from dataclasses import dataclass

from symme.errors import InputError, Part
from symme.problem.constraints import Functions
from symme.problem.domains import Domain
from symme.problem.priors import Prior
from symme.problem.problem import Problem


@dataclass(frozen=True)
class Scope:
    """The problems that a route, an approximation or a proof can take. By default, all."""

    consumer: str
    """Its name, as the subject of a sentence."""
    domains: tuple[type[Domain], ...] = (Domain,)
    unbounded: bool = True
    max_variables: int | None = None
    functions: tuple[type[Functions], ...] = (Functions,)
    """The kinds that the independent functions may be."""
    priors: tuple[type[Prior], ...] = (Prior,)
    """The kinds of prior. To have none is always accepted."""
    intervals: bool = True
    errors: bool = True
    advice: tuple[Part, ...] = ()
    """What to do about a problem that is out of scope."""

    def objection(self, problem: Problem) -> str | None:
        """The first part of the problem that is out of scope, in words; None if there is none."""
        domain, prior, targets = problem.domain, problem.prior, problem.targets
        if not isinstance(domain, self.domains):
            return f"the support {domain}"
        if not (self.unbounded or domain.bounded):
            return f"the unbounded support {domain}"
        if self.max_variables is not None and len(domain.variables) > self.max_variables:
            return f"{len(domain.variables)} variables"
        if not isinstance(problem.functions, self.functions):
            return "constraints other than " + " or ".join(kind.noun for kind in self.functions)
        if prior is not None and not isinstance(prior, self.priors):
            return prior.noun if self.priors else "a prior"
        if targets.bounds and not self.intervals:
            return "values that are intervals"
        if targets.noise is not None and not self.errors:
            return "values with errors"
        return None

    def require(self, problem: Problem) -> None:
        """Raise an `InputError` that names the part of the problem that is out of scope."""
        if (objection := self.objection(problem)) is not None:
            advice = (" ", *self.advice) if self.advice else ()
            raise InputError(f"{self.consumer} cannot take {objection}.", *advice)
