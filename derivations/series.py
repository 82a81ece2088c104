"""Two classical approximations as the first terms of the maximum-entropy series."""

import sympy

import symme
from symme.deriving.document import Document
from symme.symbolic.notation import InOrder, Label, X

F = Label("f(x)")


def build():
    document = Document("Series about a solved case").text(
        "Let {} be a solved density, and {} the cumulant generating function of the constrained"
        " functions {} under it. Every other solution is {}, and its values are the gradient of"
        " {}. The Hessian at zero is a covariance matrix, so that series can be reverted to give"
        " {}, the fall in the multipliers, in powers of the change in the values.",
        *map(Label, (r"f_{*}", "K(t)", "g", r"f_{*} \exp(t \cdot g - K(t))", "K", "t")),
    )
    for section in (_langevin, _uniform, _normal):
        section(document)
    return document


def _written(document, heading, series):
    document.heading(heading)
    for step in series.steps:
        step.write(document)
    return series


def _langevin(document):
    series = symme.derive({"x": "m"}, (-1, 1)).series({"m": 0}, order=5)
    _written(document, "The inverse of Langevin's function", series)


def _uniform(document):
    derivation = symme.derive([1, "m_1", "m_2"], (0, 1))
    series = derivation.series({"m_1": "1/2", "m_2": "1/3"}, order=1)
    _written(document, "About the uniform: Algorithm 1", series)
    moments = (1, *derivation.values)
    terms = []
    for n in range(1, len(moments)):
        legendre = sympy.Poly(sympy.legendre(n, 2 * X - 1), X)
        mean = sum(coefficient * moments[r] for (r,), coefficient in legendre.terms())
        terms.append(sympy.Mul(2 * n + 1, mean, legendre.as_expr(), evaluate=False))
    document.text(
        "This is a polynomial with the stated moments. So it is the projection on the shifted"
        " Legendre polynomials, which is Algorithm 1 of Balestrino and others:"
    )
    document.computed(F, InOrder(1, *terms))
    _require_equal(series.density, sympy.Add(1, *terms))


def _normal(document):
    derivation = symme.derive([1, 0, 1, "m_3", "m_4"])
    series = derivation.series({"m_3": 0, "m_4": 3}, order=1)
    _written(document, "About the normal: Grad's expansion", series)
    third, fourth = derivation.values[2:]
    labels = {n: Label(rf"\mathrm{{He}}_{{{n}}}(x)") for n in (3, 4)}
    normal = sympy.exp(-(X**2) / 2) / sympy.sqrt(2 * sympy.pi)
    grad = InOrder(1, third * labels[3] / 6, (fourth - 3) * labels[4] / 24)
    document.text("In Hermite polynomials, this is Grad's expansion:")
    document.computed(Label(r"\frac{f(x)}{f_{*}}"), grad)
    hermite = {label: sympy.hermite_prob(n, X) for n, label in labels.items()}
    _require_equal(series.density, normal * grad.doit().subs(hermite))
    document.text(
        "Here the series is indeed only formal. The normal has {}, and {} diverges wherever {}."
        " For {} and {}, that is the sign which the series gives, and the entropy has no maximum.",
        *map(Label, (r"\lambda_{4} = 0", "Z", r"\lambda_{4} < 0", "m_{3} = 0", "m_{4} > 3")),
    )


def _require_equal(left, right):
    """The series is already on the page, so the check is made in a document that is dropped."""
    Document("").checked(left, right, by=sympy.expand)
