"""`fit`: from samples to a density."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np

from symme.distributions.choice import CRITERIA
from symme.distributions.maxent import Density
from symme.errors import InputError, Option
from symme.problem.domains import read_interval
from symme.problem.moments import read_order
from symme.problem.samples import (
    Data,
    is_dask,
    read_samples,
    read_values,
    read_weighting,
    require_spread,
)
from symme.problem.statement import IntervalLike
from symme.samples.fixed import fit_order

if TYPE_CHECKING:
    import sympy

    from symme.distributions.atoms import DensityWithAtoms
    from symme.distributions.blend import JointBlend
    from symme.distributions.joint import JointDensity

Criterion: TypeAlias = Literal["aic", "bic", "cv"]
_Column: TypeAlias = Sequence[float] | np.ndarray[tuple[int], Any]
_Rows: TypeAlias = Sequence[Sequence[float]] | np.ndarray[tuple[int, int], Any]
_Box: TypeAlias = Mapping[str, IntervalLike | None] | Sequence[IntervalLike | None]
_Formulas: TypeAlias = "Sequence[str | sympy.Expr]"


@overload
def fit(
    samples: Data,
    order: None = None,
    support: IntervalLike | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
    constraints: _Formulas,
) -> Density: ...
@overload
def fit(
    samples: _Column,
    order: int,
    support: IntervalLike | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
) -> Density: ...
@overload
def fit(
    samples: _Column,
    order: None = None,
    support: IntervalLike | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
    criterion: Criterion | None = None,
    discrete: bool | None = None,
) -> "Density | DensityWithAtoms": ...
@overload
def fit(
    samples: _Rows,
    order: int,
    support: _Box | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
) -> "JointDensity": ...
@overload
def fit(
    samples: _Rows,
    order: None = None,
    support: _Box | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
    criterion: Literal["aic", "bic"] | None = None,
) -> "JointDensity | JointBlend": ...
@overload
def fit(
    samples: Data,
    order: int | None = None,
    support: IntervalLike | _Box | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
    criterion: Criterion | None = None,
    discrete: bool | None = None,
    constraints: "_Formulas | None" = None,
) -> "Density | DensityWithAtoms | JointDensity | JointBlend": ...
def fit(
    samples: Data | _Rows,
    order: int | None = None,
    support: IntervalLike | _Box | None = None,
    weights: Data | None = None,
    *,
    counts: Data | None = None,
    criterion: Criterion | None = None,
    discrete: bool | None = None,
    constraints: "_Formulas | None" = None,
) -> "Density | DensityWithAtoms | JointDensity | JointBlend":
    """The density of greatest entropy that has a sample's moments, or means of other functions.

    Parameters
    ----------
    samples : array_like
        Finite numbers: a list, an array, a memory map, or a column of pandas, polars or Dask. Two
        to four columns give a joint density.
    order : int, optional
        The number of power moments to match; for several columns, the highest total degree. With
        neither this nor `constraints`, the sample chooses the model, and `choice` reports it.
    support : (lower, upper), optional
        The interval, which must hold the samples. The real line by default. For several columns,
        an interval for each, in a list or by name.
    weights : array_like, optional
        A weight for each sample. Only their ratios matter. Whole numbers on values that never
        repeat could be counts, and are refused where that matters: divide them by their sum.
    counts : array_like, optional
        How often each value occurred. The fit is that of the repeated values.
    criterion : {"aic", "bic", "cv"}, optional
        How an automatic fit chooses: "aic", the default, predicts new samples best, "bic" keeps
        fewer constraints, and "cv" is five-fold cross-validation. Several columns take "bic",
        which is their default, or "aic".
    discrete : bool, optional
        For an automatic fit of one column: True makes every value a point mass, and False none.
        By default, counts and ties that rounding cannot explain are point masses.
    constraints : sequence of formulas, optional
        In place of `order`, formulas such as ["x", "log(x)"], whose sample means are matched.

    Returns
    -------
    Density, DensityWithAtoms, JointDensity or JointBlend
        For one column, a density with the methods of a frozen SciPy distribution,
        `standard_errors` and `band`. For several, a joint density.

    Raises
    ------
    InputError
        If the samples have no density, or an argument does not apply to this kind of fit.
    InfeasibleError, NoMaximumError, PrecisionError, ConvergenceError
        As in `solve`. The last also if no automatic fit agrees with the sample's cdf.

    Examples
    --------
    >>> import symme
    >>> samples = [0.1, 0.2, 0.25, 0.4, 0.45, 0.7]
    >>> print(f"{symme.fit(samples, order=2, support=(0, 1)).mean():.3f}")
    0.350
    >>> symme.fit(samples).choice.criterion
    'aic'
    """
    lazy = is_dask(samples)
    values: Any = samples if lazy else read_values(samples)
    joint = not lazy and values.ndim == 2 and values.shape[1] > 1
    _check_model(order, constraints, criterion, values.shape if joint else None, lazy)
    if discrete is not None and not isinstance(discrete, bool | np.bool_):
        raise InputError(f"discrete is True, False or None; not {discrete!r:.60}.")
    if discrete is not None and (joint or order is not None or constraints is not None):
        raise InputError(Option("discrete"), " is for automatic fits of one column. Leave it out.")
    # The other fits are imported late: they need SymPy or SciPy, and one of a given order does not.
    if joint:
        from symme.samples.joint import fit_joint

        weighting = read_weighting(weights, counts, len(values))
        if order is None:
            weighting.require_known_size(values)
        rows = samples if hasattr(samples, "columns") else values
        return fit_joint(rows, order, support, weighting, criterion or "bic")
    interval = read_interval(support)
    if order is not None:
        return fit_order(values, read_order(order), interval, weights, counts)
    if lazy:
        from symme.online.sketch import MomentSketch

        if discrete is not None:
            raise InputError(Option("discrete"), " needs the column in memory. Call .compute().")
        return MomentSketch(None, interval.floats()).update(values, weights, counts).solve()
    column = read_samples(values, weights, counts)
    require_spread(column.lowest, column.highest)
    column.require_within(interval)
    if constraints is not None:
        from symme.samples.formulas import fit_formulas

        return fit_formulas(column, constraints, interval)
    from symme.samples.automatic import fit_automatically

    column.weighting.require_known_size(column.values)
    return fit_automatically(
        column, interval, criterion or "aic", None if discrete is None else bool(discrete)
    )


def _check_model(
    order: object,
    constraints: object,
    criterion: object,
    joint_shape: tuple[int, ...] | None,
    lazy: bool,
) -> None:
    """Refuse every argument that the kind of fit asked for would not use."""
    if criterion is not None and not (isinstance(criterion, str) and criterion in CRITERIA):
        raise InputError(f"The criterion is one of {', '.join(CRITERIA)}; not {criterion!r:.60}.")
    if order is not None and constraints is not None:
        raise InputError("Give either an order or constraints, not both.")
    if criterion is not None and (order is not None or constraints is not None):
        given = "the constraints" if order is None else "the order"
        raise InputError(
            f"A criterion chooses the model, but you gave {given}. Leave out one or the other."
        )
    if joint_shape and criterion == "cv":
        raise InputError("A fit of several columns chooses its order by 'bic' or 'aic', not 'cv'.")
    if joint_shape and constraints is not None:
        raise InputError(f"With constraints, the samples must be one column, not {joint_shape}.")
    if lazy and (constraints is not None or criterion is not None):
        raise InputError(
            "Constraints and criteria cannot be summed block by block. Leave them out, or bring the"
            " Dask column, or a random part of it, into memory with .compute()."
        )
