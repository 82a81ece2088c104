"""The prior q of minimum cross-entropy, for which f = q·exp(-Σ λ·g)."""

import abc
import functools
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from symme._core.numbers import Floats, Objects, context, to_floats
from symme._core.threads import uses_sympy
from symme.errors import InputError, Option, PrecisionError
from symme.problem.arguments import as_entries, is_sequence, read_bound, read_number
from symme.problem.domains import REAL_LINE, Box, Domain, FiniteDomain, Interval, Points, Support
from symme.problem.log_densities import FAMILIES
from symme.problem.opaque import SUBNORMAL_LOGS, Opaque
from symme.problem.scipy_families import DISTRIBUTION, Member, member_of
from symme.storage.fields import TEXT, Field, checked, exacts, optional, record
from symme.storage.lazy import EXPRESSION
from symme.storage.stored import Stored, stored

if TYPE_CHECKING:
    import sympy

    from symme.quadrature.mesh import Anchors, Mesh, Nodes

_LOG_NEGLIGIBLE = -40
"""An answer does not depend on a part of the prior to which it gives less than this log mass."""

_BESIDE_END = 1e-3
"""Nearer than this share of an end to it, rounding x loses digits of the distance."""


class Solved(Protocol):
    """What a prior may ask of a solution in one variable."""

    @property
    def mesh(self) -> "Mesh | None": ...

    @property
    def anchors(self) -> "Anchors": ...

    @property
    def problem(self) -> Any: ...

    @property
    def exponent(self) -> Any: ...


class Prior(Stored, abc.ABC):
    """The prior q. Each kind sets those of the attributes that describe it."""

    noun: ClassVar[str] = "this prior"
    """The kind, as a message names it."""
    log_formula: "sympy.Expr | None" = None
    """log q, wherever `logs` is finite."""
    text: str | None = None
    """The formula as the user wrote it."""
    distribution: Any = None
    weights: Objects | None = None

    @abc.abstractmethod
    def logs(self, x: Floats) -> Floats:
        """log q at the given x, which for weights are all the points."""

    def log_at(self, nodes: "Nodes") -> Floats:
        """log q at nodes, which can lie closer to an anchor than any float x."""
        return self.logs(nodes.x)

    @property
    def searched(self) -> tuple["sympy.Expr", ...]:
        """The formulas in which to look for breaks and narrow features."""
        return () if self.log_formula is None else (self.log_formula,)

    def edges(self, support: Interval) -> Floats:
        """Increasing points inside the support, at which the first mesh must end panels."""
        return np.empty(0)

    def require_sound(self, solution: Solved) -> None:
        """Refuse a solution that rests on values of q that floats have lost."""


@dataclass(frozen=True, eq=False)
class FormulaPrior(Prior, kind="formula"):
    noun = "a formula as the prior"

    log_formula: "sympy.Expr" = field()
    text: str | None = None
    domain: Domain = REAL_LINE
    """What gives the variables of the formula their values at a position."""

    def logs(self, x: Floats) -> Floats:
        return self._without_underflow(self.domain.float_table((self.log_formula,), x)[0], x)

    def log_at(self, nodes: "Nodes") -> Floats:
        return self._without_underflow(
            self.domain.node_table((self.log_formula,), nodes)[1], nodes.x
        )

    def _without_underflow(self, logs: Floats, x: Floats) -> Floats:
        """The logs, taken again in mpmath where a sum of exponentials underflowed."""
        subnormal = (logs > SUBNORMAL_LOGS[0]) & (logs < SUBNORMAL_LOGS[1])
        lost = np.flatnonzero((logs == -np.inf) | subnormal)
        if len(lost) and _may_underflow(self.log_formula):
            logs[lost] = _precise_logs(self.log_formula, self.domain, x[lost])
        return logs

    @classmethod
    def _record(cls) -> Field:
        return record(
            lambda logarithm, text: cls(logarithm, text),
            logarithm=(EXPRESSION, "log_formula"),
            text=optional(TEXT),
        )


