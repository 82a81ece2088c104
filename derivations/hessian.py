"""Why the compiled kernel needs 2k + 1 sums, not k(k + 1)/2, for the Hessian."""

import sympy

from symme.deriving.document import Document
from symme.deriving.steps import G_R, G_S, covariance
from symme.symbolic.notation import Label, Mean

ORDER = 3


def build():
    r, s = sympy.symbols("r s", integer=True, positive=True)
    x, theta, T = sympy.Symbol("x"), sympy.Symbol("theta", real=True), sympy.chebyshevt
    c = sympy.IndexedBase("c")

    def on_circle(zero):
        """T_n(cos θ) = cos nθ, which is even in n."""
        cosines = zero.replace(T, lambda n, _: sympy.cos(n.replace(sympy.Abs, sympy.Id) * theta))
        return sympy.expand(sympy.expand_trig(sympy.expand(cosines)))

    def in_sums(entry):
        """Each mean of a combination of Chebyshev polynomials, in terms of their means."""
        return entry.replace(Mean, lambda g: g.replace(T, lambda n, _: c[n]))

    def in_powers(entry):
        """The same through power moments, with no use of the product rule."""

        def mean(g):
            return sum(a * Label(f"m_{n}") for (n,), a in sympy.Poly(g, x).terms())

        entry = entry.replace(sympy.Indexed, lambda _, n: Mean(T(n, x)))
        return sympy.expand(entry.replace(Mean, mean))

    product = (T(r + s, x) + T(abs(r - s), x)) / 2
    general = covariance().xreplace({G_R: T(r, x), G_S: T(s, x)})
    folded = in_sums(general.subs(T(r, x) * T(s, x), product))
    direct, kernel = (
        sympy.Matrix(ORDER, ORDER, lambda i, j, of=entry: of.subs({r: i + 1, s: j + 1}))
        for entry in (general, folded)
    )

    document = Document("The Hessian for power moments").text(
        "Map the support onto the interval from {} to {}. The first {} powers and 1"
        " span the same functions as the Chebyshev polynomials up to {}, which are far better"
        " conditioned, so the kernel constrains those. The Hessian is their covariance:",
        *(-1, 1, Label("k"), Label("T_{k}")),
    )
    document.computed(Label("H_{rs}"), general)
    document.text(
        "As it stands, each entry needs its own sum over the quadrature's nodes. But {} is {} at"
        " {}, and a product of cosines is a sum of two:",
        *(T(r, x), sympy.cos(r * theta), sympy.Eq(x, sympy.cos(theta))),
    )
    document.checked(T(r, x) * T(s, x), product, by=on_circle)
    document.text("Write {} for the mean of {}, so that {} is 1. Then", c[r], T(r, x), c[0])
    document.computed(Label("H_{rs}"), folded)
    document.text(
        "The mass and {} to {} give the whole Hessian, and the gradient too. On {} nodes that"
        " takes {} operations in place of {}. For {}, expanding both sides in power moments"
        " confirms that",
        *map(Label, ("c_{1}", "c_{2k}", "n", "O(nk)", "O(nk^{2})", f"k = {ORDER}")),
    )
    if not (direct - kernel).applyfunc(in_powers).is_zero_matrix:
        raise ArithmeticError("The folded Hessian is not the covariance.")
    return document.computed(Label("H"), kernel)
