"""`fit_mixture`: from samples to a mixture."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from symme._core.numbers import Floats
from symme._core.progress import say, with_progress
from symme.distributions.methods import Seed
from symme.errors import InputError
from symme.mixtures.choosing import SEARCHES, Search
from symme.mixtures.cloud import KINDS, Cloud, read_cloud, read_rows
from symme.mixtures.local import Climb
from symme.mixtures.mixture import Mixture, shape_of
from symme.mixtures.objectives import OBJECTIVES, Objective, make_objective
from symme.mixtures.settings import (
    MAX_COMPONENTS,
    MAX_POPULATION,
    Settings,
    real_setting,
    whole_setting,
)
from symme.problem.arguments import read_choice, read_floats, read_random
from symme.problem.by_name import column_labels
from symme.problem.samples import read_weighting

_KIND_BY_AXES = {2: "diagonal", 3: "full"}
"""What a start's covariances are taken for, if no kind is named."""
_GENETIC_POPULATION, _HYBRID_POPULATION = 50, 4
"""The hybrid search needs few members, since each is on a hill of its own."""


@with_progress("clustering")
def fit_mixture(
    samples: ArrayLike,
    components: int | Iterable[int] = 3,
    *,
    objective: str | None = None,
    search: str = "hybrid",
    covariance: str | None = None,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    random_state: Seed = None,
    start: Mixture | Sequence[ArrayLike] | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-9,
    generations: int = 1000,
    population: int | None = None,
    patience: int | None = None,
    crossover: float = 0.3,
    mutation: float = 0.1,
    literal: bool = False,
    strength: float = 10.0,
    floor: ArrayLike | None = None,
    threads: int | None = None,
    progress: bool | Callable[[int, int, float], None] = False,
) -> Mixture:
    """Fit a mixture of Gaussians.

    Parameters
    ----------
    samples : array_like
        Of shape (n, d), or (n,) in one dimension.
    components : int or iterable of int
        How many Gaussians; or several counts, such as `range(1, 9)`, from which BIC chooses.
    objective : str, optional
        "posterior", the likelihood with a weak prior on the covariances; "likelihood"; "entropy",
        which is -Σ p(x)·log p(x) over the samples; or "regularised", the log-likelihood plus
        `strength`·Σ w·(½·log det Σ - log w) over the components. The default is "posterior",
        or "likelihood" for the genetic search.
    search : str
        "hybrid" looks for the global maximum, "genetic" is Pendharkar and Rodger's algorithm, and
        "em" climbs from one start.
    covariance : str, optional
        "spherical", "diagonal", "tied" or "full". By default it is that of `start`. Without a
        start BIC chooses, and the result has full matrices, or variances in one dimension.
    weights, counts : array_like, optional
        For each sample, its relative weight, and how many times it occurred.
    random_state : int or Generator, optional
        A seed or a generator.
    start : Mixture or tuple, optional
        A `Mixture`, or (weights, means, covariances), of the same size and kind.
    iterations, tolerance : int and float
        The last climb stops after this many steps, or at a gain for each point under the tolerance.
    generations, population : int
        The most generations, and the members kept: by default 50 if genetic and 4 if hybrid.
    patience : int, optional
        The hybrid search stops after this many generations without a gain.
    crossover, mutation : float
        The genetic search's probabilities, for each child.
    literal : bool
        Take the entropy objective in the samples' own units, not at unit pooled variance.
    strength : float
        The factor of the regulariser in the "regularised" objective.
    floor : float or array_like, optional
        The least standard deviation, or one for each column. By default it follows the rounding.
    threads : int, optional
        By default, every core. The result does not depend on it.
    progress : bool or callable
        True to report on standard error, or a function of the components, the step and the value.

    Returns
    -------
    Mixture
        Its components are in the order of `start` if there is one, or else of their means.
        In one dimension it is a `UnivariateMixture`.

    Examples
    --------
    >>> import numpy as np, symme
    >>> x = np.random.default_rng(0).normal([0, 10], 1, (500, 2)).ravel()
    >>> mixture = symme.fit_mixture(x, 2, random_state=0)
    >>> mixture.predict([1, 9]).tolist()
    [0, 1]
    """
    read_choice("search", search, SEARCHES)
    if objective is None:
        objective = "likelihood" if search == "genetic" else "posterior"
    read_choice("objective", objective, OBJECTIVES)
    if covariance is not None:
        covariance = read_choice(
            "covariance", "diagonal" if covariance == "diag" else covariance, KINDS
        )
    if population is None:
        population = _GENETIC_POPULATION if search == "genetic" else _HYBRID_POPULATION
    settings = Settings(
        whole_setting("iterations", iterations, 0),
        real_setting("tolerance", tolerance, 0),
        whole_setting("generations", generations, 0),
        whole_setting("population", population, 2, MAX_POPULATION),
        None if patience is None else whole_setting("patience", patience, 1),
        real_setting("crossover", crossover, 0, 1),
        real_setting("mutation", mutation, 0, 1),
    )
    threads = None if threads is None else whole_setting("threads", threads, 1)
    strength = real_setting("strength", strength, 0)
    sizes, random = _read_components(components), read_random(random_state)
    rows = read_rows(samples)
    weighting = read_weighting(weights, counts, len(rows))
    if start is not None:
        start = _read_start(start, covariance, sizes, rows.shape[1])
        covariance = start.kind
    kinds = _kinds_to_try(covariance, rows.shape[1], sizes[-1])
    uses_size = objective in ("posterior", "regularised") and sizes[-1] > 1
    if uses_size or len(sizes) * len(kinds) > 1:
        weighting.require_known_size(rows)
    cloud = read_cloud(rows, weighting, covariance or "full", sizes[-1], floor)
    if sizes[-1] > cloud.most_components:
        raise InputError(
            f"{sizes[-1]} components need as many distinct points, but there are"
            f" {cloud.most_components}. Ask for fewer."
        )
    goals = [
        make_objective(cloud.of_kind(kind), objective, literal, strength, threads) for kind in kinds
    ]
    first = None if start is None else _as_member(start, cloud)
    show = progress if callable(progress) else _printer() if progress else None

    def fit(size: int) -> Mixture:
        def report(goal: Objective, step: int, value: float) -> None:
            if show:
                show(size, step, float(goal.in_user_units(value)))

        runner = Search(search, size, first, settings, random, report if show else None)
        # One component has nothing to be tied to.
        usable = [goal for goal in goals if covariance or size > 1 or goal.cloud.kind != "tied"]
        shape = covariance or ("full" if cloud.dimension > 1 else "spherical")
        return _finish(*runner.run(usable), first, shape)

    fits = [fit(size) for size in sizes]
    candidates = {found.components: found.bic for found in fits}
    best = min(fits, key=lambda found: found.bic)
    return replace(best, candidates=candidates, names=_column_names(samples))