@dataclass(frozen=True, eq=False)
class DistributionPrior(Prior, kind="scipy"):
    """A distribution with SciPy's methods. A common family is evaluated by its formula."""

    noun = "a distribution as the prior"

    distribution: Any = field()

    @functools.cached_property
    def log_formula(self) -> "sympy.Expr | None":  # type: ignore[override]
        return None if self._member is None else self._member.log_formula()

    @functools.cached_property
    def quartiles(self) -> Floats:
        quantile = getattr(self.distribution, "ppf", None) or self.distribution.icdf
        with np.errstate(all="ignore"):
            return np.asarray(quantile([0.25, 0.5, 0.75]), dtype=np.float64)

    @property
    def searched(self) -> tuple["sympy.Expr", ...]:
        """A family's features are known, so only a singular point needs a formula."""
        if self._member is None or not self._member.family.cusp:
            return ()
        import sympy

        from symme.problem.formulas import X

        return (sympy.log(X - sympy.Rational(self._member.loc), evaluate=False),)

    def edges(self, support: Interval) -> Floats:
        if (member := self._member) is None:
            edges = self._opaque.edges
        else:
            kinks = [member.family.kink(*member.shapes)] if member.family.kink else []
            edges = np.array(kinks) * member.scale + member.loc
        lower, upper = support.floats()
        return edges[(lower < edges) & (edges < upper)]

    def require_sound(self, solution: Solved) -> None:
        if self._member is not None:
            return
        if solution.mesh is None:
            nodes = solution.anchors.locate(solution.problem.domain.values)
        else:
            nodes = solution.mesh.nodes()
        with np.errstate(all="ignore"):
            logs = self._opaque.doubtful_logs(nodes.x)
            nodes, logs = nodes.take(logs > -np.inf), logs[logs > -np.inf]
            masses = logs + nodes.log_weight - solution.exponent.at(nodes) if len(logs) else logs
        if (masses > _LOG_NEGLIGIBLE).any():
            raise PrecisionError(
                f"The answer depends on the prior near x = {nodes.x[np.nanargmax(masses)]:.6g},"
                " where its values underflow. Give the prior as a formula, or give it a logpdf (on"
                " points, a logpmf) that does not take the logarithm of the pdf."
            )

    def logs(self, x: Floats) -> Floats:
        if (member := self._member) is None:
            return self._opaque.logs(x)
        inside = (self._ends[0] <= x) & (x <= self._ends[1])
        if self._discrete:
            inside &= (x - member.loc) % 1 == 0
        logs = member.logs(lambda point: x - point)
        # A formula can be inf - inf only at an end, or far out in a tail.
        return np.where(inside & ~np.isnan(logs), logs, -np.inf)

    def log_at(self, nodes: "Nodes") -> Floats:
        if self._member is not None:
            anchors = nodes.anchors.pairs[nodes.anchor, 0]
            return self._member.logs(
                lambda point: np.where(
                    anchors == point, nodes.offset, (nodes.high - point) + nodes.low
                )
            )
        logs = self.logs(nodes.x)
        for index, origin in enumerate(nodes.anchors.origins):
            end = nodes.anchors.pairs[index, 0]
            beside = (nodes.anchor == index) & (abs(nodes.offset) < _BESIDE_END * abs(end))
            if origin is not None and beside.any():
                logs[beside] = self._between_floats(end, nodes.offset[beside])
        return logs

    @functools.cached_property
    def _member(self) -> Member | None:
        return member_of(self.distribution)

    @functools.cached_property
    def _opaque(self) -> Opaque:
        return Opaque(self.distribution, self._discrete, self._ends, self.quartiles)

    @functools.cached_property
    def _discrete(self) -> bool:
        return _is_discrete(self.distribution)

    @functools.cached_property
    def _ends(self) -> tuple[float, float]:
        lower, upper = self.distribution.support()
        return float(lower), float(upper)

    def _between_floats(self, end: float, offsets: Floats) -> Floats:
        """log q at end + offset. SciPy takes only floats, so q goes on as a power of the offset."""
        least = np.sign(offsets) * np.spacing(abs(end))
        held = (end + np.where(abs(offsets) > abs(least), offsets, least)) - end
        with np.errstate(invalid="ignore"):
            power = (self.logs(end + 2 * least) - self.logs(end + least)) / math.log(2)
        return self.logs(end + held) + np.nan_to_num(power, posinf=0) * np.log(offsets / held)

    def as_formula(self) -> FormulaPrior:
        """The same prior to any precision, wherever `logs` is finite."""
        if self.log_formula is None:
            raise InputError(
                "SciPy gives this prior only to float precision. For a reference, write the prior"
                " as a formula or, on points, as weights; or use one of scipy.stats's"
                f" {', '.join(sorted(FAMILIES))}."
            )
        return FormulaPrior(self.log_formula)

    @classmethod
    def _record(cls) -> Field:
        return Field(
            lambda prior: DISTRIBUTION.write(prior.distribution),
            lambda data: cls(DISTRIBUTION.read(data)),
        )


class ResultPrior(DistributionPrior, kind="result"):
    """One of symme's own distributions, which a file holds whole."""

    @classmethod
    def _record(cls) -> Field:
        expected = "a distribution in one dimension"
        result = checked(stored(Stored), lambda found: hasattr(found, "logcdf"), expected)
        return record(cls, distribution=result)


