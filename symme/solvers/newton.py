"""The one damped Newton's method. It runs compiled on tables, and as Python on any other dual."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from symme._core.jit import shared
from symme._core.ldl import factorise, substitute
from symme._core.numbers import EPSILON

Numbers: TypeAlias = NDArray[Any]
"""An array of floats, or of mpmath's or gmpy2's numbers."""


class Dual(Protocol):
    def __call__(self, multipliers: Any, gradient: Any, hessian: Any, /) -> Any:
        """The dual's value at the multipliers. Its gradient and Hessian are written in place."""


_ARMIJO, _CURVATURE = 1e-4, 0.9
"""The constants of Wolfe's two conditions: sufficient decrease, and a flatter slope."""

_MAX_OVERSHOOT = 10
"""A step may end on an upward slope of at most this many times the downward one at its start."""

_MAX_TRIALS, _PATIENT_TRIALS = 100, 80
"""Of one line search. After the second number, any step that descends is taken."""

_SMALLEST_CUT = 1e-20
_QUADRATIC_REGION = 1e-6
"""Under this size each step should be far smaller than the last, unless rounding prevents it."""

_SLOWING = 0.7
"""A step over this share of the last one shows that convergence has slowed."""

_ROUNDING_STEP, _SLOWED_ROUNDING_STEP = 8, 1e4
"""In epsilons, the size under which a step is all rounding: always, and once steps have slowed."""

_LONGEST_STEP = 1e200


class Settings(NamedTuple):
    """When `minimise` stops, and how it measures a step."""

    tolerance: float
    """It stops after a step of this size."""
    max_steps: int
    floor: float = -math.inf
    """A dual under this value shows that no distribution on the nodes has the targets."""
    length_weight: float = 0.0
    """The weight of a step's L1 length in its size, for callers that care about faint tails."""
    epsilon: float = EPSILON
    """The relative rounding error of the arithmetic."""


class Minimum(NamedTuple):
    """Where `minimise` stopped. The multipliers themselves are updated in place."""

    steps: int
    last_step: float
    """The size of the last step; inf if the dual has no minimum."""
    value: float


def minimise(
    dual: Dual,
    multipliers: Numbers,
    scales: Numbers,
    settings: Settings,
    hessian: Numbers | None = None,
) -> Minimum:
    """Minimise the dual from these multipliers, which are updated in place.

    The size of a step is the r.m.s. relative change that it makes to the density. That is blind to
    a faint tail, so two other measures count if they are larger: the weighted length of the step,
    and each residual over its entry of `scales`. `hessian`, if given, is left factorised.

    A dual with a `compiled_minimiser` is minimised by it, in one compiled call.
    """
    count, kind = len(multipliers), multipliers.dtype
    hessian = np.empty((count, count), kind) if hessian is None else hessian
    arguments = multipliers, scales, hessian, np.empty(3 * count, kind)
    if (compiled_minimiser := getattr(dual, "compiled_minimiser", None)) is not None:
        # Plain tuples pass into and out of compiled code several times faster than named ones.
        return Minimum(*compiled_minimiser(tuple(dual), *arguments, tuple(settings)))  # type: ignore[arg-type]
    with np.errstate(all="ignore"):
        return minimise_in_place(dual, *arguments, settings)


def evaluate(dual: Dual, multipliers: Numbers, gradient: Numbers, hessian: Numbers) -> Any:
    """Call a dual. Compiled code cannot call an object, so `register_kernel` says what it calls."""
    return dual(multipliers, gradient, hessian)


def register_kernel(kind: type, kernel: Callable[..., float]) -> None:
    """Let compiled code minimise duals of this class of named tuple, which `kernel` evaluates."""

    @overload(evaluate, inline="always")
    def choose(dual, multipliers, gradient, hessian):  # type: ignore[no-untyped-def]
        if getattr(dual, "instance_class", None) is not kind:
            return None
        return lambda dual, multipliers, gradient, hessian: kernel(
            dual, multipliers, gradient, hessian
        )


@shared
def minimise_in_place(
    dual: Dual,
    multipliers: Numbers,
    scales: Numbers,
    hessian: Numbers,
    work: Numbers,
    settings: Settings,
) -> Minimum:
    """`minimise`, in memory that the caller holds: `work` has room for three vectors."""
    count, epsilon = len(multipliers), settings.epsilon
    gradient, step, start = work[:count], work[count : 2 * count], work[2 * count : 3 * count]
    value = evaluate(dual, multipliers, gradient, hessian)
    size = previous = np.inf
    measure_only = settings.max_steps == 1
    for iteration in range(1, settings.max_steps + 1):
        factorise(hessian, epsilon)
        for r in range(count):
            step[r] = -gradient[r]
        substitute(hessian, step)
        slope = length = magnitude = residual = 0.0
        for r in range(count):
            start[r] = multipliers[r]
            slope += gradient[r] * step[r]
            length += abs(step[r])
            magnitude += abs(multipliers[r])
            residual = max(residual, abs(gradient[r]) / scales[r])
        size = max(abs(slope) ** 0.5, settings.length_weight * length, residual)
        slowing = size > _SLOWING * previous
        rounding = (_SLOWED_ROUNDING_STEP if slowing else _ROUNDING_STEP) * epsilon
        if length > 1 and (size < rounding or measure_only):
            # The step is all rounding, and would only stir up a peak too faint to matter.
            return Minimum(iteration, size, value)
        near = size < _QUADRATIC_REGION and length <= 1
        if (near and slowing) or (length <= 1 and (size <= settings.tolerance or measure_only)):
            for r in range(count):
                multipliers[r] += step[r]
            return Minimum(iteration, size, value + slope / 2)
        if not length < _LONGEST_STEP:
            return Minimum(iteration, np.inf, value)
        previous = size
        noise = 16 * epsilon * (1 + magnitude + abs(value))
        # Bracket a step that meets Wolfe's conditions. The slope decides where the dual's value
        # cannot, as when a far bump of mass 1e-20 carries a moment.
        short, long, share, cut = 0.0, np.inf, 1.0, 0.5
        for trial in range(_MAX_TRIALS):
            for r in range(count):
                multipliers[r] = start[r] + share * step[r]
            reached = evaluate(dual, multipliers, gradient, hessian)
            new_slope = 0.0
            for r in range(count):
                new_slope += gradient[r] * step[r]
            descends = reached <= value + _ARMIJO * share * slope + noise
            flattened = new_slope >= _CURVATURE * slope
            if not (descends and (new_slope <= -_MAX_OVERSHOOT * slope or near)):
                long = share
            elif flattened or share == 1 or reached < settings.floor or trial > _PATIENT_TRIALS:
                break
            else:
                short = share
            if short == 0:
                share *= cut
                cut = max(cut * cut, _SMALLEST_CUT)
            else:
                share = (short * long) ** 0.5 if long > 4 * short else (short + long) / 2
        else:
            for r in range(count):
                multipliers[r] = start[r] + short * step[r]
            return Minimum(iteration, size, evaluate(dual, multipliers, gradient, hessian))
        value = reached
        if value < settings.floor:
            return Minimum(iteration, np.inf, value)
    return Minimum(settings.max_steps, size, value)
