"""The fast approximations, against the exact solver."""

import functools

import symme
from benchmarks.harness import DisagreementError, Row, Table, race_over
from benchmarks.samples import KINDS, SIZE, raw_moments

TARGETS = {1: 1, 2: 1 / 3, 3: 1 / 3}
DRAWS = 5
AGREEMENT = 1e-9


def run(random):
    samples = [draw(random) for draw in KINDS.values() for _ in range(DRAWS)]
    rivals = [functools.partial(_approximate, algorithm=n) for n in TARGETS]
    rows = []
    for order in range(2, 7):
        moments = [raw_moments(sample, order) for sample in samples]
        exact, *times = race_over(moments, _solve, *rivals)
        for (n, target), rival, time in zip(TARGETS.items(), rivals, times, strict=True):
            case = f"order {order}, Algorithm {n}"
            for given in moments:
                _check(case, rival(given), given)
            rows.append(Row(case, time, exact, round(target, 3)))
    yield Table(
        "Approximations",
        f"One whole `symme.approximate` call on the raw moments of {SIZE} simulated points on"
        f" [0, 1]; the mean over {len(samples)} samples of {len(KINDS)} kinds. The peer is our own"
        f" `symme.solve`. Every approximation had its moments to {AGREEMENT:g}.",
        rows,
    )


def _solve(moments):
    return symme.solve(moments, (0, 1))


def _approximate(moments, algorithm):
    return symme.approximate(moments, (0, 1), algorithm)


def _check(case, found, moments):
    gap = max(abs(found.moment(r) - moment) for r, moment in enumerate(moments))
    if not gap <= AGREEMENT:
        raise DisagreementError(f"{case}: a moment is missed by {gap:.1e}.")
