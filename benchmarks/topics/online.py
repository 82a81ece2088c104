"""Batches, sketches and the tracker, and how they grow."""

import functools
import itertools
import pickle

import numpy as np
from datasketches import kll_doubles_sketch
from numpy.polynomial.chebyshev import chebvander

import symme
from benchmarks.baseline import Baseline
from benchmarks.harness import DisagreementError, Growth, Row, Table, peak_bytes, race
from benchmarks.samples import KINDS, raw_moments
from symme._core.threads import cores

ORDER, DISTINCT, COPIES, WINDOW = 6, 200, 50, 500
STEPS = 100
"""In one timed turn of the tracker."""
GRID = np.linspace(0, 1, 41)
LINEAR = 12.5
"""The most growth, at ten times the size, that counts as linear."""
KLL_SIZE, LEVELS = 200, np.linspace(0.01, 0.99, 50)
STREAMS = {
    "normal": lambda random, n: random.normal(1e6, 1, n),
    "lognormal": lambda random, n: random.lognormal(3, 2, n),
    "Pareto": lambda random, n: 1 + random.pareto(1.5, n),
    "latency": lambda random, n: np.where(
        random.random(n) < 0.9, random.lognormal(2, 0.4, n), random.lognormal(5.5, 0.7, n)
    ),
    "Student's t(2)": lambda random, n: random.standard_t(2, n),
}


def run(random):
    baseline = Baseline(ORDER)
    moments = {
        kind: np.array([raw_moments(draw(random), ORDER) for _ in range(DISTINCT)])
        for kind, draw in KINDS.items()
    }
    yield from _batches(moments, baseline)
    yield _updates(random)
    yield from _against_kll(random)
    yield _steps(random, baseline)
    yield _growth(np.vstack(list(moments.values())), random)


def _solver(rows, threads=1, **options):
    return functools.partial(symme.solve_many, rows, (0, 1), threads=threads, **options)


def _batches(moments, baseline):
    exact, two, first = [], [], []
    for kind, distinct in moments.items():
        rows = np.tile(distinct, (COPIES, 1))
        expected = [baseline.pdf(baseline.solve(row), GRID) for row in distinct]
        _check(kind, _solver(rows, 2)().pdf(GRID[:, None]).T, np.tile(expected, (COPIES, 1)))
        projected = _solver(distinct, algorithm=1)()
        _check(kind, np.transpose([projected.moment(r) for r in range(ORDER + 1)]), distinct)
        *ours, peer = race(
            _solver(rows),
            _solver(rows, 2),
            _solver(rows, algorithm=1),
            lambda distinct=distinct: [baseline.solve(row) for row in distinct],
            rounds=40,
        )
        one, both, approximate = np.divide(ours, len(rows))
        exact.append(Row(kind, one, peer / DISTINCT, 25))
        two.append(Row(kind, both, one, 1.7))
        first.append(Row(kind, approximate, one, 10))
    yield Table(
        "Batches on one core",
        f"Time for a row of `solve_many`, checks included, on {DISTINCT * COPIES:,} rows of order"
        f" {ORDER}: {DISTINCT} simulated samples' moments, repeated and solved cold. The peer"
        " is the damped Newton in plain NumPy, and every row's density is checked against it.",
        exact,
    )
    if cores() > 1:
        yield Table("Batches on two cores", "The same rows. The peer is one core.", two)
    yield Table(
        "Batches by Algorithm 1",
        "The same rows, on one core, checked by their moments. The peer is the exact `solve_many`.",
        first,
    )


def _updates(random):
    rows = []
    for size in (10**3, 10**5, 10**6, 10**7):
        x = random.uniform(-1, 1, size)
        sketch = symme.MomentSketch(ORDER, (-1, 1))
        _check("update", sketch.update(x).moments().raw(), raw_moments(x, ORDER))
        times = race(functools.partial(sketch.update, x), lambda x=x: chebvander(x, ORDER).sum(0))
        rows.append(Row(f"{size:,} samples", *np.divide(times, size), 20))
    return Table(
        "Sketches",
        f"Time for a sample of `MomentSketch.update` on one array, at order {ORDER}, checked by its"
        f" moments. The peer is NumPy's `chebvander(x, {ORDER}).sum(0)`.",
        rows,
    )


