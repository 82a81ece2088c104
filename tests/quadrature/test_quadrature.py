import math
import os
import subprocess
import sys

import numpy as np
import pytest
from gmpy2 import mpq
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from symme.errors import ConvergenceError
from symme.quadrature.cdf import BULK_DEPTH, cumulative, probabilities, quantiles
from symme.quadrature.integrate import integrate
from symme.quadrature.mesh import Anchors, Mesh
from symme.quadrature.rules import gauss, lobatto


def anchors(*points):
    return Anchors(tuple(map(mpq, points)), (None,) * len(points))


def mesh(*edges, **cuts):
    return Mesh.from_edges(anchors(0), [np.array(edges)], **cuts)


def flat(nodes):
    return np.zeros(len(nodes.offset))


def pareto(nodes):
    return math.log(1.5) - 2.5 * np.log(nodes.x)


TAIL = mesh(1, 10, 1e3, 1e6, cut_above=True)


@pytest.mark.parametrize(
    ("rule", "degree"), [(gauss(1), 1), (gauss(16), 31), (gauss(101), 201), (lobatto(15), 27)]
)
def test_rules_are_exact_to_their_degree(rule, degree):
    powers = np.arange(degree + 1)
    assert_allclose(rule.weights @ rule.nodes[:, None] ** powers, 1 / (powers + 1), 1e-13)


def test_edges_and_panels_give_the_same_mesh():
    ends = anchors(0, 4)
    edges = [np.array([-1, 0, 2]), np.array([-2, 0])]
    first = Mesh.from_edges(ends, edges, cut_below=True)
    second = Mesh.from_panels(ends, [(0, -1, 0, -1), (0, 0, 2, 0), (1, -2, 0, 0)])
    for name in ("anchor", "start", "stop", "cut"):
        assert_array_equal(getattr(first, name), getattr(second, name), strict=True)


def test_cuts_follow_dropped_split_and_clipped_panels():
    kept = mesh(0, 1, 2, 3, 4, 5).keep(np.array([False, True, True, True, False]))
    assert kept.cut.tolist() == [-1, 0, 1]
    assert kept.split(np.array([2, 1, 2])).cut.tolist() == [-1, 0, 0, 0, 1]
    clipped = kept.clipped(1.5, 9)
    assert (clipped.start.tolist(), clipped.cut.tolist()) == ([1.5, 2, 3], [0, 0, 1])


def test_nodes_resolve_what_a_float_cannot():
    nodes = Mesh.from_edges(anchors(1), [np.array([1e-40, 1e-30])]).nodes()
    assert (nodes.x == 1).all()
    assert_allclose(np.exp(nodes.log_weight) @ (1 / nodes.offset), math.log(1e10), 1e-13)


def test_a_jump_within_a_panel_is_found():
    assert_allclose(integrate(mesh(0, 1), flat, lambda nodes: 1.0 * (nodes.x < 0.3)), 0.3, 1e-12)


def test_a_power_tail_is_continued_past_the_cut():
    assert_allclose(integrate(TAIL, pareto, lambda nodes: nodes.x), 3, 1e-11)
    assert integrate(TAIL, pareto, lambda nodes: nodes.x, power=2) == math.inf


def test_a_rough_integrand_is_refused():
    with pytest.raises(ConvergenceError, match="too rough"):
        integrate(mesh(0, 1), flat, lambda nodes: np.sin(1e12 * nodes.x))


def check_table(panels, log_at, truth, log_total):
    table = cumulative(panels, log_at, BULK_DEPTH)
    assert_allclose(table.log_total, log_total, atol=1e-13)
    q, found = np.array([1e-5, 0.01, 0.3, 0.5, 0.9]), np.empty(5)
    for side, x in enumerate([truth.ppf(q), truth.isf(q)]):
        probabilities(*table.table, x, side, found)
        assert_allclose(found, q, 1e-10)
        quantiles(*table.table, q, side, *truth.support(), found)
        assert_allclose(found, x, 1e-11, 1e-14)


def test_the_table_normalises_and_inverts_a_normal():
    panels = mesh(-12, -3, 0, 3, 12, cut_below=True, cut_above=True)
    check_table(panels, lambda nodes: -(nodes.x**2) / 2, stats.norm(), math.log(2 * math.pi) / 2)


def test_the_table_continues_a_power_tail():
    check_table(mesh(1, 10, 100, cut_above=True), pareto, stats.pareto(1.5), 0)


def test_the_kernels_run_uncompiled():
    code = (
        "from tests.quadrature import test_quadrature as tests;"
        "tests.test_the_table_normalises_and_inverts_a_normal();"
        "tests.test_the_table_continues_a_power_tail()"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=root, env=environment, check=True)
