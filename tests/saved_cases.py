"""A result of every kind that can be saved, and what a user can see of each.

Run as a script, this adds to tests/saved a file for each case that has none in the present
version. Files that exist are never written again.
"""

import dataclasses
import json
from fractions import Fraction
from math import inf, nan
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy
from scipy import stats

import symme
from symme import approximate, derive, fit, reference, solve, solve_many
from symme.storage.document import VERSION

SAVED = Path(__file__).parent / "saved"
x = sympy.Symbol("x")
MOMENTS, EXACT = [1, 0.4, 0.2, 0.12], [1, "2/5", "1/5"]
ROWS = [[1, 0.4, 0.2], [1, 0.5, 0.1], [1, nan, 0.2], *[[1, 0.5, 0.250001]] * 2, [1, 0.6, 0.4]]
SQUARE = {"x": (0, 1), "y": (0, 1)}
NORMAL = {"a": 0, "b": 0, "a**2": 1, "b**2": 1, "a*b": "0.95"}
STATES = {"s": [1, -1], "t": [1, 0, 2]}
UNIT = stats.beta(2, 3).ppf((np.arange(200) * 0.6180339887 + 0.3) % 1)
CLOUD = np.column_stack([UNIT + (np.arange(200) % 2), UNIT[::-1] ** 2 + UNIT / 3])
BLOB = np.random.RandomState(0).normal(size=(100, 2))


def tracker(solved, **options):
    made = symme.Tracker(3, (0.0, 1.0), **options)
    for step, sample in enumerate(UNIT[:60]):
        made.update(sample, (-step / 100, 1.0))
        if step == solved:
            made.density.mean()
    return made


def certificate():
    pytest.importorskip("flint")
    return symme.certify(reference([1, "2/5"], (0, 1), digits=20))


def mixture(samples, covariance):
    return symme.fit_mixture(samples, 2, search="em", covariance=covariance, random_state=0)


