"""The prior q of minimum cross-entropy, for which f = q·exp(-Σ λ·g)."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symme.arithmetic import Floats, Objects, context, to_floats
from symme.errors import InputError
from symme.problem.numbers import as_entries, is_sequence, read_bound, read_number
from symme.problem.supports import Interval, Points, Support
from symme.threads import uses_sympy

if TYPE_CHECKING:
    import sympy


@dataclass(frozen=True, eq=False)
class Prior:
    """One of a formula for log q, a SciPy distribution, or a weight for each point."""

    log_formula: "sympy.Expr | None" = None
    distribution: Any = None
    weights: Objects | None = None
    text: str | None = None
    """The formula as the user wrote it."""

    def logs(self, x: Floats) -> Floats:
        """log q at the given x, which for weights are all the points."""
        with np.errstate(all="ignore"):
            if self.weights is not None:
                return np.log(to_floats(self.weights))
            if self.log_formula is None:
                discrete = _is_discrete(self.distribution)
                return (self.distribution.logpmf if discrete else self.distribution.logpdf)(x)
        from symme.problem.evaluation import float_table

        return self.without_underflow(float_table((self.log_formula,), x)[0], x)

    def without_underflow(self, logs: Floats, x: Floats) -> Floats:
        """A formula's logs, taken again in mpmath where a sum of exponentials underflowed."""
        lost = np.flatnonzero((logs == -np.inf) | ((logs > -746) & (logs < -690)))
        if len(lost) and _may_underflow(self.log_formula):
            logs[lost] = _precise_logs(self.log_formula, x[lost])
        return logs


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


def read_prior(prior: Any, support: Support) -> tuple[Prior | None, Support]:
    """The prior, and the part of the support that it allows."""
    if prior is None or isinstance(prior, Prior):
        return prior, support
    if isinstance(prior, str) or hasattr(prior, "free_symbols"):
        from symme.problem.formulas import as_formula

        text = prior if isinstance(prior, str) else None
        return Prior(log_formula=_read_formula(as_formula(prior), support), text=text), support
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
    return Prior(weights=weights[support.order] / weights.sum()), support


@functools.lru_cache(maxsize=512)
def _read_formula(formula: "sympy.Expr", support: Support) -> "sympy.Expr":
    from symme.problem.breaks import find_breaks, interior_points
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
        prior = Prior(distribution=distribution)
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
    return Prior(distribution=distribution), Interval(lower, upper)
