"""Order 8 in two variables, beside NumPy's Newton on a dense table, and in three."""

import itertools
import timeit
from unittest import mock

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev, legendre

import symme
from benchmarks.baseline import Baseline
from benchmarks.harness import DisagreementError, Row, Table, race

ORDER, NODES, END = 8, 140, 5.0
POWERS = np.array([(i, total - i) for total in range(ORDER + 1) for i in range(total + 1)])


class Dense(Baseline):
    """The baseline's Newton, with a row for each product of Chebyshev polynomials."""

    def __init__(self):
        u, weights = legendre.leggauss(NODES)
        self.tolerance, self.weights = 1e-11, np.outer(weights, weights).ravel() / 4
        line, (i, j) = chebyshev.chebvander(u, ORDER).T, POWERS.T
        self.table = (line[i, :, None] * line[j, None]).reshape(len(POWERS), -1)
        change = np.zeros((ORDER + 1, ORDER + 1))
        for k, row in enumerate(change):
            row[: k + 1] = Chebyshev.basis(k, [-END, END]).convert(kind=Polynomial).coef
        self.from_powers = change[np.ix_(i, i)] * change[np.ix_(j, j)]
        self.points = END * np.stack(np.meshgrid(u, u, indexing="ij"), axis=-1).reshape(-1, 2)


def bent_cloud(random):
    """The mixed moments of three standardised, dependent columns with hard edges."""
    a, b, c = random.uniform(-1, 1, (3, 20_000))
    x = np.column_stack([a + 0.6 * b * c, b + 0.7 * a**2 + 0.3 * c, c + 0.8 * a * b])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    powers = (p for p in itertools.product(range(ORDER + 1), repeat=3) if 0 < sum(p) <= ORDER)
    return {"x**{}*y**{}*z**{}".format(*p): (x**p).prod(axis=1).mean() for p in powers}


def run(random):
    yield from two_variables(random)
    yield from three_variables(random)


def three_variables(random):
    stated, box = bent_cloud(random), dict.fromkeys("xyz", (-END, END))
    (ours,) = race(lambda: symme.solve(stated, box), rounds=1)
    with mock.patch("symme.solvers.joint.descent._MAX_INTERIOR_NODES", 0):
        start = timeit.default_timer()
        plain = symme.solve(stated, box)
        peer = timeit.default_timer() - start
    if abs(plain.entropy() - symme.solve(stated, box).entropy()) > 1e-9:
        raise DisagreementError("bent cloud")
    yield Table(
        "Three variables",
        f"`symme.solve` for the {len(stated)} mixed moments to order {ORDER} of a cloud with hard"
        " edges, in a cube. The peer is the same solver without its interior-point start, timed"
        " once. The entropies agree to 1e-9.",
        [Row("bent cloud", ours, peer, 10)],
    )


def two_variables(random):
    dense, rows = Dense(), []
    box = dict.fromkeys("xy", (-END, END))
    first, second = random.standard_normal((2, 20_000))
    shapes = {
        "one hump": (first, 0.4 * first + second),
        "two humps": (0.6 * first + random.choice([-1, 1], len(first)), second),
        "bent": (first, 0.8 * second + 0.3 * first**2),
    }
    for name, columns in shapes.items():
        x = np.column_stack(columns)
        x = x[abs(x).max(axis=1) < END]
        moments = (x[:, None] ** POWERS).prod(axis=2).mean(axis=0)
        stated = {f"x**{i}*y**{j}": m for (i, j), m in zip(POWERS[1:], moments[1:], strict=True)}

        def ours(stated=stated):
            return symme.solve(stated, box)

        def peer(moments=moments):
            return dense.solve(moments)

        theirs = np.exp(peer() @ dense.table) / (2 * END) ** 2
        if abs(ours().pdf(dense.points) - theirs).max() > 1e-6 * theirs.max():
            raise DisagreementError(name)
        rows.append(Row(name, *race(ours, peer), 10))
    yield Table(
        "Two variables",
        f"`symme.solve` for the {len(POWERS) - 1} mixed moments to order {ORDER} on a square, its"
        " check included. The peer is a damped Newton in NumPy on a dense Chebyshev table, made in"
        f" advance, over {NODES} by {NODES} Gauss nodes. The densities agree to 1e-6 of the peak.",
        rows,
    )