CASES = {
    "density-series": lambda: solve(MOMENTS, (0, 1)),
    "density-mass": lambda: solve({"1": 101, "x": "19.4", "x**2": "4.2"}, (0, "2/3")),
    "density-window": lambda: solve([1, 0, 1, 0.1, 2.8]),
    "density-orthogonal": lambda: solve({"x": 0.4, "legendre(44, 2*x - 1)": 0.01}, (0, 1)),
    "density-uniform": lambda: solve({}, (0, 1)),
    "density-faint-peak": lambda: solve([1, 0, 1, "0.03", 5]),
    "density-singular": lambda: solve({"x": 2, "log(x)": "0.4228"}, (0, inf)),
    "density-algebraic-break": lambda: solve({"sqrt(abs(x**5 - x - 1))": 1}, (0, 2)),
    "density-conditions": lambda: solve(
        {"max(x, 1)": 1.3, "0.2 < x < 0.7 or x > 1.9": 0.3}, (0, 2)
    ),
    "density-special": lambda: solve({sympy.besselj(0, x): 0.3}, (0, 3), prior="x**2"),
    "density-redundant": lambda: solve({"x": 0.3, "2*x": 0.61}, (0, 1), errors=[0.01, 0.02]),
    "density-intervals": lambda: solve({"x": (0.2, 0.3), "x**2": (0.01, inf)}, (0, 1)),
    "density-scipy": lambda: solve({"x": 3}, (0, inf), prior=stats.gamma(2, scale=0.7)),
    "density-scipy-class": lambda: solve({"x": 3}, prior=stats.Normal(mu=1, sigma=2)),
    "density-own-prior": lambda: solve({"x**2": 0.2}, (0, 1), prior=solve([1, 0.4], (0, 1))),
    "density-points": lambda: solve({"x": 4}, points=[3, 1, 0.1, "13/3", 6], prior=[1, 2, 3, 4, 5]),
    "density-many-points": lambda: solve({"x": 3}, points=range(260), prior=stats.poisson(2)),
    "density-fit": lambda: fit(UNIT, 3, ("-0.1", "1.1"), weights=1 + UNIT),
    "density-fit-formulas": lambda: fit(UNIT, support=(0, 1), constraints=["x", "log(x)"]),
    "density-fit-automatic": lambda: fit(CLOUD[:, 0]),
    "density-fit-flat": lambda: fit(stats.beta(2, 3).cdf(UNIT), support=(0, 1)),
    "density-fit-gamma": lambda: fit(stats.gamma(0.5).ppf(stats.beta(2, 3).cdf(UNIT))),
    "density-fit-beta": lambda: fit(UNIT, support=(0, 1)),
    "atoms": lambda: fit(UNIT.clip(0.2)),
    "density-of-sketch": lambda: symme.MomentSketch(2).update(UNIT, 1 + UNIT).solve(),
    "density-pieces": lambda: (
        symme.MomentSketch(None, (-inf, inf)).update(CLOUD[:, 0] ** 3).solve()
    ),
    "joint": lambda: solve({"x*y": 0.3}, SQUARE),
    "joint-formulas": lambda: solve({"log(x)*y": -0.4, "x < y": 0.6, "x": (0.1, 0.45)}, SQUARE),
    "joint-sheared": lambda: solve(NORMAL, {"a": (-inf, inf), "b": (-inf, inf)}),
    "joint-prior": lambda: solve({"x*y": 0.3}, SQUARE, prior="exp(x*y - y**2)*sqrt(x)"),
    "joint-points": lambda: solve({"n*u": 0.8}, {"u": (0, 1)}, points={"n": [2, 0, 1]}),
    "joint-warped": lambda: fit(CLOUD[:40]),
    "joint_blend": lambda: fit(np.r_[BLOB, BLOB + 50]),
    "blend_marginal": lambda: fit(np.r_[BLOB, BLOB + 50]).marginal(1),
    "marginal": lambda: solve({"x*y": 0.3}, SQUARE).marginal("y"),
    "marginal-warped": lambda: fit(CLOUD[:40]).marginal(1),
    "endless": lambda: solve({"x": 3}, points=[0, 1, ...], prior="1/factorial(x)"),
    "joint_discrete": lambda: solve({"s*t": 0.3, "t == 2": 0}, points=STATES),
    "discrete_marginal": lambda: solve({"s*t": 0.3}, points=STATES).marginal("t"),
    "rows_reference": lambda: reference({"s*t": "0.3"}, points=STATES, digits=20),
    "reweighting": lambda: symme.reweight(CLOUD, {"x0": (1, 2), "x1 > 0.5": 0}, prior="x0"),
    "reference": lambda: reference(EXACT, (0, 1), digits=30),
    "reference-prior": lambda: reference({"x": 3}, (0, inf), prior=stats.gamma(2.3), digits=18),
    "reference-points": lambda: reference({"x": "9/2"}, points=range(1, 7), digits=60),
    "joint_reference": lambda: reference({"x*y": "0.3"}, SQUARE, digits=20),
    "verification": lambda: symme.verify(solve([1, 0.4], (0, 1))),
    "certificate": certificate,
    "approximation-1": lambda: approximate(MOMENTS, (0, 1), 1),
    "approximation-2": lambda: approximate(EXACT, (0, 1), 2, mass_row=False),
    "approximation-3": lambda: approximate([1, 0.5, 0.3, 0.2, 1 / 7], (0, 1), 3),
    "exact_approximation": lambda: approximate(EXACT, (0, 1), 3),
    "projection": lambda: approximate(MOMENTS, (0, 1), 1).project(),
    "derivation": lambda: derive({"x": sympy.Symbol("mu", positive=True)}, (0, "inf")),
    "derivation-points": lambda: derive(["x > 1"], points=[1, 2, 5], prior=[1, 2, 3]),
    "mixture-line": lambda: mixture(CLOUD[:, 0], "spherical"),
    "mixture-diagonal": lambda: mixture(CLOUD, "diagonal"),
    "mixture-tied": lambda: mixture(CLOUD, "tied"),
    "mixture-chosen": lambda: mixture(CLOUD, None),
    "mixture-full": lambda: mixture(CLOUD, "full"),
    "batch-windows": lambda: symme.solve_many(
        [[1, 0, 1, 0.5, 2.5], [1, 1, 2, 4, 9.5]], (-inf, inf)
    ),
    "batch": lambda: solve_many(ROWS, (0, 1)),
    "batch-mass": lambda: solve_many([[2, 1, 3], [0, 1, 2]], constraints=["1", "x", "x**2"]),
    "general_batch": lambda: solve_many([[0.1], [2]], (0, 3), constraints=["log(x)"]),
    "joint_batch": lambda: solve_many([[0.3], [2]], {"x": (0, 1), "y": (0, 1)}, constraints=["x"]),
    "approximate_batch": lambda: solve_many(ROWS, [(0, 1)] * 5 + [(0, 1.1)], algorithm=2),
    "sketch": lambda: symme.MomentSketch(4, (0, "4/3")).update(UNIT),
    "sketch-scales": lambda: symme.MomentSketch().update(CLOUD[:, 0] ** 3),
    "sketch-empty": lambda: symme.MomentSketch(2, (0, inf)),
    "sketch-imported": lambda: symme.MomentSketch.from_power_sums(10, 0.0, 1.0, [4.1, 2.1]),
    "tracker-window": lambda: tracker(59, window=40),
    "tracker-forgetting": lambda: tracker(50, forgetting=0.98),
}

