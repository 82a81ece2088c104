"""The experiments of Balestrino, Caiti, Noè and Parenti: Figures 1 to 7, and two tables."""

import functools

import numpy as np
from scipy import stats

import symme
from benchmarks.harness import race
from benchmarks.papers._output import panels, save, table
from benchmarks.samples import SIZE, raw_moments

UNIT = (0, 1)
X = np.linspace(0, 1, 401)
ALGORITHMS, ORDERS = (1, 2, 3), range(2, 7)
REPEATS = 200
STYLES = ((":", "#0072b2"), ("-.", "#009e73"), ("--", "#d55e00"))


def hyperbolic(shift):
    return stats.loguniform(shift, 1 + shift, loc=-shift)


def normal(mean, std):
    return stats.truncnorm(-mean / std, (1 - mean) / std, mean, std)


def exponential(rate):
    return stats.truncexpon(rate, scale=1 / rate)


SINGLE = {
    "1/(x + 0.1)": hyperbolic(0.1),
    "normal(0.4, 0.15)": normal(0.4, 0.15),
    "exp(-3x)": exponential(3),
}
GAUSSIAN = normal(0.326, 0.22)
"""The paper gives no parameters. These leave Algorithm 2 just negative on two moments."""
ENSEMBLE = [
    *([hyperbolic(shift)] for shift in (0.05, 0.1, 0.3)),
    *([exponential(rate)] for rate in (1, 3, 6)),
    *([normal(*shape)] for shape in ((0.326, 0.22), (0.4, 0.15), (0.7, 0.25))),
    [normal(0.25, 0.1), normal(0.7, 0.1)],
    [normal(0.2, 0.08), normal(0.6, 0.2)],
    [normal(0.15, 0.08), normal(0.5, 0.08), normal(0.85, 0.08)],
    [exponential(6), normal(0.7, 0.1)],
    [hyperbolic(0.1), normal(0.6, 0.15)],
    [hyperbolic(0.05), exponential(2)],
]
"""Each distribution is an equal mixture of its parts."""


