"""The one damped Newton's method. It runs compiled on tables, and as Python on any other dual."""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from symme.arithmetic import EPSILON, Floats
from symme.compiling import compiled, strictly_in_place
from symme.numerics.kernel import evaluate_table

_shared = register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)


def evaluate(dual: Any, multipliers: Any, gradient: Any, hessian: Any) -> Any:
    return dual(multipliers, gradient, hessian)


@overload(evaluate, inline="always")
def _evaluate_compiled(dual, multipliers, gradient, hessian):  # type: ignore[no-untyped-def]
    if len(dual) != 4:  # the kernel for product grids has its own overload
        return None
    return lambda dual, multipliers, gradient, hessian: evaluate_table(
        dual, multipliers, gradient, hessian
    )


@_shared
def factorise(matrix: Any, epsilon: Any) -> None:
    """Overwrite a symmetric matrix with L below the diagonal and 1/D on it, for L·D·Lᵀ.

    A pivot lost to rounding is replaced by a small positive one, so each step still descends.
    """
    for r in range(len(matrix)):
        pivot = matrix[r, r]
        least = epsilon * abs(pivot) + 1e-100
        for s in range(r):
            scaled = matrix[s, r]
            for t in range(s):
                scaled -= matrix[t, r] * matrix[s, t]
            matrix[s, r] = scaled
            matrix[r, s] = scaled * matrix[s, s]
            pivot -= scaled * matrix[r, s]
        matrix[r, r] = 1 / max(abs(pivot), least)


@_shared
def substitute(factors: Any, vector: Any) -> None:
    """Overwrite the vector with the solution of the factorised system."""
    size = len(vector)
    for r in range(size):
        total = vector[r]
        for s in range(r):
            total -= factors[r, s] * vector[s]
        vector[r] = total
    for r in range(size - 1, -1, -1):
        total = vector[r] * factors[r, r]
        for s in range(r + 1, size):
            total -= factors[s, r] * vector[s]
        vector[r] = total


@_shared
def minimise(
    dual: Any,
    multipliers: Any,
    hessian: Any,
    work: Any,
    tolerance: Any,
    reach: float,
    scales: Any,
    floor: float,
    limit: int,
    epsilon: Any,
) -> tuple[int, Any, Any]:
    """Minimise the dual, updating `multipliers` in place and leaving the Hessian factorised.

    `work` has room for three vectors like the multipliers.

    A step's size is the r.m.s. relative change that it makes to the density. That is blind to a
    faint tail, so two other measures count if they are larger: `reach` times the sum of the step's
    entries, and each residual over its entry of `scales`.

    Stops after a step within `tolerance`, when rounding stops the steps shrinking, when the dual
    falls under `floor` (no distribution on the nodes fits), or after `limit` steps. Returns the
    number of steps, the size of the last, and the dual's value.
    """
    count = len(multipliers)
    gradient, step, start = work[:count], work[count : 2 * count], work[2 * count : 3 * count]
    value = evaluate(dual, multipliers, gradient, hessian)
    size = previous = np.inf
    for iteration in range(1, limit + 1):
        factorise(hessian, epsilon)
        for r in range(count):
            step[r] = -gradient[r]
        substitute(hessian, step)
        slope = length = noise = residual = 0.0
        for r in range(count):
            start[r] = multipliers[r]
            slope += gradient[r] * step[r]
            length += abs(step[r])
            noise += abs(multipliers[r])
            residual = max(residual, abs(gradient[r]) / scales[r])
        size = max(abs(slope) ** 0.5, reach * length, residual)
        slowing = size > 0.7 * previous
        if length > 1 and (size < (1e4 if slowing else 8) * epsilon or limit == 1):
            # The step is all rounding, and would only stir up a peak too faint to matter.
            return iteration, size, value
        stalled = size < 1e-6 and slowing
        if length <= 1 and (size <= tolerance or stalled or limit == 1):
            for r in range(count):
                multipliers[r] += step[r]
            return iteration, size, value + slope / 2
        if not length < 1e200:
            return iteration, np.inf, value
        previous = size
        noise = 16 * epsilon * (1 + noise + abs(value))

        # Bracket a step that meets Wolfe's conditions. The slope decides where the dual's value
        # cannot, as when a far bump of mass 1e-20 carries a moment.
        short, long, share, cut = 0.0, np.inf, 1.0, 0.5
        for attempt in range(100):
            for r in range(count):
                multipliers[r] = start[r] + share * step[r]
            reached = evaluate(dual, multipliers, gradient, hessian)
            new_slope = 0.0
            for r in range(count):
                new_slope += gradient[r] * step[r]
            descends = reached <= value + 1e-4 * share * slope + noise
            if not (descends and (new_slope <= -10 * slope or (size < 1e-6 and length <= 1))):
                long = share
            elif new_slope >= 0.9 * slope or share == 1 or reached < floor or attempt > 80:
                break
            else:
                short = share
            if short == 0:
                share *= cut
                cut = max(cut * cut, 1e-20)
            else:
                share = (short * long) ** 0.5 if long > 4 * short else (short + long) / 2
        else:
            for r in range(count):
                multipliers[r] = start[r] + short * step[r]
            return iteration, size, evaluate(dual, multipliers, gradient, hessian)
        value = reached
        if value < floor:
            return iteration, np.inf, value
    return limit, size, value


@compiled
def minimise_table(
    table: Floats,
    targets: Floats,
    multipliers: Floats,
    hessian: Floats,
    tolerance: float,
    reach: float,
    scales: Floats,
    floor: float,
    limit: int,
) -> tuple[int, float, float]:
    """`minimise` on the compiled kernel."""
    work = np.empty(3 * len(targets) + table.shape[0] + table.shape[1])
    return minimise_within(
        work, table, targets, multipliers, hessian, tolerance, reach, scales, floor, limit
    )


@strictly_in_place
def minimise_within(
    work: Floats,
    table: Floats,
    targets: Floats,
    multipliers: Floats,
    hessian: Floats,
    tolerance: float,
    reach: float,
    scales: Floats,
    floor: float,
    limit: int,
) -> tuple[int, float, float]:
    """`minimise_table`, in memory that the caller holds."""
    room = work[3 * len(targets) :]
    dual = table, targets, room[len(table) :][: table.shape[1]], room[: len(table)]
    return minimise(
        dual, multipliers, hessian, work, tolerance, reach, scales, floor, limit, EPSILON
    )


def minimise_lambdified(
    table: Floats, targets: Floats, *rest: Any, noise: Floats | None = None
) -> tuple[int, float, float]:
    """`minimise_table` on SymPy's lambdified gradient and Hessian."""
    from symme.symbolic.lambdified import LambdifiedDual, NoisyDual

    multipliers, hessian, *settings = rest
    plain, work = LambdifiedDual(table, targets), np.empty(3 * len(targets))
    dual = plain if noise is None else NoisyDual(plain, noise)
    with np.errstate(all="ignore"):
        return minimise(dual, multipliers, hessian, work, *settings, EPSILON)
