"""The priors that an automatic fit tries, each fitted by maximum likelihood and then scored."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from symme._core.numbers import Floats
from symme._core.progress import advance
from symme.samples.mixture_kernel import Points, climb, grow, johnson
from symme.samples.parts import Beta, Gamma, Normals, Part, Uniform
from symme.samples.ties import Spread

Ends = tuple[float, float]

_NORMAL_INTERQUARTILE = 1.349
_NEIGHBOURS = 12
"""A component's deviation is pulled toward the width of this many points about it."""
_FLOOR = 0.5
"""A component of rounded data has a deviation of at least this many cells."""
_SAMPLES_PER_COMPONENT, _MOST_COMPONENTS = 8, 24
_RESOLVED_X, _RESOLVED_T = 1e-14, 1e-7
"""The least deviation of a component for its distance from 0, in x and in asinh.

Rounding makes a narrower one too rough to integrate. In x the nodes carry extra digits.
"""
_CYCLES = 60
_WIDENINGS = (1.5, 2.2)
_ALIKE = 0.9
"""Components are also tried with equal deviations, if their logarithms differ by less than this."""
_HOPE = 3
"""A mixture stops growing if this many more gains like its last would not make it the best."""
_NEAR = 10
"""An end of the support shapes the sample only within this many of its ranges."""
_FARTHEST = 10
"""A long tail is cut this many times as far from the median as the last sample.

Likelihood hardly notices what lies farther out, which could yet carry most of the variance.
"""
_ABRUPT = 2.0
"""An end may be an edge if its √n outermost samples span under this many times the next √n."""
_AT_ZERO = 5
"""An edge within this many spacings of zero is taken to be at zero."""
_FINEST = 1e-6
"""A power of the distance from an edge levels off at this share of the least distance."""
_BENDS = 2.0 ** np.arange(-5, 7)
"""The scales at which a gamma's tail may turn into a power, as multiples of the median distance."""


class Candidate(NamedTuple):
    """A prior, with its BIC-like score. Less is better."""

    score: float
    name: str
    parameters: int
    part: Part

    @property
    def is_plain(self) -> bool:
        """Whether it is one component, on which constraints can be put."""
        several = isinstance(self.part, Normals) and self.part.components.shape[1] > 1
        return self.part.elementary and not several

    def widened(self) -> Iterator["Candidate"]:
        """Itself and wider copies, whose constraints can reach farther into the tails."""
        yield self
        if isinstance(self.part, Normals):
            for factor in _WIDENINGS:
                components = self.part.components * [[1], [1], [factor]]
                yield self._replace(part=replace(self.part, components=components))


class _Window(NamedTuple):
    """The ends to which priors are cut, and whether each was estimated."""

    lower: float
    upper: float
    estimated: tuple[bool, bool] = False, False

    @property
    def parameters(self) -> int:
        """An edge counts twice, since it is fitted to within 1/n and not 1/√n."""
        return 2 * sum(self.estimated)


