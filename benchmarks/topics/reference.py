"""A 50-digit reference beside mpmath's own root finder over its own quadrature."""

import mpmath
import numpy as np

import symme
from benchmarks.harness import DisagreementError, Row, Table, race

DIGITS = 50


def findroot_over_quad(moments, start):
    with mpmath.workdps(DIGITS + 3):

        def residuals(*multipliers):
            exponent = multipliers[::-1]
            return [
                mpmath.quad(lambda x, r=r: x**r * mpmath.exp(-mpmath.polyval(exponent, x)), [0, 1])
                - moment
                for r, moment in enumerate(moments)
            ]

        return list(mpmath.findroot(residuals, start.tolist()))


def run(random):
    rows = []
    for name, shapes in {"one hump": (2, 5), "falling": (1, 3), "U-shaped": (0.6, 0.7)}.items():
        x = random.beta(*shapes, 1500)
        moments = [float(np.mean(x**r)) for r in range(5)]
        start = symme.solve(moments, (0, 1)).multipliers

        def ours(moments=moments):
            return symme.reference(moments, (0, 1), digits=DIGITS).multipliers

        def peer(moments=moments, start=start):
            return findroot_over_quad(moments, start)

        if max(abs(a - b) for a, b in zip(ours(), peer(), strict=True)) > 1e-45:
            raise DisagreementError(name)
        rows.append(Row(name, *race(ours, peer), 20))
    yield Table(
        "References",
        f"`symme.reference` to {DIGITS} digits for four moments on [0, 1], its float solve and its"
        " check included. The peer is `mpmath.findroot` over `mpmath.quad`, started from our float"
        " solution. The multipliers agree to 1e-45.",
        rows,
    )
