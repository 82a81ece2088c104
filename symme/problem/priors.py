"""The prior q of minimum cross-entropy, for which f = q·exp(-Σ λ·g)."""

import abc
import functools
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from symme._core.numbers import Floats, Objects, context, to_floats
from symme._core.threads import uses_sympy
from symme.errors import InputError
from symme.problem.arguments import as_entries, is_sequence, read_bound, read_number
from symme.problem.constraints import formula_table
from symme.problem.domains import Domain, Interval, Points, Support

if TYPE_CHECKING:
    import sympy

    from symme.quadrature.mesh import Nodes

_SUBNORMAL_LOGS = -746, -690
"""The logarithms of floats that are too small to hold all their digits."""

_BESIDE_END = 1e-3
"""Nearer than this share of an end to it, rounding x loses digits of the distance."""


class Prior(abc.ABC):
    """The prior q. Each kind sets those of the attributes that describe it."""

    noun: ClassVar[str] = "this prior"
    """The kind, as a message names it."""
    log_formula: "sympy.Expr | None" = None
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


@dataclass(frozen=True, eq=False)
class FormulaPrior(Prior):
    noun = "a formula as the prior"

    log_formula: "sympy.Expr" = field()
    text: str | None = None

    def logs(self, x: Floats) -> Floats:
        from symme.problem.evaluation import float_table

        return self._without_underflow(float_table((self.log_formula,), x)[0], x)

    def log_at(self, nodes: "Nodes") -> Floats:
        return self._without_underflow(formula_table((self.log_formula,), nodes)[1], nodes.x)

    def _without_underflow(self, logs: Floats, x: Floats) -> Floats:
        """The logs, taken again in mpmath where a sum of exponentials underflowed."""
        subnormal = (logs > _SUBNORMAL_LOGS[0]) & (logs < _SUBNORMAL_LOGS[1])
        lost = np.flatnonzero((logs == -np.inf) | subnormal)
        if len(lost) and _may_underflow(self.log_formula):
            logs[lost] = _precise_logs(self.log_formula, x[lost])
        return logs


@dataclass(frozen=True, eq=False)
class DistributionPrior(Prior):
    """A distribution of SciPy's or of symme's."""

    noun = "a distribution as the prior"

    distribution: Any = field()

    def logs(self, x: Floats) -> Floats:
        distribution = self.distribution
        with np.errstate(all="ignore"):
            return distribution.logpmf(x) if _is_discrete(distribution) else distribution.logpdf(x)

    def log_at(self, nodes: "Nodes") -> Floats:
        logs = self.logs(nodes.x)
        for index, origin in enumerate(nodes.anchors.origins):
            end = nodes.anchors.pairs[index, 0]
            beside = (nodes.anchor == index) & (abs(nodes.offset) < _BESIDE_END * abs(end))
            if origin is not None and beside.any():
                logs[beside] = self._between_floats(end, nodes.offset[beside])
        return logs

    def _between_floats(self, end: float, offsets: Floats) -> Floats:
        """log q at end + offset. SciPy takes only floats, so q goes on as a power of the offset."""
        least = np.sign(offsets) * np.spacing(abs(end))
        held = (end + np.where(abs(offsets) > abs(least), offsets, least)) - end
        with np.errstate(invalid="ignore"):
            power = (self.logs(end + 2 * least) - self.logs(end + least)) / math.log(2)
        return self.logs(end + held) + np.nan_to_num(power, posinf=0) * np.log(offsets / held)


@dataclass(frozen=True, eq=False)
class WeightsPrior(Prior):
    """A weight for each point."""

    noun = "weights as the prior"

    weights: Objects = field()

    def logs(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(to_floats(self.weights))


@functools.lru_cache(maxsize=512)
def _may_underflow(log_formula: Any) -> bool:
    import sympy

    growing = sympy.exp, sympy.cosh, sympy.sinh
    # A tower of exponentials could take mpmath without end.
    if any(part.args[0].has(*growing) for part in log_formula.atoms(*growing)):
        return False
    return any(part.has(*growing) for part in log_formula.atoms(sympy.log))


@uses_sympy
def _precise_logs(log_formula: Any, x: Floats) -> list[float]:
    from symme.problem.evaluation import mp_function

    mp = context(20)
    function = mp_function((log_formula,), mp)
    return [float(mp.re(function(mp.mpf(at))[0])) for at in x.tolist()]


def read_prior(prior: Any, support: Any) -> tuple[Prior | None, Domain]:
    """The prior, and the part of the support that it allows."""
    if prior is None or isinstance(prior, Prior):
        return prior, support
    if isinstance(prior, str) or hasattr(prior, "free_symbols"):
        from symme.problem.formulas import as_formula

        text = prior if isinstance(prior, str) else None
        return FormulaPrior(
            log_formula=_read_formula(as_formula(prior), support), text=text
        ), support
    if hasattr(prior, "logpdf") or hasattr(prior, "logpmf"):
        return _read_distribution(prior, support)
    if not isinstance(support, Points) or not is_sequence(prior):
        raise InputError(
            "A prior is a formula, a frozen SciPy distribution or, with points=, a list with a"
            " weight for each point."
        )
    prior = as_entries(prior)
    if len(prior) != len(support.values):
        raise InputError(f"The prior has {len(prior)} weights for {len(support.values)} points.")
    weights = np.array([read_number(w, "A weight of the prior")[0] for w in prior], dtype=object)
    if weights.min() < 0 or not weights.any():
        raise InputError("The prior's weights must not be negative, nor all zero.")
    return WeightsPrior(weights=weights[support.order] / weights.sum()), support


@functools.lru_cache(maxsize=512)
def _read_formula(formula: "sympy.Expr", support: Support) -> "sympy.Expr":
    from symme.problem.breakpoints import find_breaks, interior_points
    from symme.problem.evaluation import float_table

    log_formula = logarithm(formula)
    if isinstance(support, Points):
        x = support.values
    else:
        x = np.array(interior_points(*find_breaks((log_formula,), support), 3), dtype=np.float64)
    logs = float_table((log_formula,), x)[0]
    if not (valid := logs < np.inf).all():
        raise InputError(
            f"The prior {formula} is negative or undefined at x = {x[valid.argmin()]:.6g}, which is"
            " in the support. Narrow the support, or change the prior."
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


def shape_names(family: Any) -> list[str]:
    """The parameters of one of SciPy's families, before its location and scale."""
    return (family.shapes or "").replace(",", " ").split()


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
    if isinstance(support, Points):
        prior = DistributionPrior(distribution=distribution)
        logs = prior.logs(support.values)
        if not np.isfinite(logs.max()):
            raise InputError("The prior must be finite at every point, and positive at some.")
        return prior, support
    if _is_discrete(distribution):
        raise InputError("The prior is discrete, so give points= in place of support=.")
    lower = max(support.lower, read_bound(lower, "The prior's lower end"))
    upper = min(support.upper, read_bound(upper, "The prior's upper end"))
    if lower >= upper:
        raise InputError(f"The prior is zero on the whole support {support}.")
    return DistributionPrior(distribution=distribution), Interval(lower, upper)