def run(folder):
    random = np.random.default_rng(0)
    falling, bell = (shape.rvs(SIZE, random) for shape in (hyperbolic(0.1), GAUSSIAN))
    save(_histogram(falling), folder / "approximations-1.png")
    comparisons = {
        2: ("Hyperbolic", falling, 4, 1, (2, 3, 4)),
        3: ("Hyperbolic", falling, 4, 2, (2, 3, 4)),
        4: ("Hyperbolic", falling, 4, 3, (2, 3, 4)),
        5: ("Gaussian", bell, 2, 2, (2, 3, 4)),
        6: ("Gaussian", bell, 2, 1, (2, 4, 6)),
    }
    for number, settings in comparisons.items():
        save(_comparison(*settings), folder / f"approximations-{number}.png")
    samples = [
        np.concatenate([part.rvs(SIZE // len(parts), random) for part in parts])
        for parts in ENSEMBLE
    ]
    moments = [[raw_moments(sample, order) for sample in samples] for order in ORDERS]
    times, errors, negative = (
        np.array([[measure(given) for given in row] for row in moments])
        for measure in (_times, _errors, _negative)
    )
    save(_time_and_accuracy(times, errors), folder / "approximations-7.png")
    yield table(
        f"The {len(ENSEMBLE)} distributions: median L1 / worst L1 / how many go negative",
        ["Moments", *(f"Algorithm {n}" for n in ALGORITHMS)],
        [
            [str(order), *map(_ensemble_cell, errors[i].T, negative[i].T)]
            for i, order in enumerate(ORDERS)
        ],
    )
    yield table(
        f"Median L1 distance over {REPEATS} samples, with 2 / 4 / 6 moments",
        ["Data", *(f"Algorithm {n}" for n in ALGORITHMS)],
        [[name, *_medians(shape, random)] for name, shape in SINGLE.items()],
    )
    exact = symme.solve(raw_moments(bell, 2), UNIT).pdf(X)
    yield table(
        "Figure 5's sample: L1 distance to the exact two-moment density, with 2 / 3 / 4 moments",
        ["Algorithm", "Distance"],
        [[str(n), " / ".join(_gap(bell, order, n, exact) for order in (2, 3, 4))] for n in (2, 3)],
    )


def _gap(sample, order, algorithm, exact):
    found = symme.approximate(raw_moments(sample, order), UNIT, algorithm).pdf(X)
    return f"{np.trapezoid(abs(found - exact), X):.3f}"


def _errors(moments):
    return [_error(moments, n) for n in ALGORITHMS]


def _error(moments, algorithm):
    """A refusal, which comes next to a pole of the system, counts as an infinite error."""
    try:
        return symme.approximate(moments, UNIT, algorithm).distance()
    except symme.ConvergenceError:
        return np.inf


def _negative(moments):
    return [symme.approximate(moments, UNIT, n).negative_mass > 0 for n in ALGORITHMS]


def _times(moments):
    rivals = (functools.partial(symme.approximate, moments, UNIT, n) for n in ALGORITHMS)
    return race(functools.partial(symme.solve, moments, UNIT), *rivals, rounds=5)


def _ensemble_cell(errors, negative):
    return f"{np.median(errors):.2g} / {errors.max():.2g} / {negative.sum()}"


def _medians(shape, random):
    samples = shape.rvs((REPEATS, SIZE), random)
    errors = [[_errors(raw_moments(sample, k)) for sample in samples] for k in (2, 4, 6)]
    medians, refusals = np.median(errors, axis=1).T, np.isinf(errors).sum(axis=(0, 1))
    return [
        " / ".join(f"{e:.2g}" for e in row) + f" ({refused} refused)" * bool(refused)
        for row, refused in zip(medians, refusals, strict=True)
    ]


def _histogram(sample):
    figure, (axes,) = panels(height=2.8)
    axes.hist(sample, 30, UNIT, color="#0072b2", edgecolor="white")
    axes.set(title=f"{SIZE} samples of a density ∝ 1/(x + 0.1)", xlabel="x", ylabel="count")
    return figure


def _comparison(name, sample, exact_order, algorithm, orders):
    figure, (curves, gaps) = panels(2, width=9)
    exact = symme.fit(sample, order=exact_order, support=UNIT).pdf(X)
    curves.plot(X, exact, color="black", linewidth=1, label=f"exact, {exact_order} moments")
    for order, (dashes, colour) in zip(orders, STYLES, strict=True):
        found = symme.approximate(raw_moments(sample, order), UNIT, algorithm)
        remark = f" (negative mass {found.negative_mass:.1g})" * bool(found.negative_mass)
        curves.plot(X, found.pdf(X), dashes, color=colour, label=f"{order} moments{remark}")
        gaps.plot(X, found.pdf(X) - exact, dashes, color=colour)
    for axes in (curves, gaps):
        axes.axhline(0, color="grey", linewidth=0.5)
    curves.set(title=f"{name} data, Algorithm {algorithm}", xlabel="x", ylabel="density")
    gaps.set(title="Difference from the black line", xlabel="x")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return figure


def _time_and_accuracy(times, errors):
    figure, (cost, accuracy) = panels(2, width=9, height=3.6)
    looks = [("-", "black"), *STYLES]
    for n, ((dashes, colour), marker) in enumerate(zip(looks, "o^*D", strict=True)):
        look = {"linestyle": dashes, "color": colour, "marker": marker, "capsize": 3}
        spent = 1e6 * times[..., n]
        label = f"Algorithm {n}" if n else "exact (solve)"
        cost.errorbar(ORDERS, spent.mean(axis=1), spent.std(axis=1), label=label, **look)
        if n:
            low, middle, high = np.quantile(errors[..., n - 1], [0.25, 0.5, 0.75], axis=1)
            middle[middle == 0] = np.nan  # exact, which a logarithmic axis cannot show
            at = np.array(ORDERS) + 0.06 * (n - 2)
            accuracy.errorbar(at, middle, [middle - low, high - middle], **look)
    cost.set(title="Time of a call: mean and deviation", ylabel="µs", ylim=(0, None))
    accuracy.set(title="L1 distance to exact: median and quartiles", yscale="log")
    for axes in (cost, accuracy):
        axes.set(xlabel="moments", xticks=ORDERS)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
