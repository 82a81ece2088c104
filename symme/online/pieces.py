"""A density in pieces, each with a Chebyshev series in x or in log|x| as its exponent.

It has the least cross-entropy to the prior that is 1/|x| on the logarithmic pieces and 1 on the
others, given the mass of each piece and the means of its polynomials.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq

from symme._core.clenshaw import chebyshev_rows, chebyshev_sum
from symme._core.linalg import identity
from symme._core.numbers import EPSILON, Floats, Integers, Objects, exact_array, rational
from symme.problem.constraints import Constraints, Formulas, Powers, Span
from symme.problem.domains import read_interval
from symme.problem.priors import FormulaPrior
from symme.problem.problem import Problem
from symme.problem.targets import Targets
from symme.quadrature.mesh import Anchors, Mesh, Nodes
from symme.solvers.exponent import Exponent
from symme.solvers.records import DIAGNOSTICS, need_series
from symme.solvers.solution import Diagnostics, IntervalSolution
from symme.storage.fields import (
    FINITE,
    FLAG,
    FLOAT,
    POSITIVE,
    Field,
    floats,
    listed,
    need,
    need_shape,
    record,
)

if TYPE_CHECKING:
    import sympy

_LEAST_PANELS = 72
"""Panels for a flat series. Any other adds more by the root of its curvature."""
_TAIL_EDGES = 2.0 ** np.arange(10)
"""Ends of panels past a piece's frame, in its widths. A tail falls by e**-1024 to the last."""


@dataclass(frozen=True)
class Frame:
    """The map v that takes x, or log|x|, from [first, last] onto [-1, 1]."""

    first: float
    last: float
    logarithmic: bool = False

    def variable(self, x: Floats, low: Floats | float = 0.0) -> Floats:
        """v at x + low."""
        offsets = np.log(abs(x)) - self.first if self.logarithmic else (x - self.first) + low
        return offsets * (2 / (self.last - self.first)) - 1

    def position(self, v: Floats) -> Floats:
        """The inverse of `variable`, which is |x| if the frame is logarithmic."""
        scaled = self.first + (v + 1) * ((self.last - self.first) / 2)
        return np.exp(scaled) if self.logarithmic else scaled

    @property
    def log_half_width(self) -> float:
        return math.log((self.last - self.first) / 2)


@dataclass(frozen=True, eq=False)
class Piece:
    """On [lower, upper], the density q·exp(-Σ c_j·T_j(v))."""

    lower: float
    upper: float
    frame: Frame
    coefficients: Floats
    means: Floats
    """The integral of each T_j(v) against the density. The first is the piece's mass."""

    def logpdf(self, x: Floats, low: Floats | float) -> Floats:
        logs = -chebyshev_sum(self.coefficients, self.frame.variable(x, low))
        return logs - np.log(abs(x)) if self.frame.logarithmic else logs

    def edges(self) -> Floats:
        """Ends of panels that resolve the density: of equal angle acos(v), and more in a tail."""
        curvature = abs(self.coefficients) @ np.arange(len(self.coefficients)) ** 2
        v = _equal_angles(_LEAST_PANELS + int(math.sqrt(curvature) / 2))
        if self.frame.logarithmic:
            x = math.copysign(1, self.lower) * self.frame.position(v)
        else:
            x = self.frame.position(np.concatenate([v, -1 - 2 * _TAIL_EDGES, 1 + 2 * _TAIL_EDGES]))
        inner = x[(self.lower < x) & (x < self.upper)]
        return np.append(inner, [end for end in (self.lower, self.upper) if math.isfinite(end)])


@functools.lru_cache(maxsize=256)
def _equal_angles(panels: int) -> Floats:
    return np.cos(np.linspace(0, math.pi, panels + 1)[1:-1])


@dataclass(frozen=True, eq=False)
class PieceBasis:
    """The `Basis` of 1 and each piece's T_j(v), which are 0 elsewhere, less the first's T_0."""

    pieces: tuple[Piece, ...]
    noise = 32 * EPSILON

    @property
    def matrix(self) -> Objects:
        return identity(sum(len(piece.coefficients) for piece in self.pieces))

    def owners(self, x: Floats) -> Iterator[tuple[Piece, Integers]]:
        """Each piece, with the indices of the points that lie on it."""
        owner = np.searchsorted([piece.lower for piece in self.pieces[1:]], x, side="right")
        return ((piece, np.flatnonzero(owner == p)) for p, piece in enumerate(self.pieces))

    def table(self, nodes: Nodes) -> Floats:
        blocks = []
        for piece, own in self.owners(nodes.high):
            v = piece.frame.variable(nodes.high[own], nodes.low[own])
            blocks.append(np.zeros((len(piece.coefficients), len(nodes.high))))
            blocks[-1][:, own] = chebyshev_rows(v, len(piece.coefficients) - 1)
        blocks[0][0] = 1
        return np.vstack(blocks)

    def exponent(self, coefficients: Floats, anchors: Anchors, x: Floats) -> Floats:
        return coefficients @ self.table(anchors.locate(x))


