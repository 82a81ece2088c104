"""Refine a mesh until a density is a polynomial on each panel, to relative accuracy."""

import math
from dataclasses import replace

import numpy as np

from symme._core.jit import compiled, exp, vectorised
from symme._core.numbers import Floats, Integers, long_floats
from symme.errors import ConvergenceError
from symme.quadrature.mesh import MAIN, MIN_RELATIVE_WIDTH, Anchors, LogDensity, Mesh
from symme.quadrature.rules import Rule

SHARES, WEIGHTS = MAIN
COUNT = len(SHARES)
SAMPLES = Rule(SHARES, np.ones(COUNT))
"""With unit weights, a node's log weight is log dx/ds, where s runs from 0 to 1 on its panel."""


def _to_legendre() -> Floats:
    """From values at the nodes to a Legendre series, corrected for the rounding of the nodes."""
    with long_floats() as widen:
        table = np.polynomial.legendre.legvander(2 * widen(SHARES) - 1, COUNT - 1)
        rough = table.T * WEIGHTS * (2 * np.arange(COUNT)[:, None] + 1)
        return np.ascontiguousarray(2 * rough - rough @ table @ rough, dtype=np.float64)


TO_LEGENDRE = _to_legendre()
_GAPS = np.diff(SHARES)

_MAX_VARIATION = 1.5
"""How far log f may vary on a panel, so that its lightest part keeps its relative accuracy."""
_VARIATION_ROUNDING = 1e-14
"""The variation that rounding alone can cause, relative to |log f|."""
_TOLERANCE = 2e-13
"""The size, relative to a panel's peak, under which its last Legendre terms must fall."""
_TERM_ROUNDING = 4e-15
"""What rounding adds to those terms, relative to |log f|."""
_SAFETY = 1.2
"""The margin on the predicted number of pieces, which usually saves a round."""
_MAX_PIECES = 32.0
"""The limit on the pieces for one steep panel in a round. Most will prove too light to matter."""
_MIN_WIDTH = 1e-305
"""The pieces of a narrower panel would be subnormal."""
_MAX_PANELS = 300_000
"""The limit that keeps a table under about 300 MB."""
_MAX_NOISE = 1e-5
"""Legendre terms over this size are never put down to rounding."""
_MIN_GAIN = 30
"""Splitting shrinks the last terms of a smooth function by more than this factor."""
_FEW_PANELS, _FEW_PIECES = 8, 256
"""Under both counts, it is faster to sample every panel again than to pick out the new ones."""
_MAX_DECADES, _LAST_DECADE = 250, 307
"""An unbounded end moves out by at most this many powers of ten, and stays finite."""
_MAX_LOG = 2000
"""An end is not moved to where |log f| passes this, since no float can show the mass there."""


def refine(
    mesh: Mesh, log_at: LogDensity, depth: float, allow_for_peaks: bool
) -> tuple[Mesh, Floats, bool]:
    """Split the panels whose mass is at least exp(-depth) times that of the heaviest.

    With `allow_for_peaks`, a panel is also split if a peak between its nodes could make it that
    heavy. Returns the mesh, log(f·dx/ds) at its nodes with a row for each panel, and whether no
    panel was passed over as too light.
    """
    logs = _sample(mesh, log_at)
    noisy = np.zeros(len(mesh), dtype=bool)
    pieces, roughness, complete = assess(logs, mesh.start, mesh.stop, depth, allow_for_peaks)
    while (total := pieces.sum()) > len(mesh):
        if total > _MAX_PANELS:
            raise ConvergenceError(
                f"The density varies too much to tabulate on {_MAX_PANELS:,} panels."
                " Narrow the support."
            )
        parts, before = pieces, roughness
        mesh, fresh = mesh.split(parts), (parts > 1).repeat(parts)
        if total < _FEW_PIECES and len(parts) < _FEW_PANELS:
            logs = _sample(mesh, log_at)
        else:
            logs = logs.repeat(parts, axis=0)
            logs[fresh] = _sample(mesh.take(fresh), log_at)
        pieces, roughness, complete = assess(logs, mesh.start, mesh.stop, depth, allow_for_peaks)
        if pieces.sum() == total:
            break
        # Splitting smooths every piece but the one with a kink. Rounding noise stays in all.
        smoothest = np.minimum.reduceat(roughness, parts.cumsum() - parts)
        stalled = (parts > 1) & (smoothest > before / _MIN_GAIN) & (before < _MAX_NOISE)
        noisy = (noisy | stalled).repeat(parts)
        pieces[noisy] = 1
    return mesh, logs, complete


