"""The usual names of families. No formula depends on them."""

from collections.abc import Sequence

import sympy

Renaming = dict[str | None, str]

# What a family is called once the substitution that led to it is undone.
FOLDED: Renaming = {
    "exponential": "Laplace",
    "truncated exponential": "truncated Laplace",
    "generalised half-normal": "generalised normal",
    "half-t": "Student's t",
    "half-quartic": "quartic exponential",
}
LOGARITHMIC: Renaming = {
    "normal": "lognormal",
    "truncated normal": "truncated lognormal",
    "Laplace": "log-Laplace",
    "asymmetric Laplace": "log-Laplace",
}
_LOGISTIC: Renaming = {
    "beta prime": "generalised logistic",
    "generalised beta prime": "generalised logistic",
}
EXPONENTIAL: Renaming = {"gamma": "log-gamma", **_LOGISTIC}
DECAYING: Renaming = {"gamma": "generalised Gumbel", **_LOGISTIC}
ROOT: Renaming = {"beta prime": "generalised beta prime"}

_HALF = sympy.S.Half
_MEMBERS = {
    ("gamma", 1): "exponential",
    ("inverse gamma", _HALF): "Levy",
    ("chi", _HALF): "half-normal",
    ("chi", 1): "Rayleigh",
    ("chi", 3 * _HALF): "Maxwell",
    ("generalised gamma", 1): "Weibull",
    ("generalised Gumbel", 1): "Gumbel",
    ("generalised inverse Gaussian", -_HALF): "inverse Gaussian",
    ("beta", _HALF, _HALF): "arcsine",
    ("beta", 1, 1): "uniform",
    ("beta", 3 * _HALF, 3 * _HALF): "Wigner semicircle",
    ("generalised logistic", 1, 1): "logistic",
    ("Student's t", _HALF, _HALF): "Cauchy",
    ("half-t", _HALF, _HALF): "half-Cauchy",
}


def member(family: str | None, shapes: Sequence[sympy.Expr]) -> str | None:
    """The name that the family has at these shapes."""
    return _MEMBERS.get((family, *shapes), family)


def of_pieces(families: Sequence[str | None]) -> str | None:
    if list(families) == ["exponential"] * 2:
        return "asymmetric Laplace"
    if set(families) == {"uniform"}:
        return "piecewise uniform"
    if set(families) <= {"uniform", "exponential", "truncated exponential"}:
        return "piecewise exponential"
    return None