def _kinds_to_try(covariance: str | None, dimension: int, components: int) -> tuple[str, ...]:
    if covariance is not None:
        return (covariance,)
    if dimension > 1:
        return KINDS
    return ("tied", "spherical") if components > 1 else ("spherical",)


def _column_names(samples: object) -> tuple[str, ...] | None:
    """A frame's labels, if they are distinct strings."""
    labels = column_labels(samples) if hasattr(samples, "columns") else []
    named = all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels)
    return tuple(labels) if labels and named else None


def _read_components(components: int | Iterable[int]) -> list[int]:
    given: Iterable[object] = [components]
    if isinstance(components, Iterable) and not isinstance(components, str):
        given = itertools.islice(components, MAX_COMPONENTS + 1)
    counts = sorted({whole_setting("components", count, 1, MAX_COMPONENTS) for count in given})
    if not counts:
        raise InputError("components is empty. Give a count, or a range such as range(1, 9).")
    return counts


def _read_start(
    start: Mixture | Sequence[ArrayLike], kind: str | None, sizes: list[int], dimension: int
) -> Mixture:
    if not isinstance(start, Mixture):
        if not (isinstance(start, tuple | list) and len(start) == 3):
            raise InputError("start is a Mixture, or (weights, means, covariances).")
        weights, means, covariances = map(read_floats, start)
        kind = kind or _KIND_BY_AXES.get(covariances.ndim, "spherical")
        start = Mixture(weights, means, covariances, kind)
    if ([start.components], start.dimension, start.kind) != (sizes, dimension, kind or start.kind):
        raise InputError(
            f"The start has {start.components} {start.kind} components in {start.dimension}-D."
            " Give the same components and covariance, and samples of that dimension."
        )
    return start


def _as_member(start: Mixture, cloud: Cloud) -> Floats:
    member, d = start._member.copy(), cloud.dimension
    member[:, 1 : 1 + d] = (start.means - cloud.centre) / cloud.scale
    member[:, 1 + d :] /= cloud.squares(cloud.scale[None])
    return cloud.adopt(member)


def _finish(objective: Objective, found: Climb, start: Floats | None, kind: str) -> Mixture:
    """The mixture in the user's units, with covariances in the shape of this kind."""
    cloud, member, d = objective.cloud, found.member, objective.cloud.dimension
    likelihood = objective.likelihood(member, found.value)
    if start is None:
        member = member[np.lexsort(member[:, d:0:-1].T)]
    else:
        from scipy.optimize import linear_sum_assignment

        # A global search may swap components, while users expect each to be near its start.
        gaps = start[:, None, 1 : 1 + d] - member[None, :, 1 : 1 + d]
        member = member[linear_sum_assignment((gaps**2).sum(axis=2))[1]]
    member = member * np.r_[1, cloud.scale, cloud.squares(cloud.scale[None])[0]]
    # Rounding may have left a nearly singular matrix indefinite.
    member = replace(cloud, kind=kind, floor=np.zeros(d)).adopt(member)
    spreads = member[:1, 1 + d :] if kind == "tied" else member[:, 1 + d :]
    return Mixture(
        member[:, 0],
        member[:, 1 : 1 + d] + cloud.centre,
        spreads[:, 0] if kind == "spherical" else spreads.reshape(shape_of(kind, len(member), d)),
        kind,
        objective.in_user_units(np.array(found.history)),
        cloud.samples,
        float(Objective(cloud).in_user_units(likelihood)),
        found.converged,
        structure=cloud.kind,
    )


def _printer() -> Callable[[int, int, float], None]:
    """Prints the first step, and then at most one a second."""
    due = 0.0

    def show(components: int, step: int, value: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 1
            say(f"symme: {components} components, step {step}, objective {value:.8g}")

    return show
