"""From a sketch without an order to its density: the point masses, the scale and the orders."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from symme._core.clenshaw import chebyshev_rows
from symme._core.numbers import Floats
from symme.distributions.atoms import DensityWithAtoms
from symme.distributions.maxent import Density
from symme.errors import ConvergenceError, InputError
from symme.online.ladder import FLAT, INTERVAL, Measure, Rung, climb
from symme.online.pieces import Frame, Piece, PiecewiseSolution
from symme.online.scales import LINEAR_ORDER, LOG_ORDER, Scales, Side
from symme.problem.samples import refuse_ambiguous_weights
from symme.problem.tally import Tally
from symme.solvers.chebyshev_solution import diagnostics_of
from symme.solvers.series import Series
from symme.solvers.solution import Diagnostics

_MOST_ERROR = 0.007
"""The greatest estimated error of the cdf that a large sample may have."""
_GOOD_ERROR = 0.002
"""A model with less is taken without trying the other scale."""
_NOISE, _FEW = 0.33, 2.0
"""A sample of n is allowed the first over √n, a fifth of Kolmogorov's 99% limit, and to misplace
the second number of samples."""
_TIE = 3.5
"""An extreme that weighs this many typical samples is a point mass."""
_ROUNDING = 1e-11
"""Weight under this share of a tally's is what rounding left of its point masses."""
_NARROWEST_LOGS = 1e-9
"""A narrower range of logarithms is mostly their rounding."""
_LIGHT_TAILS, _LEAST_VARIANCE = 0.01, 1e-3
"""On [-1, 1], the variance over which x is tried before log|x|, and under which it is not tried."""
_MOST_WHOLE, _LEAST_SINGULAR = 48, 1e-4
"""The sums give the weight of each of up to so many whole numbers, if they are this well posed."""
_SMALL_WHOLE, _STEPS = 32, 256
"""If whole numbers start under the first, as many as the second are fitted as points."""
_PILED = 0.03
"""Samples pile up against zero if the nearest is within this many decay lengths of it."""
_ANGLES = (np.arange(128) + 0.5) * (math.pi / 128)
_ORDERS = np.arange(1, LOG_ORDER + 1)
_SINES = np.sin(_ORDERS[:, None] * _ANGLES)


class _Fit(NamedTuple):
    """The density of the samples on [lower, upper] that are not point masses."""

    lower: float
    upper: float
    frame: Frame
    weight: float
    rung: Rung = FLAT
    error: float = 0.0
    """The estimated error of its cdf, times its weight."""

    def piece(self, total: float) -> Piece:
        """Its part of a density whose pieces have this weight in all."""
        share, coefficients = self.weight / total, self.rung.series.coefficients.copy()
        coefficients[0] += self.frame.log_half_width - math.log(share)
        return Piece(self.lower, self.upper, self.frame, coefficients, self.rung.means * share)


@dataclass(frozen=True, eq=False)
class _Model:
    fits: list[_Fit]
    atoms: dict[float, float]
    """The weight of each point mass."""

    @property
    def error(self) -> float:
        return max((fit.error for fit in self.fits), default=0.0)


def density_of_scales(
    scales: Scales, support: tuple[float, float] | None
) -> Density | DensityWithAtoms:
    """The best model of a sketch. Without a support, it lies on the range of the samples."""
    scales.linear.require_density()
    total = scales.linear.weight
    if scales.ambiguous and total < LOG_ORDER * scales.norm:
        # The sample's size limits the order, so it matters how many samples the weights are.
        refuse_ambiguous_weights()
    noise = (_NOISE * scales.norm + _FEW * _typical_weight(scales)) / total
    models = []
    for model in _models(scales):
        models.append(model)
        if model.error <= max(_GOOD_ERROR, noise / 2) * total:
            break
    best = min(models, key=lambda model: model.error)
    if not best.error <= max(_MOST_ERROR, noise) * total:
        raise ConvergenceError(
            "The sketch's sums do not settle its quantiles. The stream may have heavy ties, or"
            " peaks that are narrow on the scales of both x and log|x|. Subtract its typical value"
            " first, sketch each cluster apart, or fit a random part of the samples themselves."
        )
    return _distribution(best, scales, support)


def _models(scales: Scales) -> Iterator[_Model]:
    """The models in x and in log|x|, with the likelier to settle first."""
    if not scales.fractional and (atoms := _whole_numbers(scales)):
        yield _Model([], atoms)
    weight, first, second = scales.linear.sums[:3].tolist()
    variance = (1 + second / weight) / 2 - (first / weight) ** 2
    linear_first = variance > _LIGHT_TAILS and not _has_steps(scales)
    if linear_first:
        yield _linear_model(scales)
    yield _logarithmic_model(scales)
    if variance > _LEAST_VARIANCE and not linear_first:
        yield _linear_model(scales)


def _typical_weight(scales: Scales) -> float:
    """Σw² / Σw, which is 1 without weights."""
    return scales.norm / scales.linear.weight * scales.norm


