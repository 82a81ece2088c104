"""How the multipliers, and any mean, move with the stated values."""

import sympy

from symme.deriving.document import Document
from symme.symbolic.notation import Label


def build():
    document = Document("Derivatives with respect to the stated values")
    _plain_values(document)
    _values_with_errors(document)
    return _example(document)


def _plain_values(document):
    """On three states with arbitrary values, which is enough to test an identity between sums."""
    multiplier = sympy.Symbol("lambda", real=True)
    g, h, q = (sympy.symbols(f"{name}_1:4", real=True) for name in "ghq")
    masses = [prior * sympy.exp(-multiplier * value) for prior, value in zip(q, g, strict=True)]
    total = sum(masses)

    def mean(*functions):
        return sum(map(sympy.Mul, masses, *functions)) / total

    identities = (
        sympy.diff(mean(h), multiplier) + mean(h, g) - mean(h) * mean(g),
        sympy.diff(sympy.log(total), multiplier) + mean(g),
    )
    if any(sympy.cancel(each) != 0 for each in identities):
        raise ArithmeticError("The derivative of a mean is not minus a covariance.")
    document.text(
        "Raising a multiplier {} tilts the density by its constraint {}. SymPy confirms, for any"
        " prior and functions on three states, that the mean of {} then changes at the rate {}, and"
        " {} at the rate {}. Let {} be the covariance of the constraints, and {} their covariance"
        " with {}. The constraints' own means must follow the values {}, so for two of them",
        *map(Label, (r"\lambda_{r}", "g_{r}", "h", r"-\operatorname{Cov}(h, g_{r})")),
        *map(Label, (r"\lambda_{0}", "-a_{r}", "C", "c", "h", "a")),
    )
    first, shared, second = sympy.symbols("C_11 C_12 C_22", real=True)
    covariance = sympy.Matrix([[first, shared], [shared, second]])
    steps, changes, values, c = (
        sympy.Matrix(sympy.symbols(f"{name}_1:3", real=True)) for name in ("s", "d", "a", "c")
    )
    moved = steps.subs(sympy.solve(list(covariance * steps + changes), list(steps)))
    rates = moved.jacobian(changes).applyfunc(sympy.factor)
    document.computed(Label(r"\partial \lambda / \partial a = -C^{-1}"), rates)
    document.computed(
        Label(r"\partial \lambda_{0} / \partial a"), (-values.T * rates).applyfunc(sympy.factor)
    )
    document.computed(Label(r"\partial E[h] / \partial a"), (-c.T * rates).applyfunc(sympy.factor))
    whitening = covariance.cholesky(hermitian=False).inv()
    if not (whitening.T * whitening + rates).applyfunc(sympy.simplify).is_zero_matrix:
        raise ArithmeticError("The whitened form is not the inverse covariance.")
    document.text(
        "symme never inverts {}, which is badly conditioned. It makes the constraints orthonormal,"
        " {}, so that {}. With {} the multipliers move by {} and the mean by {}.",
        *map(Label, ("C", r"\psi = W (g - a)", "C^{-1} = W^{T} W", r"\delta = W \, da")),
        *map(Label, (r"-W^{T} \delta", r"E[h \psi]^{T} \delta")),
    )


def _values_with_errors(document):
    scale = sympy.Symbol("alpha", positive=True)
    document.heading("Values with errors").text(
        "The means are then {}, and {} is chosen to keep {}. Differentiating both, and"
        " eliminating the change in {}, leaves the same equations with a larger covariance. For two"
        " independent errors,",
        *map(Label, (r"a + \alpha \Sigma \lambda", r"\alpha")),
        *map(Label, (r"\chi^{2} = \alpha^{2} \lambda^{T} \Sigma \lambda", r"\alpha")),
    )
    noise = sympy.diag(*sympy.symbols("Sigma_1:3", positive=True))
    multipliers, steps = (
        sympy.Matrix(sympy.symbols(f"{n}_1:3", real=True)) for n in ("lambda", "s")
    )
    rescale = sympy.Symbol("r", real=True)

    def differential(quantity):
        return quantity.jacobian([*multipliers, scale]) * sympy.Matrix([*steps, rescale])

    shifts = scale * noise * multipliers
    (kept,) = sympy.solve(differential(scale * multipliers.T * shifts)[0], rescale)
    pull = noise * multipliers
    extra = scale * (noise - pull * pull.T / multipliers.dot(pull))
    gap = differential(shifts).subs(rescale, kept) - extra * steps
    if not gap.applyfunc(sympy.cancel).is_zero_matrix:
        raise ArithmeticError("The errors do not add this to the covariance.")
    document.computed(
        Label(
            r"\alpha \left(\Sigma - \frac{\Sigma \lambda \lambda^{T} \Sigma}"
            r"{\lambda^{T} \Sigma \lambda}\right)"
        ),
        extra.applyfunc(sympy.factor),
    )
    document.text(
        "is added to {}. An interval that holds is a plain value at its end, and a slack one has"
        " no effect.",
        Label("C"),
    )


def _example(document):
    x, first, second = sympy.symbols("x a_1 a_2", real=True)
    t = sympy.Symbol("t")
    generating = sympy.exp(first * t + (second - first**2) * t**2 / 2)

    def moment(order):
        return sympy.expand(sympy.diff(generating, t, order).subs(t, 0))

    def covariance(r, s):
        return moment(r + s) - moment(r) * moment(s)

    matrix = sympy.Matrix(2, 2, lambda r, s: covariance(r + 1, s + 1))
    found = sympy.Matrix([[covariance(4, 1), covariance(4, 2)]]) * matrix.inv()
    direct = sympy.Matrix([moment(4)]).jacobian([first, second])
    if not (found - direct).applyfunc(sympy.cancel).is_zero_matrix:
        raise ArithmeticError("The two derivatives of the fourth moment differ.")
    document.heading("An example").text(
        "With the means of {} and {} on the real line, the density is normal, and", x, x**2
    )
    document.computed(Label("E[x^{4}]"), moment(4))
    document.text("Differentiating that gives the same as the covariances do:")
    return document.computed(Label("c^{T} C^{-1}"), found.applyfunc(sympy.cancel))