def _against_kll(random):
    arrays, scalars, firsts, figures = [], [], [], []
    for name, draw in STREAMS.items():
        x = draw(random, 10**6)
        ours, peer = symme.MomentSketch().update(x), kll_doubles_sketch(KLL_SIZE)
        peer.update(x)
        ordered, density = np.sort(x), ours.solve()
        errors = [
            abs(ordered.searchsorted(found) / len(x) - LEVELS).mean()
            for found in (density.ppf(LEVELS), peer.get_quantiles(LEVELS.tolist()))
        ]
        median, top = np.quantile(x, [0.5, 0.99])
        miss = abs(density.ppf(0.99) - top) / (top - median)
        if not (errors[0] < 0.002 and miss < 0.03):
            raise DisagreementError(f"{name}: a rank error of {errors[0]}, and {miss} at p99.")
        figures.append(
            f"{name}, {errors[0]:.4f} in {len(pickle.dumps(ours)):,} bytes against {errors[1]:.4f}"
            f" in {len(peer.serialize()):,}"
        )

        def first_of_peer(peer=peer, sample=float(median)):
            # KLL keeps its sorted view until the next update.
            peer.update(sample)
            peer.get_quantile(0.99)

        firsts.append(
            Row(name, *race(lambda ours=ours: ours.solve().ppf(0.99), first_of_peer), 0.02)
        )
        times = race(*(functools.partial(sketch.update, x) for sketch in (ours, peer)))
        arrays.append(Row(name, *np.divide(times, len(x)), 10))
        values = x[:20_480].tolist()
        times = race(*(functools.partial(_one_by_one, sketch, values) for sketch in (ours, peer)))
        scalars.append(Row(name, *np.divide(times, len(values)), 0.5))
    yield Table(
        "Sketches without an order: arrays",
        "Time for a sample of `MomentSketch().update` on a million values. The peer is"
        f" DataSketches' `kll_doubles_sketch({KLL_SIZE})`. Our p99 is checked to 3% of its"
        " distance from the median. The mean rank errors, ours and the peer's:"
        f" {'; '.join(figures)}.",
        arrays,
    )
    yield Table("Sketches without an order: single values", "The same, one at a time.", scalars)
    yield Table(
        "Sketches without an order: the first quantile",
        "`solve().ppf(0.99)`, beside KLL's first quantile after an update.",
        firsts,
    )


def _one_by_one(sketch, values):
    for value in values:
        sketch.update(value)


def _steps(random, baseline):
    rows = []
    for kind, draw in KINDS.items():
        x = random.permutation(draw(random, 4 * WINDOW))
        tracker = symme.Tracker(ORDER, (0, 1), window=WINDOW)
        stream = itertools.cycle(x.tolist())

        def steps(tracker=tracker, stream=stream):
            for sample in itertools.islice(stream, STEPS):
                tracker.update(sample, (0.0, 1.0)).interval(0.95)

        for sample in itertools.islice(stream, WINDOW):
            tracker.update(sample)
        _check(kind, tracker.density.pdf(GRID), baseline.pdf(baseline.fit(x[:WINDOW]), GRID))
        windows = [raw_moments(part, ORDER) for part in np.split(x, 4)]
        ours, peer = race(steps, lambda windows=windows: [baseline.solve(m) for m in windows])
        rows.append(Row(kind, ours / STEPS, peer / len(windows), 3))
    return Table(
        "Tracking",
        f"One step of a `Tracker` of order {ORDER} with a window of {WINDOW}: bounds, a sample, the"
        " new density and its equal-tailed 95% interval. The peer is one solve by the NumPy Newton"
        " of a window's moments, against which the density is checked.",
        rows,
    )


def _growth(distinct, random):
    rows, x = np.resize(distinct, (10**6, ORDER + 1)), random.random(10**8)
    jobs = {
        ("`solve_many`", "rows"): (rows, lambda part: _solver(part)()),
        ("`update`", "samples"): (x, lambda part: symme.MomentSketch(ORDER).update(part)),
    }
    found = []
    for (case, unit), (whole, job) in jobs.items():
        # Ten different parts, since one that is used again would stay in the processor's cache.
        parts = np.split(whole, 10)
        large, tenths = race(
            functools.partial(job, whole),
            lambda job=job, parts=parts: [job(part) for part in parts],
            budget=1,
        )
        peaks = [peak_bytes(functools.partial(job, given)) for given in (parts[0], whole)]
        found.append(Growth(case, f"{len(whole):,} {unit}", (tenths / 10, large), peaks, LINEAR))
    return Table(
        "Growth of batches and sketches",
        "The time of a large job, and its peak memory besides the input, by `tracemalloc`. Each"
        " growth is from a job a tenth of the size.",
        found,
    )


def _check(case, found, expected):
    gap = np.max(abs(found - expected).max(axis=-1) / np.max(expected, axis=-1))
    if not gap <= 1e-7:
        raise DisagreementError(f"{case}: the answers differ by {gap:.1e} of their peak.")
