"""Refine a mesh until a density is a polynomial on each panel, to relative accuracy."""

import math
from dataclasses import replace

import numpy as np

from symme._core.jit import compiled, exp, vectorised
from symme._core.numbers import Floats, Integers, long_floats
from symme.errors import ConvergenceError
from symme.quadrature.mesh import MAIN, LogDensity, Mesh, Nodes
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
_MOST_VARIATION = 1.5
_MOST_PANELS = 300_000
_MOST_NOISE = 1e-5


def resolve(mesh: Mesh, log_at: LogDensity, depth: float, wary: bool) -> tuple[Mesh, Floats, bool]:
    """Split the panels whose mass is within exp(-depth) of the heaviest.

    Unless `wary`, the given nodes are trusted to show where that mass is. Returns the mesh,
    log(f·dx/ds) at its nodes with a row for each panel, and whether every panel was that heavy.
    """
    logs = _sample(mesh, log_at)
    noisy = np.zeros(len(mesh), dtype=bool)
    pieces, roughness, complete = assess(logs, mesh.start, mesh.stop, depth, wary)
    while (total := pieces.sum()) > len(mesh):
        if total > _MOST_PANELS:
            raise ConvergenceError(
                f"The density varies too much to tabulate on {_MOST_PANELS:,} panels."
                " Narrow the support."
            )
        parts, before = pieces, roughness
        mesh, fresh = mesh.split(parts), (parts > 1).repeat(parts)
        if total < 256 and len(parts) < 8:  # too few to be worth sorting out
            logs = _sample(mesh, log_at)
        else:
            logs = logs.repeat(parts, axis=0)
            logs[fresh] = _sample(mesh.take(fresh), log_at)
        pieces, roughness, complete = assess(logs, mesh.start, mesh.stop, depth, wary)
        if pieces.sum() == total:
            break
        # Splitting smooths every piece but the one with a kink. Rounding noise stays in all.
        least = np.minimum.reduceat(roughness, parts.cumsum() - parts)
        noisy = (noisy | (parts > 1) & (least > before / 30) & (before < _MOST_NOISE)).repeat(parts)
        pieces[noisy] = 1
    return mesh, logs, complete


def extended(mesh: Mesh, log_at: LogDensity) -> Mesh:
    """The mesh with its unbounded ends moved out as far as log f can be evaluated."""
    ends = {"start": mesh.start.copy(), "stop": mesh.stop.copy()}
    for index, side, name in ((0, -1, "start"), (-1, 1, "stop")):
        edge = ends[name][index]
        if mesh.cut[index] != side or min(mesh.start[index] * side, mesh.stop[index] * side) <= 0:
            continue
        size = math.log10(abs(edge))
        offsets = side * 10 ** np.arange(size + 1, min(size + 250, 307))
        with np.errstate(all="ignore"):
            logs = log_at(beside(mesh, mesh.anchor[index], offsets))
        if reach := np.logical_and.accumulate(abs(logs) < 2000).sum():
            ends[name][index] = offsets[reach - 1]
    return replace(mesh, start=ends["start"], stop=ends["stop"])


def beside(mesh: Mesh, anchor: int, offsets: Floats) -> Nodes:
    """Nodes at the given offsets from one anchor."""
    high, low = mesh.anchors.pairs[anchor]
    zeros = np.zeros(len(offsets))
    indices = np.full(len(offsets), anchor)
    return Nodes(mesh.anchors, indices, offsets, high + offsets, zeros + low, zeros)


def _sample(mesh: Mesh, log_at: LogDensity) -> Floats:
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
    bottom, top = math.inf, -math.inf
    for value in values:
        bottom = value if value < bottom else bottom
        top = value if value > top else top
    return bottom, top


@compiled
def assess(
    logs: Floats, start: Floats, stop: Floats, depth: float, wary: bool
) -> tuple[Integers, Floats, bool]:
    """The pieces that each panel needs, its last Legendre terms, and whether none is too light."""
    pieces, roughness = np.empty(len(logs), np.int64), np.empty(len(logs))
    floor = extremes(logs.reshape(logs.size))[1] - depth
    complete = True
    for p in range(len(logs)):
        row = logs[p]
        bottom, top = extremes(row)
        pieces[p], roughness[p] = 1, 1.0
        reach, slope = top, 0.0
        for i in range(COUNT - 1):
            step = abs(row[i + 1] - row[i])
            if step < math.inf:
                slope = max(slope, step / _GAPS[i])
                if wary:  # between nodes, log f may rise as much again as it does across them
                    reach = max(reach, max(row[i], row[i + 1]) + step)
        if not reach >= floor or top == -math.inf:
            complete = False
            continue
        if stop[p] - start[p] <= max(1e-13 * max(abs(start[p]), abs(stop[p])), 1e-305):
            continue
        last = abs(project(row, top, TO_LEGENDRE[-1])) + abs(project(row, top, TO_LEGENDRE[-2]))
        excess = last / (2e-13 + 4e-15 * abs(top))
        need = 1.2 * excess ** (1 / (COUNT - 2)) if excess > 1 else 0.0
        if top - bottom > _MOST_VARIATION + 1e-14 * abs(top):
            need = max(need, max(min(slope / _MOST_VARIATION, 32.0), 1.0))
        else:
            roughness[p] = last
        pieces[p] = 1 + int(need)
    return pieces, roughness, complete
