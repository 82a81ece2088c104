"""Inner products of mpmath's numbers, each rounded once. `mp.fdot` spends most time on types."""

import numpy as np
from mpmath.libmp import mpf_mul, mpf_sum, round_nearest

from symme._core.numbers import Context, Objects

Raw = list[tuple[int, ...]]
"""Numbers as mpmath holds them: a sign, a mantissa, an exponent and the mantissa's bits."""


def dot(rows: Objects, vector: Objects, mp: Context) -> Objects:
    """Each row times the vector."""
    return row_products(rows, np.asarray(vector)[None], mp)[:, 0]


def row_products(left: Objects, right: Objects, mp: Context) -> Objects:
    """left @ right.T"""
    others = _raw(right, mp)
    sums = (
        mpf_sum(_terms(row, other), mp.prec, round_nearest)
        for row in _raw(left, mp)
        for other in others
    )
    return np.fromiter(map(mp.make_mpf, sums), dtype=object).reshape(len(left), len(right))


def _raw(rows: Objects, mp: Context) -> list[Raw]:
    kind = mp.mpf
    return [[(v if type(v) is kind else mp.convert(v))._mpf_ for v in row] for row in rows.tolist()]


def _terms(left: Raw, right: Raw) -> Raw:
    """The exact products. Only zero, infinity and NaN have no mantissa."""
    return [
        (a[0] ^ b[0], m, a[2] + b[2], m.bit_length()) if (m := a[1] * b[1]) else mpf_mul(a, b)
        for a, b in zip(left, right, strict=True)
    ]