@dataclass(eq=False)
class Search:
    """The search over the families. `price` is what each parameter adds to a score."""

    sample: Spread
    outline: Spread
    ends: Ends
    price: float
    patience: int
    """How many mixtures in a row may fail to improve before growing stops."""

    def candidates(self) -> list[Candidate]:
        """All that could be fitted, the best first."""
        self.found: list[Candidate] = []
        with np.errstate(all="ignore"):
            windows = list(self._windows())
            for window in windows:
                self._add_power_laws(window)
            started = [
                s for w in windows for name in self._scales(w) if (s := self._start(*name, w))
            ]
            started.sort(key=lambda pair: pair[0].score)
            for rank, (first, points) in enumerate(started):
                if rank == 0 or first.name.startswith("normal"):
                    self._add_mixtures(first, points)
        return sorted(self.found, key=lambda each: each.score)

    @functools.cached_property
    def quartiles(self) -> list[float]:
        return self.outline.quantiles(0.25, 0.5, 0.75)

    def _add(self, name: str, count: int, likelihood: float, part: Part) -> Candidate:
        advance()
        size = self.sample.size
        # Hurvich and Tsai's correction for small samples.
        charge = self.price * count + 2 * count * (count + 1) / max(size - count - 1, 0.5)
        candidate = Candidate(charge - 2 * likelihood, name, count, part)
        if math.isfinite(candidate.score):
            self.found.append(candidate)
        return candidate

    def _windows(self) -> Iterator[_Window]:
        """The support, and the same drawn in to each end at which the sample stops abruptly."""
        yield _Window(*self.ends)
        values = self.sample.values
        lower, found_lower = _edge(values, self.ends[0])
        upper, found_upper = _edge(-values[::-1], -self.ends[1])
        if (lower, -upper) != self.ends:
            yield _Window(lower, 0.0 - upper, (found_lower, found_upper))

    def _edges(self, window: _Window) -> Iterator[tuple[int, float]]:
        """The ends that are near the sample, with their sides. Zero is one if all lie past it."""
        first, last = self.sample.values[0], self.sample.values[-1]
        lower = 0.0 if window.lower < 0 < first else window.lower
        upper = 0.0 if last < 0 < window.upper else window.upper
        for side, edge, distance in ((0, lower, first - lower), (1, upper, upper - last)):
            if distance < _NEAR * (last - first):
                yield side, edge

    def _cut(self, window: _Window) -> Ends:
        median, values = self.quartiles[1], self.sample.values
        reach = _FARTHEST * float(max(median - values[0], values[-1] - median))
        return max(window.lower, median - reach), min(window.upper, median + reach)

    def _distances(self, side: int, edge: float) -> Floats:
        """From an edge. A sample on it is moved halfway to the next."""
        distances = (edge - self.outline.values) if side else (self.outline.values - edge)
        return np.maximum(distances, distances[distances > 0].min() / (2 if 0 in distances else 1))

    def _add_power_laws(self, window: _Window) -> None:
        edges, own = list(self._edges(window)), window.parameters
        for side, edge in edges:
            if window[side] != self.ends[side] or window[:2] == self.ends or own:
                self._add_gammas(side, edge, window)
        if len(edges) < 2:
            return
        (_, lower), (_, upper) = edges
        size, shares, width = self.sample.size, self.outline.shares, upper - lower
        self._add("uniform", own, -size * math.log(width), Uniform(lower, upper))
        inward = np.array([self._distances(*each) for each in edges]) / width
        logs = np.log(inward) @ shares
        shapes = _beta_shapes(logs)
        likelihood = (shapes - 1) @ logs - special.betaln(*shapes) - math.log(width)
        part = Beta(
            lower,
            upper,
            float(shapes[0]),
            float(shapes[1]),
            max(_FINEST * float(inward.min()), 1e-300),
        )
        self._add("beta", 2 + own, size * likelihood, part)

    def _add_gammas(self, side: int, edge: float, window: _Window) -> None:
        """The exponential and the gamma, each with and without a power-law tail."""
        shares, y = self.outline.shares, self._distances(side, edge)
        bends = np.append(0, 1 / (_BENDS * abs(self.quartiles[1] - edge)))
        stretched = np.log1p(bends[:, None] * y)
        t = stretched / bends[:, None]
        t[0] = y
        means, logs, stretch = t @ shares, np.log(t) @ shares, stretched @ shares
        lower, upper = self._cut(window)
        ends = (lower, edge) if side else (edge, upper)
        names = ("exponential", "Lomax"), ("gamma", "log-gamma")
        for free, shapes in enumerate((np.ones(len(t)), _gamma_shapes(np.log(means) - logs))):
            scales = means / shapes
            fits = (shapes - 1) * logs - shapes * (1 + np.log(scales)) - special.gammaln(shapes)
            fits -= stretch
            best = 1 + int(fits[1:].argmax())
            for bent, row in enumerate((0, best)[: 1 + int(fits[best] > fits[0])]):
                scale, shape = float(scales[row]), float(shapes[row])
                offset, bend = max(_FINEST * float(y.min()) / scale, 1e-300), float(bends[row])
                part = Gamma(*ends, edge, -scale if side else scale, shape, bend * scale, offset)
                if part.window[1] > 0.5:
                    likelihood = self.sample.size * (fits[row] - math.log(part.window[1]))
                    count = 1 + free + bent + window.parameters
                    self._add(names[free][bent], count, likelihood, part)

    def _scales(self, window: _Window) -> Iterator[tuple[str, int, float, float | None]]:
        """Changes of variable: a name, the parameters spent, and the centre and scale of asinh."""
        yield "normal", 0, 0.0, None
        for side, edge in self._edges(window):
            if not window.estimated[side]:
                yield (
                    "lognormal",
                    0,
                    edge,
                    max(float(self._distances(side, edge).min()) / 64, 1e-150),
                )
        yield from self._johnsons

    @functools.cached_property
    def _johnsons(self) -> list[tuple[str, int, float, float | None]]:
        (first, median, third), values = self.quartiles, self.outline.values
        if not (unit := (third - first) / _NORMAL_INTERQUARTILE) > 0:
            return []
        found: list[tuple[str, int, float, float | None]] = []
        t = (values - median) / unit
        for symmetric in (True, False):
            centre, scale = johnson(t, self.outline.shares, self.sample.size, symmetric)
            # Beyond the sample the scale no longer matters, and this is the shifted lognormal.
            spent = 1 if symmetric or not t[0] < centre < t[-1] else 2
            found.append(("Johnson SU", spent, median + unit * centre, unit * scale))
        sizes = abs(values[values != 0])
        if values[0] < 0 < values[-1] and np.median(sizes) > 64 * sizes.min() * len(sizes):
            found.append(("signed lognormal", 1, 0.0, max(float(sizes.min()), 1e-150)))
        return found

    def _start(
        self, name: str, spent: int, centre: float, scale: float | None, window: _Window
    ) -> tuple[Candidate, "_Scaled"] | None:
        """One normal on this scale."""
        outline = self.outline
        ends = window[:2] if scale is None else self._cut(window)
        if name == "lognormal":
            ends = (centre, ends[1]) if centre < self.quartiles[1] else (ends[0], centre)
        x = np.concatenate([outline.values, ends])
        if scale is None:
            origin, unit = self.quartiles[1], float(outline.values[-1] - outline.values[0])
            t, cells, stretch = (x - origin) / unit, outline.cells / unit, math.log(unit)
        else:
            origin, unit, slopes = 0.0, 1.0, np.hypot(outline.values - centre, scale)
            t, cells = np.arcsinh((x - centre) / scale), outline.cells / slopes
            stretch = float(np.log(slopes) @ outline.shares)
        t, lower, upper = t[:-2], float(t[-2]), float(t[-1])
        points = Points(
            t, outline.shares, _reach(t), _FLOOR * cells, lower, upper, self.sample.size
        )
        mean = t @ outline.shares
        mixture = np.array([[0.0], [mean], [np.log((t - mean) ** 2 @ outline.shares) / 2]])
        fitted = mixture.copy()
        likelihood = climb(points, fitted, False, _CYCLES)
        scaled = _Scaled(
            points, fitted, origin, unit, stretch, Normals(*ends, mixture, centre, scale)
        )
        first = self._add_mixture(name, 2 + spent + window.parameters, likelihood, scaled)
        # A cut normal can drift far from its sample, so mixtures grow from the uncut one.
        return (first, scaled._replace(mixture=mixture)) if math.isfinite(first.score) else None

    def _add_mixture(self, name: str, count: int, likelihood: float, on: "_Scaled") -> Candidate:
        weights, means, deviations = on.mixture
        weights = np.exp(weights)
        rows = weights / weights.sum(), on.origin + on.unit * means, on.unit * np.exp(deviations)
        part = replace(on.part, components=np.array(rows))
        if (rows[2] < (_RESOLVED_X if part.scale is None else _RESOLVED_T) * abs(rows[1])).any():
            likelihood = -math.inf
        return self._add(name, count, likelihood - self.sample.size * on.stretch, part)

    def _add_mixtures(self, first: Candidate, on: "_Scaled") -> None:
        """Add one component at a time, for as long as that may pay."""
        most = min(int(self.sample.size / _SAMPLES_PER_COMPONENT), _MOST_COMPONENTS)
        least = last = first.score
        misses = 0
        for count in range(2, most + 1):
            mixture, likelihood = grow(on.points, on.mixture)
            if not math.isfinite(likelihood):
                return
            on, name = on._replace(mixture=mixture), f"{count} × {first.name}"
            parameters = first.parameters + 3 * (count - 1)
            score = self._add_mixture(name, parameters, likelihood, on).score
            best = min(each.score for each in self.found)
            if np.ptp(mixture[2]) < _ALIKE and score < best + self.price * count:
                equal = on._replace(mixture=mixture.copy())
                likelihood = climb(on.points, equal.mixture, True, _CYCLES)
                self._add_mixture(
                    f"{name}, equal widths", parameters - count + 1, likelihood, equal
                )
            misses = 0 if score < least else misses + 1
            hopeless = score - best > _HOPE * (last - score + 3 * self.price) * self.patience
            if misses == self.patience or hopeless:
                return
            least, last = min(least, score), score


