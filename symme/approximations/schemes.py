"""What distinguishes the algorithms: the moments in each basis function, and tables for them."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gmpy2 import mpq

from symme._core.linalg import inverse
from symme._core.numbers import Floats, Integers, to_floats
from symme.errors import InputError
from symme.problem.arguments import is_sequence, read_count
from symme.quadrature.mesh import CHECK, MAIN
from symme.quadrature.rules import Rule, gauss

Subsets = tuple[tuple[int, ...], ...]
LEVELS = 7
_GAUSS_SIZES = ((32, 48), (64, 96), (144, 224))


def choose_subsets(order: int, algorithm: int, pairs: Any = None) -> Subsets | None:
    """The orders of the moments in each basis function; None for Algorithm 1."""
    if pairs is not None:
        return read_pairs(pairs, order, algorithm)
    return default_subsets(order, min(algorithm, order + 1)) if algorithm > 1 else None


@functools.cache
def default_subsets(order: int, algorithm: int) -> Subsets:
    """For Algorithm 3: (), (1,), (1, 2), (1, 3), …"""
    return ((), *((*range(1, min(algorithm - 1, j)), j) for j in range(1, order + 1)))


def read_pairs(pairs: Any, order: int, algorithm: int) -> Subsets:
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
    """The form that the kernel takes; each function's own moment comes last."""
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
    """Panels on [0, 1] that show whatever the rules of this level resolve."""
    even = np.linspace(0, 1, 1 + 8 * 4 ** max(level - 2, 0) + 8 * level)
    graded = even[1] * 0.5 ** np.arange(
        1, 5 if level < len(_GAUSS_SIZES) else 32, 1 / max(level - 1, 1)
    )
    return np.unique(np.concatenate([even, graded, 1 - graded]))


@functools.cache
def polynomial_inverse(order: int) -> Floats:
    """The inverse of Algorithm 1's system, for the basis T_j(2u - 1)."""

    def integral(degree: int) -> Any:
        return mpq(1, 1 - degree**2) if degree % 2 == 0 else mpq(0)

    degrees = range(order + 1)
    system = [[(integral(r + j) + integral(abs(r - j))) / 2 for j in degrees] for r in degrees]
    return np.ascontiguousarray(to_floats(inverse(np.array(system, dtype=object))))


def _rule_pair(level: int) -> Iterator[Rule]:
    if level < len(_GAUSS_SIZES):
        return map(gauss, _GAUSS_SIZES[level])
    edges = panel_edges(level)
    starts, widths = edges[:-1, None], np.diff(edges)[:, None]
    return (Rule((starts + widths * x).ravel(), (widths * w).ravel()) for x, w in (MAIN, CHECK))
