"""The experiment of Pendharkar and Rodger: Figures 1 and 2, and Table 1 over many seeds."""

import itertools

import numpy as np
from scipy import stats

import symme
from benchmarks.clusters import PAPER, paper_sample
from benchmarks.papers._output import panels, save, table

SEEDS, HELD_OUT = 200, 1000
COLOURS = ("#0072b2", "#009e73", "#d55e00")
ML, ME = "genetic, likelihood (ML)", "genetic, literal entropy (ME)"
PUBLISHED = {"covariance": "spherical", "objective": "likelihood", "search": "genetic"}
METHODS = {
    ML: PUBLISHED,
    ME: PUBLISHED | {"objective": "entropy", "literal": True},
    "genetic, scaled entropy": PUBLISHED | {"objective": "entropy"},
    "genetic, regularised": PUBLISHED | {"objective": "regularised"},
    "EM, likelihood": PUBLISHED | {"search": "em"},
    "hybrid, likelihood": PUBLISHED | {"search": "hybrid"},
    "hybrid, posterior": {"covariance": "spherical"},
    "EM, posterior, covariance by BIC": {"search": "em"},
    "the default": {},
}


def trial(seed):
    """For each method: percent correct, held-out and fitted log-likelihood, then μ1, μ2, σ."""
    random = np.random.default_rng(seed)
    (x, labels), (fresh, _) = paper_sample(random), paper_sample(random, HELD_OUT)
    fits = {"the true mixture": PAPER}
    for name, options in METHODS.items():
        fits[name] = symme.fit_mixture(x, 3, random_state=seed, **options)
    results = {}
    for name, fit in fits.items():
        # Components have no names, so each fit is scored under its best matching to the sources.
        found = fit.predict(x)
        orders = np.array(list(itertools.permutations(range(3))))
        correct = (orders[:, labels] == found).mean(axis=1)
        components = np.column_stack([fit.means, fit.deviations[:, 0]])[orders[correct.argmax()]]
        scores = 100 * correct.max(), fit.logpdf(fresh).mean(), fit.logpdf(x).mean()
        results[name] = np.r_[scores, components.ravel()]
    return results


def interval(values, digits):
    """The mean, and the half-width of its 95% confidence interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):.{digits}f} ± {half:.{digits}f}"


def figures(folder):
    x, labels = paper_sample(np.random.default_rng(0))
    axis = np.linspace(-4, 4, 81)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    parts = [symme.Mixture([1], [mean], [1]).pdf(grid) for mean in PAPER.means]

    figure, (flat,) = panels(width=5.2, height=3.8)
    flat.remove()
    axes = figure.add_subplot(projection="3d")
    colours = np.array(COLOURS)[np.argmax(parts, axis=0)]
    surface = axes.plot_surface(*grid.T[::-1], np.max(parts, axis=0), facecolors=colours, lw=0.25)
    surface.set_edgecolor("white")
    axes.view_init(25, -50)
    axes.set_box_aspect(None, zoom=0.92)
    axes.set(xlabel="x₁", ylabel="x₂", zlabel="density", title="Figure 1: the three distributions")
    save(figure, folder / "mixtures-1.png")

    figure, (axes,) = panels(width=4.4, height=4.2)
    for c, (part, colour) in enumerate(zip(parts, COLOURS, strict=True)):
        levels = np.exp(-(np.array([2, 1]) ** 2) / 2) / (2 * np.pi)
        axes.contour(axis, axis, part, levels, colors=colour, linewidths=1)
        name = f"mean {PAPER.means[c, 0]:g}"
        axes.scatter(*x[labels == c].T, s=14, color=colour, marker="os^"[c], label=name)
    axes.set(xlabel="x₁", ylabel="x₂", aspect=1, title="Figure 2: 1σ, 2σ and one sample")
    axes.legend(frameon=False, loc="upper left")
    save(figure, folder / "mixtures-2.png")


def run(folder):
    figures(folder)
    trials = [trial(seed) for seed in range(SEEDS)]
    results = {name: np.array([found[name] for found in trials]) for name in trials[0]}
    note = f"means over {SEEDS} seeds, with 95% confidence intervals"
    yield table(
        f"Table 1: {note}",
        ["Technique", "Cluster", "μ₁", "μ₂", "σ"],
        [
            [name[-3:-1], str(c + 1), *(interval(v, 2) for v in results[name].T[3 + 3 * c :][:3])]
            for name in (ME, ML)
            for c in range(3)
        ],
    )
    rows = {**results, "ME minus ML, paired": results[ME] - results[ML]}
    yield table(
        f"Accuracy and log-likelihood for each point: {note}",
        ["Method", "Percent correct", "Held-out log-likelihood", "Fitted log-likelihood"],
        [[name, *map(interval, values.T[:3], (1, 3, 3))] for name, values in rows.items()],
    )
    gaps = np.round((results[ME][:, 0] - results[ML][:, 0]) * 0.6)
    # The paper does not say how many points only one method got right: from 5 to 59 of them.
    least, most = (stats.binomtest(5 + lost, 5 + 2 * lost).pvalue for lost in (0, 27))
    yield (
        f"ME classified more points correctly than ML on {(gaps > 0).sum()} seeds, and fewer on"
        f" {(gaps < 0).sum()}.\nIt led by the paper's 5 points of 60, or more, on"
        f" {(gaps >= 5).sum()}, and trailed by as many on {(gaps <= -5).sum()}.\nThe paper's own"
        f" 32 against 27 of 60 are paired scores, for which McNemar's exact test gives p from"
        f" {least:.2f} to {most:.2f},\naccording to how many points both methods got right."
    )
