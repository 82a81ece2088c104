"""The classical families, each from its constraints and support."""

from math import inf, pi

import symme
from symme.deriving.document import Document
from symme.deriving.steps import closed_steps
from symme.symbolic.notation import Label, Mean, equal

PROBLEMS = [
    ({}, {"support": ("a", "b")}),
    ({"x": "mu"}, {"support": (0, inf)}),
    ({"x": "mu"}, {"support": (0, "b")}),
    ({"x": "mu", "(x - mu)**2": "sigma**2"}, {}),
    ({"x**2": "sigma**2"}, {"support": (0, inf)}),
    ({"x": "m_1", "x**2": "m_2"}, {"support": (0, inf)}),
    ({"abs(x - mu)": "b"}, {}),
    ({"abs(x)**p": "m"}, {}),
    ({"x": "mu", "log(x)": "nu"}, {"support": (0, inf)}),
    ({"log(x)": "nu_1", "log(1 - x)": "nu_2"}, {"support": (0, 1)}),
    ({"log(x)": "mu", "(log(x) - mu)**2": "sigma**2"}, {"support": (0, inf)}),
    ({"log(x)": "nu"}, {"support": ("m", inf)}),
    ({"cos(x)": "c", "sin(x)": "s"}, {"support": (-pi, pi)}),
    ({"x": "mu"}, {"points": [0, 1, ...]}),
]


def build():
    document = Document("The classical families").text(
        "Each familiar distribution has the greatest entropy for some constraints on some support."
        " Jaynes' solution gives its form. What remains is to evaluate the partition function {},"
        " whose logarithm is {}, and to solve for the other multipliers. The greatest entropy is"
        " written {}.",
        *map(Label, ("Z", r"\lambda_{0}", r"S_{\max}")),
    )
    for constraints, domain in PROBLEMS:
        derivation = symme.derive(constraints, **domain)
        closed = derivation.closed_form
        pairs = zip(derivation.functions, derivation.values, strict=True)
        means = [equal(Mean(function), value) for function, value in pairs]
        document.heading(closed.family[0].upper() + closed.family[1:])
        document.text(f"Given {' and '.join(['{}'] * len(means)) or 'only the support'},", *means)
        document.computed(derivation.statement.jaynes.unknown, derivation.density)
        document.computed(Label("Z"), derivation.partition)
        for step in closed_steps(derivation.statement.jaynes, closed):
            step.write(document)
    return document
