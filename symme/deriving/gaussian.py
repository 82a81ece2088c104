"""The multivariate normal in matrix form, for constraints that fix every second moment."""

import functools
import itertools
from dataclasses import replace

import sympy
from sympy import ImmutableMatrix as Matrix
from sympy.polys.matrices import DomainMatrix

from symme.deriving.algebra import expanded, tidy
from symme.deriving.document import Step, said
from symme.deriving.forms import ClosedForm
from symme.deriving.signs import all_positive
from symme.deriving.statement import Statement
from symme.deriving.steps import Z
from symme.symbolic.notation import Label, equal


def multivariate_normal(statement: Statement) -> ClosedForm | None:
    """None unless the functions span the quadratic monomials, and all the linear ones or none."""
    jaynes, variables = statement.jaynes, statement.variables
    size, x = len(variables), Matrix(variables)
    whole = all((axis.lower, axis.upper) == (-sympy.oo, sympy.oo) for axis in statement.axes)
    monomials = [a * b for a, b in itertools.combinations_with_replacement(variables, 2)]
    if len(jaynes.functions) > len(monomials):
        monomials += variables
    if size < 2 or not whole or jaynes.prior != 1 or len(jaynes.functions) != len(monomials):
        return None
    origin = dict.fromkeys(variables, sympy.S.Zero)

    def coefficients(polynomial: sympy.Expr) -> Matrix:
        terms = expanded(polynomial).as_coefficients_dict(*variables)
        return Matrix([terms.get(monomial, 0) for monomial in monomials])

    functions, unknowns = Matrix(jaynes.functions), Matrix(jaynes.multipliers[1:])
    constants = functions.xreplace(origin)
    basis = Matrix.hstack(*map(coefficients, functions)).T
    if any(expanded(gap) != 0 for gap in functions - constants - basis * Matrix(monomials)):
        return None
    if not (determinant := tidy(basis.det())).is_number or determinant == 0:
        return None
    inverse = basis.inv()

    def means_of(centre: Matrix, covariance: Matrix) -> tuple[sympy.Expr, ...]:
        raw = dict(zip(x * x.T, covariance + centre * centre.T, strict=True))
        raw |= dict(zip(x, centre, strict=True))
        return tuple(constants + basis * Matrix([raw[monomial] for monomial in monomials]))

    # Σ λr·gr = x·A·x/2 - b·x + c
    penalty = unknowns.dot(functions)
    a = Matrix(sympy.hessian(penalty, variables))
    b, c = -Matrix([penalty]).jacobian(x).T.xreplace(origin), unknowns.dot(constants)
    adjugate, volume = _adjugate(a)
    shift = adjugate * b / volume
    partition = (2 * sympy.pi) ** sympy.Rational(size, 2) / sympy.sqrt(volume)
    partition *= sympy.exp(b.dot(adjugate * b) / (2 * volume) - c)

    raw = dict(zip(monomials, inverse * (Matrix(jaynes.values) - constants), strict=True))
    mean = x.applyfunc(lambda variable: tidy(raw.get(variable, sympy.S.Zero)))
    covariance = ((x * x.T).applyfunc(raw.get) - mean * mean.T).applyfunc(tidy)
    admissible = _positive_definite(covariance)
    means = means_of(shift, adjugate / volume)
    closed = ClosedForm(
        family="multivariate normal",
        partition=partition,
        assumptions=sympy.true,
        conditions=_positive_definite(a),
        removable=(),
        means=means,
        solved={},
        remaining=tuple(equal(*pair) for pair in zip(means, jaynes.values, strict=True)),
        multipliers=None,
        reduced=None,
        admissible=admissible,
        necessary=admissible,
        density=jaynes.kernel / partition,
        entropy=jaynes.dual_of(partition),
        relative_entropy=jaynes.dual_of(partition),
        method=(said("Along the principal axes, this is a product of Gaussian integrals."),),
    )
    if admissible != sympy.false:
        adjugate, volume = _adjugate(covariance)
        # The coefficients of (x - μ)·Σ⁻¹·(x - μ)/2, on the monomials and then on the functions.
        on = dict(zip(x, -adjugate * mean, strict=True))
        for i, j in itertools.combinations_with_replacement(range(size), 2):
            on[x[i] * x[j]] = adjugate[i, j] / (2 if i == j else 1)
        solved = inverse.T * Matrix([on[monomial] for monomial in monomials]) / volume
        scale = size * sympy.log(2 * sympy.pi) / 2 + sympy.log(volume) / 2
        level = scale + mean.dot(adjugate * mean) / (2 * volume) - solved.dot(constants)
        square = (x - mean).dot(adjugate * (x - mean)) / (2 * volume)
        entropy = scale + sympy.Rational(size, 2)
        closed = replace(
            closed,
            solved=dict(zip(unknowns, solved, strict=True)),
            remaining=(),
            multipliers=dict(zip(jaynes.multipliers, [level, *solved], strict=True)),
            density=sympy.exp(-square) / sympy.sqrt((2 * sympy.pi) ** size * volume),
            entropy=entropy,
            relative_entropy=entropy,
        )
    return replace(closed, steps=_steps(closed, x, (a, b, c), mean, covariance))