def extended(mesh: Mesh, log_at: LogDensity) -> Mesh:
    """The mesh with its unbounded ends moved out as far as log f can be evaluated."""
    start, stop = mesh.start.copy(), mesh.stop.copy()
    if mesh.cut[0] < 0 and stop[0] < 0:
        start[0] = _farthest_offset(mesh.anchors, mesh.anchor[0], start[0], log_at)
    if mesh.cut[-1] > 0 and start[-1] > 0:
        stop[-1] = _farthest_offset(mesh.anchors, mesh.anchor[-1], stop[-1], log_at)
    return replace(mesh, start=start, stop=stop)


def _farthest_offset(anchors: Anchors, anchor: int, edge: float, log_at: LogDensity) -> float:
    """The last of edge, 10·edge, 100·edge, … up to which log f stays moderate."""
    decade = math.log10(abs(edge))
    decades = np.arange(decade + 1, min(decade + _MAX_DECADES, _LAST_DECADE))
    offsets = np.sign(edge) * 10**decades
    with np.errstate(all="ignore"):
        logs = log_at(anchors.beside(anchor, offsets))
    usable = np.logical_and.accumulate(abs(logs) < _MAX_LOG).sum()
    return offsets[usable - 1] if usable else edge


def _sample(mesh: Mesh, log_at: LogDensity) -> Floats:
    """log(f·dx/ds) at the nodes, with a row for each panel."""
    nodes = mesh.nodes(SAMPLES)
    with np.errstate(all="ignore"):
        logs = log_at(nodes) + nodes.log_weight
    # Formulas overflow to NaN or +inf only where the density has long since vanished.
    return np.where(logs < np.inf, logs, -np.inf).reshape(-1, COUNT)


@vectorised
def project(logs: Floats, top: float, weights: Floats) -> float:
    """Σ weights·exp(logs - top)"""
    total = 0.0
    for i in range(len(logs)):
        total += weights[i] * exp(logs[i] - top)
    return total


@compiled
def extremes(values: Floats) -> tuple[float, float]:
    """The least and the greatest value, ignoring NaN."""
    bottom, top = math.inf, -math.inf
    for value in values:
        bottom = value if value < bottom else bottom
        top = value if value > top else top
    return bottom, top


@compiled
def assess(
    logs: Floats, start: Floats, stop: Floats, depth: float, allow_for_peaks: bool
) -> tuple[Integers, Floats, bool]:
    """Decide how to split each panel, from its row of log(f·dx/ds).

    Returns the number of pieces for each, the size of its last two Legendre terms (1 if they were
    not what decided), and whether no panel was passed over as too light.
    """
    pieces, roughness = np.empty(len(logs), np.int64), np.empty(len(logs))
    floor = extremes(logs.reshape(logs.size))[1] - depth
    complete = True
    for p in range(len(logs)):
        row = logs[p]
        bottom, top = extremes(row)
        pieces[p], roughness[p] = 1, 1.0
        highest, slope = top, 0.0
        for i in range(COUNT - 1):
            step = abs(row[i + 1] - row[i])
            if step < math.inf:
                slope = max(slope, step / _GAPS[i])
                if allow_for_peaks:
                    # Between two nodes, log f may rise as much again as it does across them.
                    highest = max(highest, max(row[i], row[i + 1]) + step)
        if not highest >= floor or top == -math.inf:
            complete = False
            continue
        size = max(abs(start[p]), abs(stop[p]))
        if stop[p] - start[p] <= max(MIN_RELATIVE_WIDTH * size, _MIN_WIDTH):
            continue
        last = abs(project(row, top, TO_LEGENDRE[-1])) + abs(project(row, top, TO_LEGENDRE[-2]))
        excess = last / (_TOLERANCE + _TERM_ROUNDING * abs(top))
        # The term of degree n shrinks as the n-th power of the width.
        need = _SAFETY * excess ** (1 / (COUNT - 2)) if excess > 1 else 0.0
        if top - bottom > _MAX_VARIATION + _VARIATION_ROUNDING * abs(top):
            need = max(need, max(min(slope / _MAX_VARIATION, _MAX_PIECES), 1.0))
        else:
            roughness[p] = last
        pieces[p] = 1 + int(need)
    return pieces, roughness, complete