class _Scaled(NamedTuple):
    """A mixture, with the change of variable that it was fitted in."""

    points: Points
    mixture: Floats
    origin: float
    unit: float
    stretch: float
    """The mean of log dx/dt."""
    part: Normals


def _edge(values: Floats, bound: float) -> tuple[float, bool]:
    """Where increasing values start, and whether that is an estimate and not the bound or zero."""
    run = math.isqrt(len(values))
    if run < 4:
        return bound, False
    first = float(values[0])
    outer, inner = values[run] - first, values[2 * run] - values[run]
    spacing = float(min(outer / run, (values[3] - first) / 3))
    if not outer < _ABRUPT * inner or first - bound < _AT_ZERO * outer / run:
        return bound, False
    if 0 <= first < _AT_ZERO * outer / run:
        return 0.0, False
    return min(first - spacing, math.nextafter(first, -math.inf)), True


def _reach(t: Floats) -> Floats:
    """For each point, the least width of the runs of neighbours that start, end or centre on it."""
    run = min(_NEIGHBOURS, len(t) - 1)
    widths = t[run:] - t[:-run]
    runs = (np.arange(len(t)) - np.array([[0], [run // 2], [run]])).clip(0, len(widths) - 1)
    return widths[runs].min(axis=0)


def _gamma_shapes(gaps: Floats) -> Floats:
    """The likeliest shapes, given log E[t] - E[log t]: Minka's start and a step of his method."""
    shapes = (3 - gaps + np.sqrt((gaps - 3) ** 2 + 24 * gaps)) / (12 * gaps)
    excess = np.log(shapes) - special.digamma(shapes) - gaps
    return 1 / (1 / shapes + excess / (shapes - shapes**2 * special.zeta(2, shapes)))


def _beta_shapes(logs: Floats) -> Floats:
    """The likeliest shapes, given E[log u] and E[log(1 - u)], by Newton's method."""
    means = np.exp(logs)
    shapes = 0.5 + means / (2 * (1 - means.sum()))
    for _ in range(12):
        gradient = logs - special.digamma(shapes) + special.digamma(shapes.sum())
        own, shared = special.zeta(2, shapes), special.zeta(2, shapes.sum())
        step = (gradient + (gradient / own).sum() / (1 / shared - (1 / own).sum())) / own
        shapes = np.maximum(shapes + step, shapes / 4)
        if abs(step / shapes).max() < 1e-4:
            break
    return shapes
