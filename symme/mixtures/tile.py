"""A small block of a matrix product, summed in vector registers.

numba vectorises only innermost loops, so it would send every partial sum through memory. BLAS
copies its operands first, and on triangular matrices of 32 to 128 rows it is slower.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from symme._core.numbers import Floats

_LANES, _VECTORS = 4, 3
ROWS, COLUMNS = 4, _LANES * _VECTORS
"""Twelve vectors of sums and their four operands fill the sixteen registers of AVX2."""


def multiply_tile(
    left: Floats, right: Floats, out: Floats, row: int, column: int, depth: int
) -> None:
    """Set the tile of `out` at this row and column to that of left[:, :depth] @ right[:depth].

    The arrays are C-contiguous, and the whole tile must lie within them.
    """
    rows, columns = slice(row, row + ROWS), slice(column, column + COLUMNS)
    out[rows, columns] = left[rows, :depth] @ right[:depth, columns]


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    vector, lane = ir.VectorType(ir.DoubleType(), _LANES), ir.IntType(32)
    first_lane = ir.VectorType(lane, _LANES)([0] * _LANES)
    row, column, depth = arguments[3:]
    left, right, out = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
    )
    rows = [builder.add(row, row.type(r)) for r in range(ROWS)]
    columns = [builder.add(column, column.type(v * _LANES)) for v in range(_VECTORS)]

    def address(array: Any, i: Any, j: Any, kind: Any) -> Any:
        width = builder.extract_value(array.shape, 1)
        cell = builder.gep(array.data, [builder.add(builder.mul(i, width), j)])
        return builder.bitcast(cell, kind.as_pointer())

    sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows]
    with cgutils.for_range(builder, depth) as loop:
        inputs = [builder.load(address(right, loop.index, j, vector), align=8) for j in columns]
        for i, line in zip(rows, sums, strict=True):
            entry = builder.load(address(left, i, loop.index, vector.element))
            factor = builder.insert_element(vector(None), entry, lane(0))
            factor = builder.shuffle_vector(factor, factor, first_lane)
            for values, total in zip(inputs, line, strict=True):
                product = builder.fmul(factor, values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for i, line in zip(rows, sums, strict=True):
        for j, total in zip(columns, line, strict=True):
            builder.store(builder.load(total), address(out, i, j, vector), align=8)


@intrinsic
def _in_registers(
    _: Any, left: Any, right: Any, out: Any, row: Any, column: Any, depth: Any
) -> Any:
    return numba.void(left, right, out, numba.intp, numba.intp, numba.intp), _generate


@overload(multiply_tile, inline="always", strict=False)
def _compiled_form(left: Any, right: Any, out: Any, row: Any, column: Any, depth: Any) -> Any:
    return lambda left, right, out, row, column, depth: _in_registers(
        left, right, out, row, column, depth
    )
