"""What distinguishes the algorithms: the moments in each basis function, and tables for them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import inverse
from symme._core.numbers import Exact, Floats, Integers, to_floats
from symme.errors import InputError
from symme.problem.arguments import is_sequence, read_count
from symme.quadrature.mesh import CHECK, MAIN
from symme.quadrature.rules import Rule, gauss
from symme.solvers.chebyshev_kernel import SIZES

Pairs = Sequence[Sequence[int]]
Subsets = tuple[tuple[int, ...], ...]
"""For each basis function, the orders of the moments that it has."""

LEVELS = 7
"""The pairs of rules that are tried in turn. A saved approximation names its level."""

_GAUSS_LEVELS = 3
"""These levels pair off the Chebyshev route's Gauss rules. Later ones have graded panels."""


def choose_subsets(order: int, algorithm: int, pairs: Pairs | None = None) -> Subsets | None:
    """The orders of the moments in each basis function; None for Algorithm 1."""
    if pairs is not None:
        return read_pairs(pairs, order, algorithm)
    return default_subsets(order, min(algorithm, order + 1)) if algorithm > 1 else None


@functools.cache
def default_subsets(order: int, algorithm: int) -> Subsets:
    """For Algorithm 3: (), (1,), (1, 2), (1, 3), …"""
    subsets: list[tuple[int, ...]] = [()]
    for j in range(1, order + 1):
        lowest = range(1, min(algorithm - 1, j))
        subsets.append((*lowest, j))
    return tuple(subsets)


def read_pairs(pairs: Pairs, order: int, algorithm: int) -> Subsets:
    if algorithm != 3:
        raise InputError(f"pairs= is for Algorithm 3, not Algorithm {algorithm}.")
    if not is_sequence(pairs) or len(pairs) != order:
        raise InputError(f"With {order} moments, give a list of {order} pairs such as (1, 2).")
    subsets = []
    for pair in pairs:
        if not is_sequence(pair) or len(pair) not in (1, 2):
            raise InputError(f"A pair holds one or two orders, as (1, 2) does; not {pair!r:.40}.")
        subsets.append(tuple(sorted({read_count(r, "A pair's order", 1, order) for r in pair})))
    if len(set(subsets)) < order:
        raise InputError("Two of the pairs are the same, so the system is singular.")
    return ((), *subsets)


@functools.lru_cache(maxsize=256)
def subset_table(subsets: Subsets) -> Integers:
    """A row for each function: its parent or -1, its number of moments, and their orders.

    The orders that the parent has come first.
    """
    table = np.zeros((len(subsets), 2 + max(map(len, subsets))), np.int64)
    for j, subset in enumerate(subsets):
        known = (i for i in range(j) if len(subsets[i]) == len(subset) - 1)
        parent = next((i for i in known if set(subsets[i]) < set(subset)), -1)
        inherited = subsets[parent] if parent >= 0 else ()
        row = [parent, len(subset), *inherited, *(r for r in subset if r not in inherited)]
        table[j, : len(row)] = row
    return table


@functools.lru_cache(maxsize=64)
def rules(order: int, level: int) -> tuple[Floats, Floats]:
    """The coarse and the fine table of the kernel, with more nodes at each level."""
    coarse, fine = _rule_pair(level)
    degrees = np.arange(order + 1)[:, None]
    tables = [rule.nodes**degrees for rule in (coarse, fine)]
    tables[0][0], tables[1][0] = np.log(coarse.weights), np.log(fine.weights)
    chebyshev = np.polynomial.chebyshev.chebvander(2 * fine.nodes - 1, order).T * fine.weights
    return tables[0], np.vstack([tables[1], chebyshev])


def panel_edges(level: int) -> Floats:
    """Panels on [0, 1] fine enough to show any feature that the rules of this level resolve.

    They are even, except that the first and last are split geometrically towards the bounds.
    """
    count = 8 * (4 ** max(level - 2, 0) + level)
    even = np.linspace(0, 1, count + 1)
    halvings = 5 if level < _GAUSS_LEVELS else 32
    edges_per_halving = max(level - 1, 1)
    graded = even[1] * 0.5 ** np.arange(1, halvings, 1 / edges_per_halving)
    return np.unique(np.concatenate([even, graded, 1 - graded]))


@functools.cache
def polynomial_inverse(order: int) -> Floats:
    """The inverse of Algorithm 1's system, for the basis T_j(2u - 1)."""

    def integral(degree: int) -> Exact:
        return mpq(1, 1 - degree**2) if degree % 2 == 0 else mpq(0)

    degrees = range(order + 1)
    system = [[(integral(r + j) + integral(abs(r - j))) / 2 for j in degrees] for r in degrees]
    return np.ascontiguousarray(to_floats(inverse(np.array(system, dtype=object))))


def polynomial_gain(order: int) -> float:
    """A bound on the L1 change of Algorithm 1's sum for a unit error in every mean."""
    return abs(polynomial_inverse(order)).max(axis=0).sum()


def _rule_pair(level: int) -> Iterator[Rule]:
    if level < _GAUSS_LEVELS:
        return map(gauss, SIZES[2 * level : 2 * level + 2])
    edges = panel_edges(level)
    starts, widths = edges[:-1, None], np.diff(edges)[:, None]
    return (Rule((starts + widths * x).ravel(), (widths * w).ravel()) for x, w in (MAIN, CHECK))
