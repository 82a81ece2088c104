"""Measuring an answer in two variables against its reference.

The reference meets the constraints, so each residual is the integral of g·(p - f). That difference
is small, and a rule in floats finds it to many more digits than it could find ∫ g·p.
"""

from dataclasses import replace

import gmpy2
import numpy as np

from symme._core.numbers import Floats, Objects, to_floats
from symme.errors import InputError
from symme.problem.terms import expand
from symme.quadrature.tensor import TensorGrid, as_table
from symme.references.arithmetic import exp, log, to_mpfrs
from symme.references.audit import LOG_UNDERFLOW, Findings
from symme.references.candidates import Candidate, Pdf, real_part
from symme.references.joint import JointReference
from symme.references.joint_rules import functions_at

_MIN_PANEL_NODES = 16
_AGREEMENT = 0.1
"""Two rules confirm a residual if they differ by less than this share of the distance found."""


def joint_audit(reference: JointReference, answer: Candidate) -> Findings:
    """Measure an answer on two grids that share no node, over the reference's window."""
    wide, solved = reference.rule.grid, reference.density.solution.grid
    axes = []
    for axis, own in zip(wide.axes, solved.axes, strict=True):
        # Half as many nodes again as the float solution needed, since the window is wider.
        count = 3 * own.size // (2 * len(axis.mesh) * axis.pieces)
        axes.append(replace(axis, count=max(_MIN_PANEL_NODES, count)))
    grid = TensorGrid(wide.frame, tuple(axes))
    with gmpy2.context(precision=reference.bits):
        rough, found = (_on_grid(reference, answer, each) for each in (grid, grid.checking()))
    gaps = abs(rough.residuals - found.residuals)
    settled = bool((gaps <= found.scales * (_AGREEMENT * found.distance)).all())
    return found._replace(distance=max(found.distance, rough.distance), settled=settled)


def _on_grid(reference: JointReference, answer: Candidate, grid: TensorGrid) -> Findings:
    box = reference.rule.box
    expansion = expand(reference.problem.stated_formulas, box)
    points, log_weights = grid.place(grid.lines, crossed=True)
    *rows, log_weights = as_table([*(at.x for at in points), log_weights])
    x, stated = np.array(rows), to_mpfrs(expansion.coefficients)
    lower, upper = np.array([side.floats() for side in box.sides]).T[..., None]
    # A node that rounds onto a wall may be a singular point.
    used = (log_weights > LOG_UNDERFLOW) & ((lower < x) & (x < upper)).all(axis=0)
    x, weights = x[:, used], np.exp(log_weights[used])
    table = functions_at(expansion, box, *to_mpfrs(x))
    log_f = -to_mpfrs(reference.exact_multipliers) @ stated @ table
    known = np.isfinite(to_floats(log_f))
    x, weights, table, log_f = x[:, known], weights[known], table[:, known], log_f[known]
    f = exp(log_f)
    if answer.precise is not None:
        p = real_part(answer.precise.at(*to_mpfrs(x)))
    elif answer.pdf is not None:
        p = _values(answer.pdf, x)
    else:
        p = exp(-to_mpfrs(answer.multipliers @ expansion.coefficients) @ table)

    positive, negative, mean_height = p > 0, p < 0, (f * f) @ weights
    entropy = -(p[positive] * log(p[positive])) @ weights[positive]
    distances = abs(p - f) / np.maximum(f, mean_height)
    return Findings(
        residuals=stated @ (table @ ((p - f) * weights)),
        scales=(abs(to_floats(stated) @ to_floats(table)) @ (to_floats(f) * weights)).astype(
            object
        ),
        negative_mass=(abs(p[negative] @ weights[negative])),
        entropy_gap=(-(f * log_f) @ weights - entropy),
        distance=(distances.max() if all(map(gmpy2.is_finite, p)) else gmpy2.inf()),
    )


def _values(pdf: Pdf, x: Floats) -> Objects:
    try:
        return to_mpfrs(np.broadcast_to(np.asarray(pdf(x.T), dtype=np.float64), x.shape[1:]))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The pdf must take points of shape (n, 2), and return n numbers: {error}"
        ) from error
