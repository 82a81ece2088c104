"""Where to evaluate an answer, so that no fault that holds mass goes unseen."""

import math
from collections.abc import Callable

import numpy as np

from symme._core.numbers import Floats
from symme.errors import InputError
from symme.problem.domains import Support
from symme.quadrature.mesh import Mesh
from symme.references.candidates import Pdf
from symme.references.univariate import Reference

_FARTHEST = 1e150
_FIRST_RATIO, _MAX_RATIO = 4.0, 1e30
"""An open end is followed to `_FARTHEST`, on panels whose ends differ by ever greater factors."""

_QUANTILE_PANELS = 1024
"""Nodes on this many panels of equal mass leave no gap that holds 1e-4 of it."""
_ARRAY_PANELS, _SCALAR_PANELS = 4096, 512
"""Further panels, by length: fewer if a function must be called for one x at a time."""
_SCANNED_MASS = 1 - 1e-9
"""On an unbounded support, the mass of the interval that is scanned evenly."""
_TAIL_PROBES_PER_PANEL = 32
"""Each unbounded tail is probed at this many points for each of those further panels."""
_EMPTIED_PROBES = 2000
_MAX_STRAYS, _STRAY_PANELS = 32, 64
"""The highest bumps that the probes find are each given this many panels."""


def extended_mesh(reference: Reference) -> Mesh:
    """The reference's panels, carried far along any open end, where an answer may rise."""
    mesh, support = reference.polished.guide.mesh, reference.problem.support
    assert mesh is not None
    panels = list(zip(mesh.anchor, mesh.start, mesh.stop, mesh.cut, strict=True))
    for side, end, outermost in ((-1, support.lower, 0), (1, support.upper, -1)):
        ratio = _FIRST_RATIO
        while end == side * math.inf:
            anchor, start, stop, _ = panels[outermost]
            edge = stop if side > 0 else start
            if not 0 < side * edge < _FARTHEST:
                break
            panels[outermost] = anchor, start, stop, 0
            further = anchor, min(edge, edge * ratio), max(edge, edge * ratio), side
            panels.insert(len(panels) if side > 0 else 0, further)
            ratio = min(ratio**1.5, _MAX_RATIO)
    return Mesh.from_panels(mesh.anchors, panels)


def scanning_mesh(reference: Reference, log_p: Callable[[Floats], Floats], cheap: bool) -> Mesh:
    """Panels spread by length, by mass and over any stray bump of an answer with this log|p|."""
    mesh, count = extended_mesh(reference), _ARRAY_PANELS if cheap else _SCALAR_PANELS
    density = reference.density
    lower, upper = ends = reference.problem.support.floats()
    if not math.isfinite(upper - lower):
        lower, upper = density.interval(_SCANNED_MASS)
    origins = mesh.anchors.pairs[mesh.anchor, 0]
    start, stop = (np.clip(end + origins, lower, upper) for end in (mesh.start, mesh.stop))
    shares = (1 / len(mesh) + np.nan_to_num((stop - start) / (upper - lower))) / 2
    mesh = mesh.split(np.where(mesh.cut, 1, np.ceil(count * shares).astype(np.int64)))
    edges = [density.ppf(np.arange(1, _QUANTILE_PANELS) / _QUANTILE_PANELS)]
    centre, spread = density.median(), np.ptp(density.interval(0.5))
    for side in np.sign([end for end in ends if math.isinf(end)]):
        # The probes are nearly even in the logarithm of the distance, and closest at first.
        steps = np.linspace(0, 1, _TAIL_PROBES_PER_PANEL * count) ** 2
        x = centre + side * np.exp((1 - steps) * np.log(spread) + steps * np.log(_FARTHEST))
        edges += _about_bumps(x, np.fmax(log_p(x), -np.inf))
    return mesh.split_at(np.concatenate(edges))


def _about_bumps(x: Floats, logs: Floats) -> list[Floats]:
    """Edges that are close about each local maximum, and ever further apart away from it."""
    peaks = 1 + np.flatnonzero((logs[1:-1] > logs[:-2]) & (logs[1:-1] >= logs[2:]))
    peaks = peaks[np.argsort(logs[peaks] + np.log(abs(x[peaks])))[-_MAX_STRAYS:]]
    rungs = 2 ** np.arange(len(x).bit_length())
    graded = x[np.clip(peaks[:, None] + np.append(-rungs, rungs), 0, len(x) - 1)]
    return [graded.ravel(), *np.linspace(x[peaks - 1], x[peaks + 1], _STRAY_PANELS + 1)]


def emptied_points(stated: Support, solved: Support) -> Floats:
    """Points at every scale in the ends of the support that the values leave without mass."""
    parts = [np.empty(0)]
    for outer, inner in zip(stated.floats(), solved.floats(), strict=True):
        if outer != inner:
            width = np.clip(outer - inner, -_FARTHEST, _FARTHEST)
            x = inner + np.append(
                np.linspace(0, width, _EMPTIED_PROBES, endpoint=False),
                np.geomspace(math.copysign(1 / _FARTHEST, width), width, _EMPTIED_PROBES)[:-1],
            )
            parts.append(x[abs(x - inner) > 2 * np.spacing(abs(inner))])
    return np.concatenate(parts)


def vectorised(pdf: Pdf, trial: Floats) -> tuple[Callable[[Floats], Floats], bool]:
    """The function on arrays, and whether it takes them itself."""

    def whole(x: Floats) -> Floats:
        if np.iscomplexobj(values := pdf(x.copy())):
            raise InputError("The pdf gave complex numbers. Return their real part.")
        return np.array(values, dtype=np.float64).reshape(x.shape)

    def one(x: float) -> float:
        try:
            value = pdf(x)
        except ArithmeticError:
            return math.nan
        try:
            return float(value.item() if isinstance(value, np.generic) else value)
        except (TypeError, ValueError):
            raise InputError(f"The pdf gave {value!r:.60} at {x}, not a real number.") from None

    try:
        whole(trial)
    except (TypeError, ValueError, AttributeError, LookupError):
        return lambda x: np.array([one(each) for each in x.tolist()]), False
    return whole, True
