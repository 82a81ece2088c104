"""The moment system of the fast approximations, and the basis of each algorithm."""

import sympy
from sympy import Eq, Integral, Matrix, exp

from symme.deriving.document import Document
from symme.symbolic.notation import Label, latex

ORDER = 2
u, epsilon = sympy.symbols("u epsilon", real=True)
DEGREES = range(ORDER + 1)
MOMENTS = Matrix([1, *sympy.symbols(f"m_1:{ORDER + 1}")])
SUM = Label(r"\hat f(u)")


def integral(integrand):
    return Integral(integrand, (u, 0, 1))


def integrated(gap):
    return sympy.expand(gap.doit())


def system(basis):
    return Matrix([[integral(u**r * function) for function in basis] for r in DEGREES])


def build():
    document = Document("The fast approximations").text(
        "Equation numbers are those of Balestrino and others. The support is first"
        " mapped onto the unit interval, where the variable is {} and its moments are {}. The"
        " displays take {} moments, and each step is the same for more.",
        *(u, Label("m_{r}"), Label(f"k = {ORDER}")),
    )
    for section in (_moment_system, _polynomials, _one_moment, _more_moments, _singular):
        section(document)
    return document


def _moment_system(document):
    basis = [sympy.Function(f"f_{j}")(u) for j in DEGREES]
    betas = Matrix(sympy.symbols(f"beta_0:{ORDER + 1}"))
    combination = betas.dot(basis)
    document.heading("The moment system (eqs. 8, 9 and 11)")
    document.text("Every algorithm chooses basis functions, and seeks a sum of them:")
    document.computed(SUM, combination)
    document.text("Integration is linear, so the sum's mass and moments are a matrix product:")
    document.checked(
        Matrix([integral(u**r * combination) for r in DEGREES]),
        system(basis) * betas,
        by=lambda gap: gap.expand().applyfunc(lambda entry: sympy.factor_terms(entry).expand()),
    )
    document.text("Eq. 9 sets them to the stated ones:")
    document.computed(Label(f"{latex(system(basis))} {latex(betas)}"), MOMENTS)
    document.text(
        "The exact density has the same moments by eq. 2. So whenever the matrix is regular, the"
        " sum and the exact density agree in every moment up to order {}, which is eq. 11. Nothing"
        " keeps the sum positive. The literal reading drops the first row and one function.",
        Label("k"),
    )


def _polynomials(document):
    basis = [sympy.chebyshevt(j, u) for j in DEGREES]
    matrix = system(basis).doit()
    betas = matrix.solve(MOMENTS).expand()
    document.heading("Algorithm 1 is the Legendre projection")
    document.text(
        "The basis is {} (eq. 12). It ignores the data, so its matrix is fixed:",
        sympy.Tuple(*basis),
    )
    document.checked(system(basis), matrix, by=integrated)
    document.text("One product with the inverse, computed in advance, solves the system:")
    document.computed(Label(r"\beta"), betas)
    document.text("The sum does have the moments, as eq. 11 says:")
    found = betas.dot(basis)
    document.checked(Matrix([integral(u**r * found) for r in DEGREES]), MOMENTS, by=integrated)
    legendre = [sympy.expand(sympy.legendre(n, 2 * u - 1)) for n in DEGREES]
    document.text(
        "So its difference from any density with these moments is orthogonal to every polynomial"
        " of degree up to {}. The sum is such a polynomial, and hence that density's orthogonal"
        " projection. The shifted Legendre polynomials {} are orthogonal:",
        *(Label("k"), sympy.Tuple(*legendre)),
    )
    document.checked(
        Matrix([[integral(p * q) for p in legendre] for q in legendre]),
        sympy.diag(*(sympy.Rational(1, 2 * n + 1) for n in DEGREES)),
        by=integrated,
    )
    document.text("The projection therefore weights the nth by {} times its mean:", Label("2n + 1"))
    means = [sum(c * MOMENTS[r] for (r,), c in sympy.Poly(p, u).terms()) for p in legendre]
    terms = [sympy.Mul(2 * n + 1, means[n], legendre[n], evaluate=False) for n in DEGREES[1:]]
    document.checked(found, sympy.Add(means[0], *terms), name=SUM, by=sympy.expand)


def _jaynes(document, orders):
    """Vary the Lagrangian of a few moments, and differentiate the dual that results."""
    f, mass = sympy.Symbol("f", positive=True), sympy.Symbol("lambda_0", real=True)
    multipliers = [sympy.Symbol(f"lambda_{r}", real=True) for r in orders]
    targets = [sympy.Symbol(f"m_{r}") for r in orders]
    exponent = sum(each * u**r for each, r in zip(multipliers, orders, strict=True))
    integrand = -f * sympy.log(f) - (mass - 1 + exponent) * f
    document.computed(Eq(sympy.Derivative(integrand, f), 0))
    document.computed(f, *sympy.solve(integrand.diff(f), f))
    partition = integral(exp(-exponent))
    document.text("A mass of 1 makes {} the logarithm of {}. The rest minimise", mass, partition)
    dual = sympy.log(partition) + Matrix(multipliers).dot(targets)
    document.computed(Label("D"), dual)
    document.text("which is convex, and stationary where the function has its moments:")
    for each in multipliers:
        document.computed(Eq(dual.diff(each), 0, evaluate=False))


def _one_moment(document):
    document.heading("Algorithm 2 (eqs. 13 to 15)").text(
        "Function {} is uniform. Function {} has the greatest entropy given moment {} alone, so"
        " the integrand of its Lagrangian is stationary:",
        *(0, Label("j"), Label("j")),
    )
    _jaynes(document, sympy.symbols("j,", integer=True, positive=True))


def _more_moments(document):
    document.heading("Algorithm 3 (eq. 16), and onward")
    document.text("Each function now keeps a pair of moments:")
    _jaynes(document, sympy.symbols("p q", integer=True, positive=True))
    document.text(
        "Algorithm {} keeps up to {} moments in each function. Once a function has them all, it is"
        " the exact density. Its column of the matrix is then the right side of eq. 9, so a"
        " coefficient of 1 for it and 0 for the others solves the system.",
        *(Label("n"), Label("n - 1")),
    )


def _singular(document):
    parent, v = sympy.Function("g")(u), sympy.Function("v")(u)
    document.heading("Where two functions coincide").text(
        "Let {} be the function that has all but one of the moments of {}, and {} the multiplier"
        " of that last one. Then {} is {} for a polynomial {}. If {} happens to have the last"
        " moment too, as the uniform density has a mean of 1/2, then {} vanishes and two columns"
        " are equal. The divided difference spans the same space as before, and has a limit:",
        *(parent, Label("f"), epsilon, Label("f"), parent * exp(-epsilon * v), v, parent, epsilon),
    )
    difference = parent * (exp(-epsilon * v) - 1) / epsilon
    document.checked(sympy.Limit(difference, epsilon, 0, "+-"), -parent * v, by=integrated)
    document.text(
        "Both functions have a mass of 1 and share the other moments, so those of the difference"
        " are zero. These conditions fix the lower terms of {}, however small {} is.",
        *(v, epsilon),
    )
