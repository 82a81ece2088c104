"""The textbook table of maximum-entropy families, each from its constraints and support."""

import functools
from math import inf

import sympy

import symme
from symme.deriving.document import Document
from symme.symbolic.notation import Label, X

HALF = {"support": (0, inf)}
COUNTS = {"points": [0, 1, ...]}
SIGMA, QUANTUM = sympy.symbols("sigma epsilon", positive=True)
PLANE = {"x": None, "y": None}
TABLE = {
    "Uniform": ({}, {"support": ("a", "b")}),
    "Exponential": ({"x": "mu"}, HALF),
    "Truncated exponential": ({"x": "mu"}, {"support": (0, "b")}),
    "Langevin": ({"x": "m"}, {"support": (-1, 1)}),
    "Laplace": ({"abs(x - mu)": "b"}, {}),
    "Asymmetric Laplace": ({"max(x, 0)": "a", "max(-x, 0)": "b"}, {}),
    "A probability and a mean": ({"x": "mu", "x < 1": "p"}, HALF),
    "Normal": ({"x": "mu", "(x - mu)**2": SIGMA**2}, {}),
    "Half-normal": ({"x**2": SIGMA**2}, HALF),
    "Truncated normal": ({"x": "m_1", "x**2": "m_2"}, HALF),
    "Generalised normal": ({"abs(x)**p": "m"}, {}),
    "Quartic": ({"x**2": "m_2", "x**4": "m_4"}, {}),
    "Lognormal": ({"log(x)": "mu", "(log(x) - mu)**2": SIGMA**2}, HALF),
    "Multivariate normal": (
        {"x": "m_1", "y": "m_2", "x**2": "s_11", "x*y": "s_12", "y**2": "s_22"},
        {"support": PLANE},
    ),
    "Gamma": ({"x": "mu", "log(x)": "nu"}, HALF),
    "Erlang": ({"x": "k/r", "log(x)": "digamma(k) - log(r)"}, HALF),
    "Chi-squared": ({"x": "k", "log(x)": "digamma(k/2) + log(2)"}, HALF),
    "Chi": ({"x**2": "k", "log(x)": "(digamma(k/2) + log(2))/2"}, HALF),
    "Rayleigh": (
        {"x**2": 2 * SIGMA**2, "log(x)": (sympy.log(2 * SIGMA**2) - sympy.EulerGamma) / 2},
        HALF,
    ),
    "Maxwell": ({"x**2": 3 * SIGMA**2}, {**HALF, "prior": "x**2"}),
    "Weibull": ({"x**k": "m", "log(x)": "(log(m) + digamma(1))/k"}, HALF),
    "Inverse gamma": ({"1/x": "rho", "log(x)": "nu"}, HALF),
    "Truncated gamma": ({"x": "mu", "log(x)": "nu"}, {"support": (0, "b")}),
    "Inverse Gaussian": ({"x": "mu", "1/x": "1/mu + 1/s"}, {**HALF, "prior": "x**(-3/2)"}),
    "Generalised inverse Gaussian": ({"x": "mu", "1/x": "rho", "log(x)": "nu"}, HALF),
    "Gumbel": ({"x": "-digamma(1)", "exp(-x)": 1}, {}),
    "Pareto": ({"log(x)": "log(m) + 1/a"}, {"support": ("m", inf)}),
    "Lomax": ({"log(1 + x/s)": "1/a"}, HALF),
    "Beta": ({"log(x)": "nu_1", "log(1 - x)": "nu_2"}, {"support": (0, 1)}),
    "Truncated beta": ({"log(x)": "nu_1", "log(1 - x)": "nu_2"}, {"support": (0, "1/2")}),
    "Wigner semicircle": ({"log(1 - x**2)": "1 - 2*log(2)"}, {"support": (-1, 1)}),
    "Dirichlet": (
        {"log(x)": "nu_1", "log(y)": "nu_2", "log(1 - x - y)": "nu_3"},
        {"support": {"x": (0, 1), "y": (0, "1 - x")}},
    ),
    "Cauchy": ({"log(1 + x**2/g**2)": "2*log(2)"}, {}),
    "Student's t": ({"log(1 + x**2/g**2)": "nu"}, {}),
    "Logistic": ({"x": 0, "log(1 + exp(-x))": 1}, {}),
    "Von Mises": ({"cos(x)": "c", "sin(x)": "s"}, {"support": ("-pi", "pi")}),
    "Discrete uniform": ({}, {"points": [1, 2, ..., "n"]}),
    "Bernoulli": ({"x": "p"}, {"points": [0, 1]}),
    "Geometric": ({"x": "mu"}, COUNTS),
    "Binomial": ({"x": "n*p"}, {"points": [0, 1, ..., "n"], "prior": "binomial(n, x)"}),
    "Poisson": ({"x": "mu"}, {**COUNTS, "prior": "1/factorial(x)"}),
    "Negative binomial": ({"x": "mu"}, {**COUNTS, "prior": "binomial(x + r - 1, x)"}),
    "Log-series": ({"x": "mu"}, {"points": [1, 2, ...], "prior": "1/x"}),
    "Zeta": ({"log(x)": "nu"}, {"points": [1, 2, ...]}),
    "Boltzmann": ({"x": "U"}, {"points": ["E_1", "E_2", "E_3"]}),
    "Planck": ({QUANTUM * X: "U"}, COUNTS),
    "Fermi": ({QUANTUM * X: "U"}, {"points": [0, 1]}),
    "A spin of one half": ({"x": "m"}, {"points": [-1, 1]}),
    "A spin of one": ({"x": "m"}, {"points": [-1, 0, 1]}),
}


@functools.cache
def derived(name):
    constraints, domain = TABLE[name]
    return symme.derive(constraints, **domain)


def build():
    reduced = [name for name in TABLE if derived(name).closed_form.multipliers is None]
    document = Document("The classical families").text(
        "Each familiar distribution has the greatest entropy for some constraints on some support."
        " Jaynes' solution gives its form. What remains is to evaluate the partition function {},"
        f" and to solve for the multipliers. Of these {len(TABLE)} problems,"
        f" {len(TABLE) - len(reduced)} are solved in full. The others end in equations to be"
        f" solved numerically: {'; '.join(reduced)}. Throughout, {{}} and {{}} are positive.",
        *(Label("Z"), SIGMA, QUANTUM),
    )
    for name in TABLE:
        document.heading(name)
        for step in derived(name).brief_steps:
            step.write(document)
    return document
