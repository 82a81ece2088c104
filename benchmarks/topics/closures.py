"""What a moment closure asks of a batch."""

import functools

import numpy as np

import symme
from benchmarks.baseline import Baseline
from benchmarks.harness import DisagreementError, Row, Table, race
from benchmarks.samples import KINDS, raw_moments

ORDER, DISTINCT, COPIES = 6, 200, 50
CHECKED = 40
"""The rows of each batch that are held to a single solve."""


def five_moment_states():
    """The grid of OpenFG/HOMEDF's S5.cpp: 100 values of σ, and 199 heat fluxes for each."""
    sigma, share = np.meshgrid(0.01 + 0.0098 * np.arange(100), np.arange(-99, 100) / 100)
    flux = share * np.sqrt(2 * sigma**2 + 3 * sigma)
    columns = np.broadcast_arrays(1.0, 0.0, 1.0, flux, flux**2 / sigma + 3 - 2 * sigma)
    return np.column_stack([column.T.ravel() for column in columns])


def run(random):
    baseline = Baseline(ORDER)
    moments = np.array(
        [raw_moments(draw(random), ORDER) for draw in KINDS.values() for _ in range(DISTINCT // 4)]
    )
    yield _closure(moments, baseline, random)
    yield _means(np.tile(moments, (COPIES, 1)), random)


def _closure(moments, baseline, random):
    states = five_moment_states()

    def close():
        return symme.solve_many(states, threads=1).expect("x**5")

    _check(close(), states, None, lambda one: one.expect("x**5"), random)
    ours, peer = race(close, lambda: [baseline.solve(row) for row in moments], rounds=3)
    return Table(
        "A closure on the real line",
        f"Time for a row of `solve_many` and its fifth moment, on one core, over the"
        f" {len(states):,} five-moment states of OpenFG/HOMEDF's S5.cpp. The peer is one solve by"
        f" the NumPy Newton at order {ORDER} on [0, 1].",
        [Row("Solve and E[x**5]", ours / len(states), peer / len(moments), 2)],
    )


def _means(moments, random):
    solve = functools.partial(symme.solve_many, moments, (0, 1), threads=1)
    calls = {
        "`moment(7)`": lambda one: one.moment(7),
        '`expect("exp(x)*sin(x)")`': lambda one: one.expect("exp(x)*sin(x)"),
        '`expect("max(x - 0.5, 0)")`': lambda one: one.expect("max(x - 0.5, 0)"),
    }
    rows = []
    for case, call in calls.items():
        _check(call(solve()), moments, (0, 1), call, random)
        # Each call gets a new batch, so that nothing is left from the last.
        both, alone = race(lambda call=call: call(solve()), solve, rounds=30)
        rows.append(Row(case, (both - alone) / len(moments), alone / len(moments), 2))
    return Table(
        "Means over a batch",
        f"Time for a row, on one core, over {len(moments):,} rows of order {ORDER}. The peer is the"
        " solve of that row.",
        rows,
    )


def _check(found, rows, support, call, random):
    chosen = random.choice(len(rows), CHECKED, replace=False)
    expected = [call(symme.solve(rows[i], support)) for i in chosen]
    if np.isnan(found).any() or not np.allclose(found[chosen], expected, rtol=1e-7, atol=1e-9):
        raise DisagreementError("A batch's means differ from those of single solves.")
