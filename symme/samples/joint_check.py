"""Whether a joint fit agrees with its sample, and the clusters to try if it does not."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from symme._core.numbers import Floats, Integers
from symme.distributions.blend import JointBlend
from symme.distributions.joint import JointDensity
from symme.errors import SymmeError
from symme.mixtures.fitting import fit_mixture
from symme.problem.domains import Box
from symme.problem.samples import Samples, Weighting
from symme.samples.ties import Frequencies

_DRAWS_PER_SAMPLE, _MOST_DRAWS = 16, 200_000
_MARGIN = 0.8
"""A column is held to this share of the limit, which leaves room for the error of the draws."""
_OUTER, _GAP, _LEAST_CENTRAL = 10, 0.3, 60
"""Rows form two clouds if, past the ten outermost, 60 or more have a gap of 0.3 of their range."""
_CLUSTERS = (1, 2, 3, 4, 6, 9, 13, 19, 28)
_LINEAR_RANGES, _DECADE = 3, 10
"""Clustering is linear within this many interquartile ranges, unless deciles differ tenfold."""
_SAMPLES_PER_CLUSTER = 5


class JointCheck:
    """Kolmogorov's 99% limit, on each column and on the sum and difference of each two.

    Repeated values are spread over the cells that they were rounded from, in a fixed random order.
    """

    def __init__(self, rows: Floats, weighting: Weighting, box: Box) -> None:
        if weighting.weights is not None and weighting.counts is not None:
            # Rows that repeat must be listed apart, to be spread out.
            counts = weighting.counts
            copies = np.ceil(counts * min(1, _MOST_DRAWS / counts.sum())).astype(np.int64)
            rows = rows.repeat(copies, axis=0)
            split = ((each / copies).repeat(copies) for each in (weighting.weights, counts))
            weighting = Weighting(len(rows), *split)
        self.weighting, self.shares = weighting, weighting.shares()
        self.columns = [self._frequencies(values) for values in rows.T]
        self.rows, random = rows.copy(), np.random.default_rng(0)
        for values, column, side in zip(self.rows.T, self.columns, box.sides, strict=True):
            if column.tied:
                spread = column.spread(*side.floats())
                order = np.lexsort((random.random(len(values)), values))
                levels = self.shares[order].cumsum() - self.shares[order] / 2
                ranks = spread.shares.cumsum().searchsorted(levels)
                values[order] = spread.values[ranks.clip(max=len(spread.values) - 1)]
        first, self.centre, third = np.quantile(self.rows, [0.25, 0.5, 0.75], axis=0)
        self.scale = np.where(third > first, third - first, np.ptp(self.rows, axis=0))
        self.draws = min(int(_DRAWS_PER_SAMPLE * weighting.size), _MOST_DRAWS)
        axes = np.eye(len(box))
        pairs = itertools.combinations(axes, 2)
        self.diagonals = np.array([a + sign * b for a, b in pairs for sign in (1, -1)])
        self.projections = list(
            map(self._frequencies, self.diagonals @ self._standard(self.rows).T)
        )

    @functools.cached_property
    def clouds(self) -> list[Integers]:
        """The rows in groups that wide gaps set apart, along a sum or difference of columns."""
        projected = self.diagonals @ self._standard(self.rows).T
        waiting, found = [np.arange(len(self.rows))], []
        while waiting:
            group = waiting.pop()
            for values in projected[:, group]:
                central = np.sort(values)[_OUTER:-_OUTER]
                gaps = np.diff(central)
                if len(central) >= _LEAST_CENTRAL and gaps.max() > _GAP * np.ptp(central):
                    below = values <= central[gaps.argmax()]
                    waiting += [group[below], group[~below]]
                    break
            else:
                found.append(group)
        return found

    def misfit(self, fit: JointDensity | JointBlend) -> float:
        """The greatest distance, as a multiple of its limit.

        It is measured on draws, since an exact marginal of four variables can take seconds.
        """
        return self._misfit_of_draws(fit.rvs(self.draws, np.random.default_rng(0)))

    def normals_misfit(self, clusters: Floats) -> float:
        """The misfit of normals with these clusters' moments, which needs no solving."""
        random, draws, standard = np.random.default_rng(0), [], self._standard(self.rows)
        for shares in clusters:
            mean = shares @ standard / shares.sum()
            root = np.linalg.qr(np.sqrt(shares / shares.sum())[:, None] * (standard - mean), "r")
            count = round(self.draws * shares.sum())
            draws.append(mean + random.standard_normal((count, len(mean))) @ root)
        return self._misfit_of_draws(self.centre + self.scale * np.concatenate(draws))

    def _misfit_of_draws(self, rows: Floats) -> float:
        def misfit(seen: Frequencies, draws: Floats) -> float:
            return seen.misfit(np.sort(draws).searchsorted(seen.between, "right") / len(draws))

        columns = max(map(misfit, self.columns, rows.T)) / _MARGIN
        others = max(map(misfit, self.projections, self.diagonals @ self._standard(rows).T))
        # The draws have a scatter of their own.
        return max(columns, others) / math.sqrt(1 + self.weighting.size / len(rows))

    def clusterings(self) -> Iterator[Floats]:
        """For ever more clusters, each row's share of the weight in each cluster (row)."""
        for count in _CLUSTERS[len(self.clouds) == 1 :]:
            if count * _SAMPLES_PER_CLUSTER > self.weighting.size:
                return
            clusters = []
            for group in self.clouds:
                own = min(count, max(len(group) // _SAMPLES_PER_CLUSTER, 1))
                for memberships in _memberships(self.rows[group], self.shares[group], own):
                    clusters.append(np.zeros(len(self.rows)))
                    clusters[-1][group] = memberships * self.shares[group]
            yield np.array(clusters)

    def _standard(self, rows: Floats) -> Floats:
        return (rows - self.centre) / self.scale

    def _frequencies(self, values: Floats) -> Frequencies:
        return Frequencies.of(Samples(values, self.weighting, values.min(), values.max()))


def _memberships(rows: Floats, shares: Floats, count: int) -> Floats:
    """The probability of each row (column) for each of this many clusters, or for one."""
    low, first, median, third, high = np.quantile(rows, [0.1, 0.25, 0.5, 0.75, 0.9], axis=0)
    # Long tails are drawn in, and a column that spans decades is clustered by its logarithm.
    decades = (rows.min(axis=0) >= 0) & (low > 0) & (_DECADE * low < high)
    scales = np.where(decades, low / _DECADE, _LINEAR_RANGES * (third - first))
    if count > 1 and scales.min() > 0:
        scaled = np.arcsinh((rows - median * ~decades) / scales)
        with contextlib.suppress(SymmeError):
            mixture = fit_mixture(
                scaled, count, search="em", covariance="full", weights=shares, random_state=0
            )
            return mixture.predict_proba(scaled).T
    return np.ones((1, len(rows)))