def _known_weights(side: Side) -> dict[float, float]:
    return {side.sign * magnitude: weight for magnitude, weight in side.ends.tolist()}


def _whole_numbers(scales: Scales) -> dict[float, float] | None:
    """The weight of each whole number in the range, if there are so few that the sums give it."""
    lowest, highest = scales.range
    if highest - lowest >= _MOST_WHOLE:
        return None
    x = np.unique(lowest + np.arange(highest - lowest + 1))
    rows, sums = (
        [chebyshev_rows(Frame(lowest, highest).variable(x), LINEAR_ORDER)],
        [scales.linear.sums],
    )
    for side in scales.sides:
        first, last = side.tally.range
        if last - first > _LEAST_SINGULAR:
            own = (side.ends[0, 0] <= side.sign * x) & (side.sign * x <= side.ends[1, 0])
            rows.append(np.zeros((LOG_ORDER + 1, len(x))))
            rows[-1][:, own] = chebyshev_rows(Frame(first, last, True).variable(x[own]), LOG_ORDER)
            sums.append(side.tally.sums)
    weights, _, rank, _ = np.linalg.lstsq(np.vstack(rows), np.concatenate(sums), _LEAST_SINGULAR)
    kept = weights > _ROUNDING * scales.linear.weight
    return (
        dict(zip(x[kept].tolist(), weights[kept].tolist(), strict=True)) if rank == len(x) else None
    )


def _linear_model(scales: Scales) -> _Model:
    known = {0.0: scales.zero} if scales.zero else {}
    for side in (sides := [side for side in scales.sides if side.tally.weight]):
        known |= _known_weights(side)
    fit, atoms = _fit(scales, scales.linear, *scales.range, False, known)
    if fit is None:
        return _Model([], atoms)
    error = max(fit.error, *(_error_in_logs(fit, atoms, side) for side in sides))
    return _Model([fit._replace(error=error)], atoms)


def _error_in_logs(fit: _Fit, atoms: dict[float, float], side: Side) -> float:
    """The weight that a fit in x misplaces, as far as one sign's sums in log|x| show.

    In the angle θ = acos(v), Σ w·T_j is a Fourier coefficient of the weight beyond θ. The series
    for the difference between that and the fit's is summed.
    """
    frame, sums = Frame(*side.tally.range, True), side.tally.sums
    if frame.last - frame.first < _NARROWEST_LOGS:
        return 0.0
    if own := {x: weight for x, weight in atoms.items() if side.sign * x > 0}:
        sums = sums - _sums_at(own, frame, LOG_ORDER)
    below = fit.rung.at(fit.frame.variable(side.sign * frame.position(np.cos(_ANGLES))))
    beyond = fit.weight * (1 - below if side.sign > 0 else below)
    # Both less the line from 0 to the whole weight, so that a sine series holds them.
    fitted = _SINES @ (beyond - sums[0] * _ANGLES / math.pi) * (2 / len(_ANGLES))
    return float(abs((2 / math.pi * sums[1:] / _ORDERS - fitted) @ _SINES).max())


def _sums_at(weights: dict[float, float], frame: Frame, order: int) -> Floats:
    v = frame.variable(np.array([*weights])).clip(-1, 1)
    return chebyshev_rows(v, order) @ np.array([*weights.values()])


def _logarithmic_model(scales: Scales) -> _Model:
    fits, atoms = [], {0.0: scales.zero} if scales.zero else {}
    for side in reversed(scales.sides):
        if side.tally.weight:
            known = _known_weights(side)
            fit, ties = _fit(scales, side.tally, min(known), max(known), True, known)
            fits += [fit] if fit else []
            atoms |= ties
    if len(fits) == 2 and fits[0].weight and fits[1].weight:
        # The gap around zero holds a new sample as often as any other gap between neighbours.
        lower, upper = fits[0].upper, fits[1].lower
        fits.insert(1, _Fit(lower, upper, Frame(lower, upper), _typical_weight(scales)))
    return _Model(fits, atoms)


def _fit(
    scales: Scales,
    tally: Tally,
    lower: float,
    upper: float,
    logarithmic: bool,
    known: dict[float, float],
) -> tuple[_Fit | None, dict[float, float]]:
    """The piece for a tally's samples, less those of the `known` weights that are point masses."""
    typical, frame = _typical_weight(scales), Frame(*tally.range, logarithmic)
    atoms = {x: weight for x, weight in known.items() if weight > _TIE * typical}
    if lower == upper or (atoms and tally.weight - sum(known.values()) < _ROUNDING * tally.weight):
        return None, known
    weight = tally.weight - sum(atoms.values())
    if logarithmic and frame.last - frame.first < _NARROWEST_LOGS:
        return _Fit(lower, upper, frame, weight, error=math.inf), atoms
    removed = atoms | {end: known[end] for end in (lower, upper) if end in known}
    sums = (tally.sums - _sums_at(removed, frame, tally.order)) / typical
    measure = _lattice(frame, lower, upper) if logarithmic and _has_steps(scales) else INTERVAL
    rung, error = climb(sums, weight / typical, measure)
    fit = _Fit(lower, upper, frame, weight, rung, error * weight)
    if measure is INTERVAL or rung is FLAT:
        return fit, atoms
    return _split_steps(fit, len(measure.points), atoms)