@dataclass(frozen=True, eq=False)
class WeightsPrior(Prior, kind="weights"):
    """A weight for each point."""

    noun = "weights as the prior"

    weights: Objects = field()

    def logs(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(to_floats(self.weights))

    @classmethod
    def _record(cls) -> Field:
        weights = checked(exacts(1), lambda w: w.any() and w.min() >= 0, "weights from 0 up")
        return record(cls, weights=weights)


@functools.lru_cache(maxsize=512)
def _may_underflow(log_formula: "sympy.Expr") -> bool:
    import sympy

    growing = sympy.exp, sympy.cosh, sympy.sinh, sympy.erfc
    # A tower of exponentials could take mpmath without end.
    if any(part.args[0].has(*growing) for part in log_formula.atoms(*growing)):
        return False
    return any(part.has(*growing) for part in log_formula.atoms(sympy.log))


@uses_sympy
def _precise_logs(log_formula: "sympy.Expr", domain: Domain, x: Floats) -> list[float]:
    mp = context(20)
    function = domain.mp_function((log_formula,), mp)
    return [float(mp.re(function(mp.mpf(at))[0])) for at in x.tolist()]


def read_prior(prior: Any, domain: Domain) -> tuple[Prior | None, Domain]:
    """The prior, and the part of the domain that it allows."""
    if prior is None or isinstance(prior, Prior):
        return prior, domain
    if isinstance(prior, str) or hasattr(prior, "free_symbols"):
        from symme.problem.formulas import as_formula

        log_formula = _read_formula(as_formula(prior, domain.variables), domain)
        return FormulaPrior(log_formula, prior if isinstance(prior, str) else None, domain), domain
    if isinstance(domain, Box):
        raise InputError("In several variables, a prior is a formula.")
    if isinstance(domain, Support) and (hasattr(prior, "logpdf") or hasattr(prior, "logpmf")):
        return _read_distribution(prior, domain)
    if not isinstance(domain, FiniteDomain) or not is_sequence(prior):
        raise InputError(
            "A prior is a formula, a frozen SciPy distribution or, with ",
            Option("points"),
            ", a list with a weight for each point.",
        )
    prior = as_entries(prior)
    if len(prior) != len(domain.values):
        raise InputError(f"The prior has {len(prior)} weights for {len(domain.values)} points.")
    weights = np.array([read_number(w, "A weight of the prior")[0] for w in prior], dtype=object)
    if weights.min() < 0 or not weights.any():
        raise InputError("The prior's weights must not be negative, nor all zero.")
    return WeightsPrior(weights[domain.order] / weights.sum()), domain


@functools.lru_cache(maxsize=512)
def _read_formula(formula: "sympy.Expr", support: Domain) -> "sympy.Expr":
    from symme.problem.breakpoints import find_breaks, interior_points

    log_formula = logarithm(formula)
    if isinstance(support, Box):
        return log_formula  # it is checked at the nodes of each grid
    if isinstance(support, FiniteDomain):
        x = support.values
    else:
        x = np.array(interior_points(*find_breaks((log_formula,), support), 3), dtype=np.float64)
    logs = support.float_table((log_formula,), x)[0]
    if not (valid := logs < np.inf).all():
        raise InputError(
            f"The prior {formula} is negative or undefined at {support.place(x[valid.argmin()])},"
            " which is in the support. Narrow the support, or change the prior."
        )
    if logs.max() == -np.inf:
        raise InputError(f"The prior is zero on the whole support {support}.")
    return log_formula


@uses_sympy
def logarithm(formula: "sympy.Expr") -> "sympy.Expr":
    """log q with products split and exponentials undone, so that q's tails do not underflow."""
    import sympy

    logs, signed = [], []
    for factor in sympy.Mul.make_args(formula):
        base, exponent = factor.as_base_exp()
        if base.is_positive:
            logs.append(exponent * sympy.log(base))
        elif exponent.is_even:
            logs.append(exponent * sympy.log(sympy.Abs(base)))
        elif not exponent.is_integer:
            logs.append(exponent * sympy.log(base))
        else:
            signed.append(factor)
    if formula.is_nonpositive:
        raise InputError(f"The prior {formula} is nowhere positive.")
    return sympy.Add(*logs) + sympy.log(sympy.Mul(*signed))


def _is_discrete(distribution: Any) -> bool:
    family = getattr(distribution, "dist", distribution)
    return not hasattr(family, "pdf") or "Discrete" in str(type(family).__mro__)


def _read_distribution(distribution: Any, support: Support) -> tuple[Prior, Support]:
    try:
        lower, upper = map(float, distribution.support())
    except (TypeError, AttributeError):
        lower = upper = math.nan
    if not lower < upper:
        raise InputError("The prior needs valid scalar parameters, as in scipy.stats.gamma(2).")
    kind = ResultPrior if isinstance(distribution, Stored) else DistributionPrior
    prior = kind(distribution)
    if isinstance(support, Points):
        logs = prior.logs(support.values)
        if not np.isfinite(logs.max()):
            raise InputError("The prior must be finite at every point, and positive at some.")
        return prior, support
    if _is_discrete(distribution) or getattr(distribution, "atoms", None):
        raise InputError(
            "The prior is discrete, so give ",
            Option("points"),
            " in place of ",
            Option("support"),
            ".",
        )
    lower = max(support.lower, read_bound(lower, "The prior's lower end"))
    upper = min(support.upper, read_bound(upper, "The prior's upper end"))
    if lower >= upper:
        raise InputError(f"The prior is zero on the whole support {support}.")
    return prior, Interval(lower, upper)