LEVELS = np.array([0, 1e-12, 0.01, 0.3, 0.5, 0.9, 1])
PLACES = np.array([-1, 0, 0.1, 0.4, 0.75, 1, 3])
_ATTRIBUTES = """multipliers report mass choice standard_errors points digits residual algorithm
    atoms coefficients negative_mass status reasons negative order range count weight bounds aic"""


def observe(result):
    """All that the result shows, as plain data. A refusal counts as its class and message."""
    kind = type(result).__name__
    asked = {name: lambda name=name: getattr(result, name) for name in _ATTRIBUTES.split()}
    if kind == "Derivation":
        asked = {"text": result.to_markdown, "density": lambda: str(result.density)}
    elif kind == "Reference":
        asked["pdf"] = lambda: result.pdf([1, "1/3"])
        asked["cdf"] = lambda: result.cdf(1 if result.problem.prior else "1/3")
        asked["density"] = lambda: result.density.pdf(PLACES)
    elif kind == "JointReference":
        asked |= {"pdf": lambda: result.pdf([1, "1/3"]), "cov": result.cov}
    elif kind == "MomentSketch":
        asked["next"] = lambda: result.copy().update([0.5, 0.6]).solve().multipliers
        asked["state"] = result.to_dict
    elif kind == "Tracker":
        asked["now"] = lambda: result.density.multipliers
        asked["next"] = lambda: [result.update(s).density.ppf(0.3) for s in UNIT[:45]]
    elif kind == "JointDiscreteDensity":
        asked = {"pmf": lambda: result.probabilities, "report": lambda: result.report}
    elif kind == "Reweighting":
        asked = {"table": result.table, "new": lambda: result.weights_for(CLOUD[:9])}
        asked |= {"report": lambda: result.report, "entropy": result.relative_entropy}
    elif kind == "Mixture":
        asked["pdf"] = lambda: result.pdf(CLOUD[:5])
    elif hasattr(result, "marginal"):
        asked["pdf"] = lambda: result.pdf(CLOUD[:5])
        asked |= {"mean": result.mean, "cov": result.cov, "entropy": lambda: result.entropy()}
        asked["marginal"] = lambda: result.marginal(0).cdf(PLACES)
    elif hasattr(result, "cdf"):
        shape = (-1, 1) if kind.endswith("Batch") else -1
        for name, at in {"pdf": PLACES, "cdf": PLACES, "ppf": LEVELS}.items():
            asked[name] = lambda name=name, at=at: getattr(result, name)(at.reshape(shape))
        asked["band"] = lambda: result.band("cdf", PLACES)
        asked["mean"] = result.mean
    if kind.endswith("Mixture") or kind in ("Verification", "Certificate"):
        asked["fields"] = lambda: result
    seen = {}
    for name, ask in asked.items():
        try:
            seen[name] = plain(ask())
        except AttributeError:
            pass
        except symme.SymmeError as error:
            seen[name] = {"refused": type(error).__name__, "message": str(error)}
    return seen


def plain(value):
    if dataclasses.is_dataclass(value) and not hasattr(value, "items"):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "items"):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, mpmath.mpf):
        return mpmath.nstr(value, 150)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return str(value) if isinstance(value, Fraction) else value


if __name__ == "__main__":
    folder = SAVED / str(VERSION)
    folder.mkdir(parents=True, exist_ok=True)
    for case, make in CASES.items():
        if not any(SAVED.glob(f"*/{case}.json")):
            original, path = make(), folder / f"{case}.json"
            original.save(path)
            path.with_suffix(".seen").write_text(json.dumps(observe(original)) + "\n")
