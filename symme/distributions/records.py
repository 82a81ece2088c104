"""The records of what a fit adds to a density: its warp, its choice, and its sample's scatter."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from symme._core.numbers import Floats
from symme.distributions.bands import FormulaSampling, Line, Sampling, SumSampling
from symme.distributions.choice import Choice, Trial
from symme.distributions.maxent import Density, DiscreteDensity
from symme.errors import InputError
from symme.problem.domains import Interval
from symme.problem.limits import MAX_ORDER
from symme.problem.problem import Problem
from symme.problem.records import INTERVAL, PROBLEM
from symme.solvers.records import SERIES_FIELDS, series_of
from symme.solvers.solution import Solution
from symme.storage.fields import (
    FINITE,
    FLOAT,
    POSITIVE,
    TEXT,
    checked,
    floats,
    listed,
    need,
    need_shape,
    one_of,
    optional,
    record,
    variants,
    whole,
)
from symme.storage.stored import stored


def _warp(**fields: Any) -> Any:
    from symme.samples.warp import Warp

    warp = Warp(**fields)
    with np.errstate(all="ignore"):
        ends = warp.variable(np.array(warp.support.floats()))
    need(ends[0] < ends[1], "the warp has no mass on its support")
    return warp


WARP = record(_warp, centre=FINITE, scale=POSITIVE, shift=FINITE, width=POSITIVE, support=INTERVAL)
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
    criterion=one_of(("bic", "aic", "cv")),
    trials=listed(checked(_TRIAL, lambda trial: trial.order < len(trial.scores), "more scores"), 1),
    size=POSITIVE,
    tied=FINITE,
)
_LINE = checked(
    record(Line, lower=FINITE, upper=FINITE), lambda line: line.lower < line.upper, "a range"
)
_MAP = variants(lambda map: "line" if isinstance(map, Line) else "warp", line=_LINE, warp=WARP)
_SUMS = checked(floats(1, finite=False), lambda sums: 0 < len(sums) < 1000, "from 1 to 999 sums")


def _sums(map: Any, sums: Floats, squares: Floats) -> Callable[[int, int], Any]:
    def build(stated: int, independent: int) -> Any:
        need(len(sums) > stated, "there are fewer sums than constraints")
        return functools.partial(SumSampling, map, sums, squares)

    return build


def _covariance(covariance: Floats, size: float) -> Callable[[int, int], Any]:
    def build(stated: int, independent: int) -> Any:
        need_shape("covariance", covariance, independent, independent)
        return functools.partial(FormulaSampling, covariance, size)

    return build


def _refuse(reason: str) -> Sampling:
    raise InputError(reason)


def sampling_of(density: Any) -> Sampling | InputError | None:
    """What the density knows of its sample's scatter, or why a fit does not know it."""
    try:
        return make() if (make := getattr(density, "_sampling", None)) else None
    except InputError as error:
        return error


SAMPLING = variants(
    lambda found: {SumSampling: "sums", FormulaSampling: "covariance"}.get(type(found), "unknown"),
    sums=record(_sums, map=_MAP, sums=_SUMS, squares=_SUMS),
    covariance=record(_covariance, covariance=floats(2, finite=False), size=POSITIVE),
    unknown=record(
        lambda reason: lambda *_: functools.partial(_refuse, reason), reason=(TEXT, str)
    ),
)
"""It reads as a function of the numbers of stated and of independent constraints."""


def _warped(warp: Any, means: Floats, mass: float, **series: Any) -> Solution:
    from symme.samples.warp import WarpedSolution

    need_shape("means", means, len(series["coefficients"]))
    return WarpedSolution(series_of(**series), warp, means, mass)


WARPED = record(_warped, warp=WARP, means=(floats(1), "matched"), mass=POSITIVE, **SERIES_FIELDS)


def _density(problem: Problem | None, solution: Any, sampling: Any, choice: Any) -> Any:
    need(callable(solution) == (problem is not None), "all but a warped solution need a problem")
    if problem is None:
        source, counts = solution, (len(solution.matched) - 1,) * 2
    else:
        source, counts = solution(problem), (len(problem.names), problem.size)
        if not isinstance(problem.domain, Interval):
            need(sampling is None and choice is None, "a fit is on an interval")
            return DiscreteDensity(source)
    return Density(source, sampling and sampling(*counts), choice)


def _problem_of(density: Any) -> Problem | None:
    """A warped solution implies its problem."""
    return None if hasattr(density.solution, "warp") else density.problem


DENSITY = record(
    _density,
    problem=(optional(PROBLEM), _problem_of),
    solution=stored(Solution),
    sampling=(optional(SAMPLING), sampling_of),
    choice=(optional(CHOICE), lambda density: getattr(density, "choice", None)),
)