def _has_steps(scales: Scales) -> bool:
    """Whether the samples are whole numbers so small that their steps show in log|x|."""
    return not scales.fractional and min(side.ends[0, 0] for side in scales.sides) <= _SMALL_WHOLE


def _steps(lower: float, upper: float) -> Floats:
    """The least of the whole numbers from lower to upper, which have one sign, by magnitude."""
    least, greatest = sorted((abs(lower), abs(upper)))
    return np.copysign(least + np.arange(min(greatest - least + 1, _STEPS)), lower)


def _lattice(frame: Frame, lower: float, upper: float) -> Measure:
    """The least whole numbers as points, and an interval for the others."""
    x = abs(_steps(lower, upper))
    start = min(float(frame.variable(x[-1:] + 0.5)[0]), 1.0)
    return Measure(frame.variable(x).clip(-1, 1), np.exp(-frame.log_half_width) / x, start)


def _split_steps(
    fit: _Fit, count: int, atoms: dict[float, float]
) -> tuple[_Fit, dict[float, float]]:
    """A fit on a lattice, as point masses and the density beyond them."""
    x, rung = _steps(fit.lower, fit.upper).tolist(), fit.rung
    for point, share in zip(x, rung.masses[:count].tolist(), strict=True):
        if share > _ROUNDING:
            atoms[point] = atoms.get(point, 0.0) + share * fit.weight
    masses = rung.masses[count:]
    if (share := masses.sum()) <= _ROUNDING:
        return fit._replace(weight=0.0), atoms
    means = chebyshev_rows(rung.v[count:], rung.series.order) @ masses / share
    series = Series(rung.series.packed.copy())
    series.coefficients[0] += math.log(share)
    lower, upper = (x[-1] + 0.5, fit.upper) if x[0] > 0 else (fit.lower, x[-1] - 0.5)
    rest = rung._replace(series=series, means=means)
    return _Fit(lower, upper, fit.frame, share * fit.weight, rest, fit.error), atoms


def _distribution(
    model: _Model, scales: Scales, support: tuple[float, float] | None
) -> Density | DensityWithAtoms:
    fits, smooth = [fit for fit in model.fits if fit.weight], None
    if fits and support:
        fits = _with_tails(fits, scales, *support)
    weight = sum(fit.weight for fit in fits)
    if fits:
        pieces = tuple(fit.piece(weight) for fit in fits)
        steps, errors, _ = zip(*(diagnostics_of(fit.rung.series) for fit in fits), strict=True)
        solution = PiecewiseSolution(pieces, weight, Diagnostics(sum(steps), max(errors)))
        smooth = Density(solution, _refuse_errors)
    if smooth and not model.atoms:
        return smooth
    points, weights = np.array(sorted(model.atoms.items())).T
    return DensityWithAtoms(smooth, points.copy(), weights / (weights.sum() + weight))


def _with_tails(fits: list[_Fit], scales: Scales, lower: float, upper: float) -> list[_Fit]:
    """The pieces, and an exponential tail of one sample's weight to each end."""
    typical = _typical_weight(scales)
    first, last = fits[0].lower, fits[-1].upper
    # The greatest of n exponential samples is about log(n) decay lengths from the least.
    length = (last - first) / max(math.log(scales.linear.weight / typical), 1)
    # Samples of one sign that pile up against zero say that there are none beyond it.
    lowest, highest = scales.range
    if 0 <= lowest < _PILED * length:
        lower = max(lower, 0.0)
    if 0 <= -highest < _PILED * length:
        upper = min(upper, 0.0)
    below = [_tail(first, lower, -length, typical)] if lower < first else []
    above = [_tail(last, upper, length, typical)] if last < upper else []
    return below + fits + above


def _tail(start: float, end: float, length: float, weight: float) -> _Fit:
    """The exponential from `start` towards `end`, which falls by e over the signed `length`."""
    reach = start + 2 * length
    reach = reach if reach != start else math.nextafter(start, end)
    frame = Frame(min(start, reach), max(start, reach))
    # In the frame, v runs from ∓1 at the start, and the density is exp(-distance).
    sign, distance = math.copysign(1, length), 2 * abs(end - start) / (frame.last - frame.first)
    mass = -math.expm1(-distance)
    mean = 1 - (distance * math.exp(-distance) / mass if mass < 1 else 0.0)
    series, means = np.array([1 + math.log(mass), sign]), np.array([1, sign * (mean - 1)])
    rung = FLAT._replace(series=Series.of(series), means=means)
    return _Fit(min(start, end), max(start, end), frame, weight, rung)


def _refuse_errors() -> NoReturn:
    raise InputError(
        "A sketch that chooses its own model gives no standard errors or bands. Give it an order,"
        " or fit the samples themselves."
    )
