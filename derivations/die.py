"""Jaynes' die, whose mean is 4.5 rather than 3.5."""

import sympy

import symme
from symme.symbolic.notation import Label

DIGITS = 12


def build():
    derivation = symme.derive({"x": "9/2"}, points=range(1, 7))
    closed, (x,), (_, multiplier) = (
        derivation.closed_form,
        derivation.variables,
        derivation.multipliers,
    )
    (t,), (equation,) = closed.reduced.unknowns, closed.reduced.equations
    in_t = {multiplier: -sympy.log(t)}
    polynomial = sympy.Poly(sympy.numer(sympy.together(equation.lhs - equation.rhs)), t)
    (root,) = [root for root in polynomial.real_roots() if root > 0]
    masses = [closed.reduced.density.subs(x, face) for face in range(1, 7)]

    def rounded(value):
        return value.subs(t, root.evalf(2 * DIGITS)).evalf(DIGITS)

    document = derivation.document("Jaynes' die").heading("The numbers")
    document.text("Cleared of fractions, the equation for {} is", t)
    document.computed(polynomial.as_expr(), 0)
    document.text(f"This quintic has one positive root. To {DIGITS} digits,")
    document.computed(t, rounded(t)).computed(multiplier, rounded(-sympy.log(t)))
    for face, mass in enumerate(masses, 1):
        document.computed(Label(f"f({face})"), rounded(mass))
    document.text("The entropy, in nats, is below the fair die's {}.", sympy.log(6))
    return document.computed(Label(r"S_{\max}"), rounded(closed.entropy.subs(in_t)))