@functools.cache
def _general_adjugate(size: int) -> tuple[Matrix, Matrix, sympy.Expr]:
    """A symmetric matrix of symbols, its adjugate and its determinant."""
    general = Matrix(size, size, lambda i, j: sympy.Symbol(f"_entry{min(i, j)}{max(i, j)}"))
    matrix = DomainMatrix.from_Matrix(general)
    adjugate, determinant = matrix.adj_det()
    return general, Matrix(adjugate.to_Matrix()), matrix.domain.to_sympy(determinant)


def _adjugate(symmetric: Matrix) -> tuple[Matrix, sympy.Expr]:
    """The adjugate and the determinant, with the entries not multiplied out."""
    general, adjugate, determinant = _general_adjugate(symmetric.rows)
    entries = dict(zip(general, symmetric, strict=True))
    return adjugate.xreplace(entries), determinant.xreplace(entries)


def _positive_definite(symmetric: Matrix) -> sympy.Basic:
    """Sylvester's criterion."""
    return all_positive(_adjugate(symmetric[:n, :n])[1] for n in range(1, symmetric.rows + 1))


def _steps(
    closed: ClosedForm,
    x: Matrix,
    quadratic: tuple[Matrix, Matrix, sympy.Expr],
    mean: Matrix,
    covariance: Matrix,
) -> tuple[Step, ...]:
    X, A, B, MU, SIGMA = (rf"\mathbf{{{name}}}" for name in ("x", "A", "b", "m", r"\Sigma"))
    size, (a, b, c) = x.rows, quadratic

    def named(name: str, value: sympy.Basic | str) -> sympy.Eq:
        return equal(Label(name), Label(value) if isinstance(value, str) else value)

    def form(left: str, matrix: str) -> str:
        return rf"\tfrac{{1}}{{2}} {left}^{{\top}} {matrix} {left}"

    two_pi = r"2 \pi" if size == 2 else rf"(2 \pi)^{{{sympy.Rational(size, 2)}}}"
    constant = "" if c == 0 else " - c"
    exponent = Label(rf"{B}^{{\top}} {X} - {form(X, A)}{constant}")
    partition = rf"\exp\left({form(B, A + '^{-1}')}{constant}\right)"
    partition = rf"\frac{{{two_pi}}}{{\sqrt{{\det {A}}}}} {partition}"
    parts = [named(X, x), named(A, a), named(B, b), *([named("c", c)] if constant else [])]
    steps = (
        Step("Matrix form", said("The exponent is {}, where", exponent), tuple(parts)),
        Step(
            "Closed form",
            said(f"{closed.method[0]} It is finite if {{}} is positive definite.", Label(A)),
            (equal(Z, Label(partition)),),
        ),
        Step(
            "Multipliers",
            said(
                "The derivatives of {} give the mean {} and the covariance {}. So {} and {}, where"
                " the constraints give",
                *map(Label, (r"\log Z", f"{A}^{{-1}} {B}", f"{A}^{{-1}}")),
                *(named(A, SIGMA + "^{-1}"), named(B, f"{SIGMA}^{{-1}} {MU}")),
            ),
            (named(MU, mean), named(SIGMA, covariance)),
        ),
    )
    if closed.admissible == sympy.false:
        refusal = said("{} is not positive definite, so there is no solution.", Label(SIGMA))
        return (*steps, Step("Result", refusal))
    density = rf"\exp\left(-{form(f'({X} - {MU})', SIGMA + '^{-1}')}\right)"
    density = rf"\frac{{1}}{{{two_pi} \sqrt{{\det {SIGMA}}}}} {density}"
    level = r"1 + \log 2 \pi"
    level = level if size == 2 else rf"{sympy.latex(sympy.Rational(size, 2))} ({level})"
    result = said(
        "This is the multivariate normal distribution. It exists exactly when {} is positive"
        " definite.",
        Label(SIGMA),
    )
    entropy = named(r"S_{\max}", rf"{level} + \tfrac{{1}}{{2}} \log \det {SIGMA}")
    return (*steps, Step("Result", result, (named(f"f({X})", density), entropy)))