@dataclass(frozen=True, eq=False)
class PiecewiseSolution(IntervalSolution, kind="pieces"):
    """Pieces that follow each other without gaps."""

    route = "Chebyshev series in pieces"
    implies_problem = True

    pieces: tuple[Piece, ...]
    mass: float
    diagnostics: Diagnostics

    def ends(self) -> tuple[float, float]:
        return self.pieces[0].lower, self.pieces[-1].upper

    @property
    def matched(self) -> Floats:
        """1, and the mean of each constraint."""
        return np.append(1, np.concatenate([piece.means for piece in self.pieces])[1:])

    @functools.cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        names, given, log_prior = _formulas(self.pieces)
        functions = Formulas(given) if given else Powers(0)
        unit = identity(len(given) + 1)
        table = np.column_stack([exact_array(self.matched), unit[:, 1:] * mpq(EPSILON)])
        return Problem(
            Constraints(names, functions, Span(functions, unit, is_identity=True)),
            read_interval(self.ends()),
            FormulaPrior(log_prior, text="1/|x|") if log_prior != 0 else None,
            Targets(table, mpq(self.mass), sampled=True),
        )

    @functools.cached_property
    def exponent(self) -> Exponent:  # type: ignore[override]
        parts = [piece.coefficients.copy() for piece in self.pieces]
        for part in parts[1:]:
            part[0] -= parts[0][0]
        return Exponent(PieceBasis(self.pieces), np.concatenate(parts))

    @functools.cached_property
    def mesh(self) -> Mesh:  # type: ignore[override]
        lower, upper = self.ends()
        logarithmic = any(piece.frame.logarithmic for piece in self.pieces)
        anchor = 0.0 if logarithmic else self.pieces[-1].lower
        edges = [piece.edges() for piece in self.pieces]
        offsets = np.unique(np.concatenate([*edges, [min(max(anchor, lower), upper)]]) - anchor)
        anchors = Anchors((mpq(anchor),), (None,))
        return Mesh.from_edges(
            anchors, [offsets], cut_below=math.isinf(lower), cut_above=math.isinf(upper)
        )

    def means(self) -> Floats:
        nodes = self.bulk.mesh(self.anchors).nodes()
        return self.exponent.basis.table(nodes)[1:] @ np.exp(self.log_at(nodes) + nodes.log_weight)

    def logpdf(self, x: Floats) -> Floats:
        return self._log(x, np.zeros(len(x)))

    def log_at(self, nodes: Nodes) -> Floats:
        return self._log(nodes.high, nodes.low)

    def _log(self, x: Floats, low: Floats) -> Floats:
        if len(self.pieces) == 1:
            return self.pieces[0].logpdf(x, low)
        logs = np.empty(len(x))
        for piece, own in PieceBasis(self.pieces).owners(x):
            logs[own] = piece.logpdf(x[own], low[own])
        return logs

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.pieces, self.mass, self.diagnostics)

    @classmethod
    def _record(cls) -> Field:
        def read(pieces: tuple[Piece, ...], mass: float, **figures: Any) -> PiecewiseSolution:
            joined = all(a.upper == b.lower for a, b in itertools.pairwise(pieces))
            need(joined, "each piece must start where the last one ends")
            return PiecewiseSolution(tuple(pieces), mass, Diagnostics(**figures))

        piece = record(
            _read_piece,
            lower=FLOAT,
            upper=FLOAT,
            first=(FINITE, "frame.first"),
            last=(FINITE, "frame.last"),
            logarithmic=(FLAG, "frame.logarithmic"),
            coefficients=floats(1),
            means=floats(1),
        )
        return record(read, pieces=listed(piece, 1), mass=POSITIVE, **DIAGNOSTICS)


def _read_piece(
    lower: float, upper: float, coefficients: Floats, means: Floats, **mapped: Any
) -> Piece:
    frame = Frame(**mapped)
    need(lower < upper and frame.first < frame.last, "a piece's ends are out of order")
    need(lower > 0 or upper < 0 or not frame.logarithmic, "a logarithmic piece reaches zero")
    need_series(coefficients)
    need_shape("means", means, len(coefficients))
    return Piece(lower, upper, frame, coefficients, means)


def _formulas(
    pieces: tuple[Piece, ...],
) -> "tuple[tuple[str, ...], tuple[sympy.Expr, ...], sympy.Expr]":
    """The constraints' names and formulas, and the log of the prior."""
    import sympy

    from symme.problem.formulas import X

    names, formulas, priors = [], [], []
    for piece in pieces:
        frame, tests = piece.frame, []
        if piece is not pieces[0]:
            tests.append(sympy.Ge(X, rational(mpq(piece.lower))))
        if piece is not pieces[-1]:
            tests.append(sympy.Lt(X, rational(mpq(piece.upper))))
        scaled = sympy.log(X if piece.lower > 0 else -X) if frame.logarithmic else X
        first, last = rational(mpq(frame.first)), rational(mpq(frame.last))
        v = 2 * (scaled - first) / (last - first) - 1
        # T_j(v) in powers of v would cancel to nothing at high orders, and v may round past ±1.
        angle = sympy.acos(sympy.Max(-1, sympy.Min(1, v)))
        inside, where = sympy.And(*tests), f" on [{piece.lower:.6g}, {piece.upper:.6g}]"
        for j in range(len(piece.coefficients)):
            term = v**j if j < 2 else sympy.cos(j * angle)
            names.append(f"T{j}({'log|x|' if frame.logarithmic else 'x'}){where}")
            formulas.append(
                sympy.Piecewise((term, inside), (0, True), evaluate=False) if tests else term
            )
        if frame.logarithmic:
            priors.append((-scaled, inside))
    return tuple(names[1:]), tuple(formulas[1:]), sympy.Piecewise(*priors, (0, True))
