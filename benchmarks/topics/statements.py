"""The same work in each form that users type, with fresh values on every call."""

from math import inf

import numpy as np
from scipy import stats

import symme
from benchmarks.baseline import Baseline
from benchmarks.harness import Row, Table, race_over
from benchmarks.problems import power_names
from benchmarks.samples import KINDS, raw_moments

DRAWS = 5
UNIT = (0, 1)


def run(random):
    samples = [draw(random) for draw in KINDS.values() for _ in range(DRAWS)]
    six, ten = ([raw_moments(sample, order) for sample in samples] for order in (6, 10))
    baseline, names = Baseline(6), power_names(6)

    def row(case, inputs, solve, target):
        pairs = list(zip(inputs, six * len(inputs), strict=False))
        times = race_over(pairs, lambda pair: solve(pair[0]), lambda pair: baseline.solve(pair[1]))
        return Row(case, *times, target)

    def on_unit(moments):
        return symme.solve(moments, UNIT)

    def as_moments(moments):
        return symme.solve(symme.Moments.from_raw(moments), UNIT)

    mappings = [dict(zip(names, moments[1:].tolist(), strict=True)) for moments in six]
    texts = [[repr(moment) for moment in moments.tolist()] for moments in six]
    line = [raw_moments(random.beta(*random.uniform(2, 5, 2), 2000), 4) for _ in samples]
    yield Table(
        "Any statement",
        "The peer is the NumPy Newton at order 6 on [0, 1], whatever the case. Times are means over"
        f" {len(samples)} fresh samples of all four kinds, or of beta distributions on open ends.",
        [
            row("six moments in a mapping", mappings, on_unit, 7),
            row("six moments as `Moments`", six, as_moments, 7),
            row("six moments as exact text", texts, on_unit, 2),
            row("ten moments", ten, on_unit, 5),
            row("four moments on the real line", line, symme.solve, 3),
            row("four moments on a half line", line, lambda m: symme.solve(m, (0, inf)), 3),
            *(
                row(case, [make(random) for _ in range(2)], _solve, None)
                for case, make in MANY.items()
            ),
        ],
    )


def _solve(arguments):
    return symme.solve(**arguments)


def _calls(random, strikes):
    """Black and Scholes' prices, for a forward of 100."""
    volatility = random.uniform(0.2, 0.3)
    d = np.log(100 / strikes) / volatility + volatility / 2
    prices = 100 * stats.norm.cdf(d) - strikes * stats.norm.cdf(d - volatility)
    return [f"max(x - {strike:g}, 0)" for strike in strikes], prices


def _quotes(random):
    names, prices = _calls(random, np.arange(45.0, 165.0))
    spreads = 0.02 + 0.01 * prices
    middles = prices + random.uniform(-0.7, 0.7, len(prices)) * spreads
    quotes = zip(middles - spreads, middles + spreads, strict=True)
    return {"constraints": {"x": 100} | dict(zip(names, quotes, strict=True)), "support": (0, inf)}


def _quantiles(random):
    cuts = np.linspace(-2.5, 2.5, 200).round(4)
    levels = stats.logistic.cdf(cuts * random.uniform(1, 2))
    given = {f"x <= {cut}": level for cut, level in zip(cuts, levels, strict=True)}
    return {"constraints": given, "support": (-6, 6)}


def _prices_with_errors(random):
    names, prices = _calls(random, np.linspace(50, 150, 41))
    given = {"x": 100} | dict(zip(names, prices + random.normal(0, 0.02, 41), strict=True))
    return {"constraints": given, "support": (0, inf), "errors": dict.fromkeys(names, 0.02)}


MANY = {
    "120 option prices as intervals": _quotes,
    "200 quantiles": _quantiles,
    "41 option prices with errors": _prices_with_errors,
}
