"""The steps of a derivation: what SymPy computed, and a sentence on why."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import sympy

from symme.deriving.document import Sentence, Step, joined, said
from symme.deriving.forms import ClosedForm, Reduced
from symme.deriving.inversion import Inversion
from symme.deriving.partition import odd_leading_coefficient
from symme.deriving.special import Partial
from symme.deriving.statement import Axis, Statement
from symme.symbolic.jaynes import Jaynes, generic
from symme.symbolic.notation import Label, Mean, equal

Z, DUAL, HESSIAN = map(Label, ("Z", "D", "H"))
G_R, G_S = map(Label, ("g_{r}", "g_{s}"))
LOG_Z = sympy.log(Z)
MAX_MATRIX_WIDTH = 4
"""A wider Hessian would not fit on the page, so only its general entry is shown."""


_MAX_SUBSTITUTED = 20
"""A density with more operations in the unknowns reads better in the multipliers."""
_GLOSSES = {
    sympy.polygamma: said("Here {} is the digamma function.", Label(r"\psi")),
    sympy.EulerGamma: said("Here {} is Euler's constant.", sympy.EulerGamma),
    Partial: said("Here {} differentiates by a function's nth parameter.", Label(r"\partial_{n}")),
}


def in_means(jaynes: Jaynes, expression: sympy.Expr) -> sympy.Expr:
    """Write each integral of g·kernel as Z·E[g]."""

    def mean(total: sympy.Integral) -> sympy.Expr:
        function = total.function.xreplace({jaynes.kernel: sympy.S.One})
        return Z if function == 1 else Z * Mean(function)

    return expression.replace(lambda part: isinstance(part, sympy.Integral), mean)


@functools.cache
def covariance() -> sympy.Expr:
    """∂²Γ/∂λr∂λs, for any two constraints."""
    problem = generic(2)
    entry = sympy.expand(in_means(problem, problem.hessian[0, 1]))
    return entry.xreplace(dict(zip(problem.functions, (G_R, G_S), strict=True)))


def _entropy(statement: Statement) -> tuple[str, Label]:
    """The name and the symbol of what is maximised."""
    if statement.jaynes.prior == 1:
        return "entropy", Label("S")
    return "relative entropy", Label(r"S^{\mathrm{rel}}")


def greatest_entropy(statement: Statement) -> Label:
    return Label(rf"{_entropy(statement)[1].name}_{{\max}}")


def _sought(statement: Statement) -> Sentence:
    jaynes, axes = statement.jaynes, statement.axes
    noun = "distribution" if axes[0].discrete else "density"
    where, parts = _domain(axes)
    opening = f"We seek the {noun} {{}}, for {where}, that has the greatest entropy"
    if jaynes.prior == 1:
        return said(f"{opening} {{}}", jaynes.unknown, *parts, _entropy(statement)[1])
    prior = jaynes.prior if axes[0].weights else equal(Label("q"), jaynes.prior)
    meaning = equal(_entropy(statement)[1], -Mean(Label(r"\log (f / q)")))
    return said(
        f"{opening} relative to the prior {{}}, {{}},", jaynes.unknown, *parts, prior, meaning
    )


def brief_problem(statement: Statement) -> Step:
    """The problem, and the form that Jaynes' argument gives its solution."""
    jaynes = statement.jaynes
    means = [equal(Mean(g), a) for g, a in zip(jaynes.functions, jaynes.values, strict=True)]
    given = said(f"given {_listing(len(means))}." if means else "with no constraint.", *means)
    form = said("By Jaynes' argument, with {},", equal(jaynes.multipliers[0], LOG_Z))
    equations = (equal(jaynes.unknown, jaynes.density), equal(Z, jaynes.partition))
    return Step("Problem", joined([_sought(statement), given, form]), equations)


def general_steps(statement: Statement, diverges: bool = False) -> list[Step]:
    """Jaynes' argument. If Z diverges, it ends there."""
    jaynes = statement.jaynes
    f, normaliser = jaynes.unknown, jaynes.multipliers[0]
    name, entropy = _entropy(statement)
    pairs = list(zip((1, *jaynes.functions), (1, *jaynes.values), strict=True))
    dual = jaynes.dual_of(Z)
    steps = [
        Step(
            "Problem",
            joined([_sought(statement), said("among those that meet these constraints.")]),
            (
                equal(entropy, jaynes.total(jaynes.entropy_density)),
                *(equal(jaynes.total(function * f), value) for function, value in pairs),
            ),
        ),
        Step(
            "Lagrangian",
            said(
                "Each constraint enters with a multiplier. That of the mass is written {}, which"
                " leaves no stray constant in the solution.",
                normaliser - 1,
            ),
            (equal(Label(r"\mathcal{L}"), jaynes.lagrangian),),
        ),
        Step(
            "Stationarity",
            said(
                "No derivative of {} appears, so the variation is taken point by point. It must"
                f" vanish. The {name} is strictly concave and the constraints are linear, so a"
                " stationary point that meets them is the only maximum.",
                f,
            ),
            (equal(Label(r"\frac{\delta \mathcal{L}}{\delta f}"), jaynes.variation),),
        ),
        Step(
            "Exponential form",
            said("Set the variation to zero, and solve for {}.", f),
            (equal(f, jaynes.density),),
        ),
        Step(
            "Partition function",
            said(
                "A mass of 1 requires {}. Only multipliers for which {} is finite are allowed.",
                *(equal(normaliser, LOG_Z), Z),
            ),
            (equal(Z, jaynes.partition),),
        ),
    ]
    if diverges:
        return steps
    if jaynes.functions:
        steps += _dual_steps(jaynes, dual)
    explanation = said(
        f"At the solution every constraint holds, so the Lagrangian equals the {name}"
        + (", which is thus the least value of the dual." if jaynes.functions else ".")
    )
    return [*steps, Step("Entropy", explanation, (equal(greatest_entropy(statement), dual),))]


def _dual_steps(jaynes: Jaynes, dual: sympy.Expr) -> list[Step]:
    functions = jaynes.functions
    named = {jaynes.partition: Z}
    problem = generic(1)
    slope = in_means(problem, problem.gradient[0])
    slopes = [
        slope.xreplace({problem.functions[0]: function, problem.values[0]: value})
        for function, value in zip(functions, jaynes.values, strict=True)
    ]
    second = Label(r"H_{rs} = \frac{\partial^{2} D}{\partial \lambda_{r} \partial \lambda_{s}}")
    curvature = [equal(second, covariance())]
    if len(functions) <= MAX_MATRIX_WIDTH:
        rows = [[covariance().xreplace({G_R: g, G_S: h}) for h in functions] for g in functions]
        curvature.append(equal(HESSIAN, sympy.ImmutableMatrix(rows)))
    return [
        Step(
            "Moment equations",
            Sentence("With {} known, the other constraints fix the rest.", jaynes.multipliers[:1]),
            tuple(
                equal(equation.lhs.xreplace(named), equation.rhs) for equation in jaynes.equations
            ),
        ),
        Step(
            "Dual",
            Sentence(
                "Putting the normalised solution into the Lagrangian gives the dual {}.", (DUAL,)
            ),
            (equal(DUAL, dual),),
        ),
        Step(
            "Gradient",
            Sentence(
                "Differentiate {} term by term, and write {} for the mean of {} under {}. The"
                " gradient {} vanishes exactly where the moment equations hold.",
                (Z, Mean(Label("g")), Label("g"), jaynes.unknown, Label("G")),
            ),
            tuple(
                equal(Label(rf"G_{{{r}}} = \frac{{\partial D}}{{\partial \lambda_{{{r}}}}}"), s)
                for r, s in enumerate(slopes, 1)
            ),
        ),
        Step(
            "Hessian",
            Sentence(
                "Differentiating again gives the covariance matrix of the constrained functions {}."
                " It is positive definite unless a combination of them is constant, so the dual"
                " is strictly convex and has at most one minimum.",
                (G_R,),
            ),
            tuple(curvature),
        ),
        Step(
            "Newton step",
            Sentence(
                "The step {} zeroes the linear model of the gradient. It is shortened, if need be,"
                " until the dual falls.",
                (Label(r"\Delta \lambda"),),
            ),
            (equal(Label(r"\Delta \lambda"), Label("- H^{-1} G")),),
        ),
    ]


def open_step(statement: Statement, diverges: bool) -> Step:
    """The last step, where there is no closed form."""
    if diverges:
        explanation = "{} diverges for all multipliers, so no distribution has this form."
        return Step("No solution", said(explanation, Z))
    sentences = [said("No rule evaluates {}, so it stays as written above.", Z)]
    if (leading := odd_leading_coefficient(statement)) is not None:
        explanation = "The exponent has odd degree, so {} diverges unless {}."
        sentences.append(said(explanation, Z, equal(leading, 0)))
    return Step("Closed form", joined(sentences))


def closed_steps(
    statement: Statement, closed: ClosedForm, inversion: Inversion, means: list[sympy.Expr]
) -> list[Step]:
    """The argument from Z onwards. The means are in the inversion's parameters."""
    jaynes = statement.jaynes
    assumed = [] if closed.assumptions == sympy.true else [said("Assume {}.", closed.assumptions)]
    sentences = [*assumed, *closed.method]
    if closed.conditions != sympy.true:
        sentences.append(said("{} is finite for {}.", Z, closed.conditions))
    sentences += [said("At {}, take the limit.", equal(zero, 0)) for zero in closed.removable]
    steps = [Step("Closed form", joined(sentences), (equal(Z, closed.partition),))]
    if means:
        steps.append(_means_step(jaynes, inversion, means))
    if closed.admissible == sympy.false:
        explanation = "No allowed multipliers give the stated values, so there is no solution."
        return [*steps, Step("Result", said(explanation))]
    solution = closed.reduced or closed
    assert solution.multipliers is not None
    level, *others = (equal(*pair) for pair in solution.multipliers.items())
    density, entropy = solution.density, solution.relative_entropy
    if closed.reduced:
        steps.append(_reduced_step(closed.reduced))
        others = [equation for equation in others if str(equation.lhs) != str(equation.rhs)]
        if sympy.count_ops(density) > _MAX_SUBSTITUTED:
            density, entropy = jaynes.density, jaynes.dual_of(sympy.exp(level.lhs))
            level = equal(level.lhs, LOG_Z)
        steps.append(Step("Multipliers", said("In terms of the root,"), (*others, level)))
    elif inversion.inspected:
        roots = [equal(*pair) for pair in inversion.inspected.items()]
        explanation = (
            f"The stated values are met at {_listing(len(roots))}, as substitution shows. The root"
            " is unique, since {} is strictly convex in the multipliers. So"
        )
        steps.append(Step("Multipliers", said(explanation, *roots, LOG_Z), (*others, level)))
    elif means:
        explanation = "Setting the means to their values, and solving, gives"
        steps.append(Step("Multipliers", said(explanation), (*others, level)))
    sentences = [said("This is the {} distribution.", closed.family)] if closed.family else []
    results = (equal(jaynes.unknown, density), equal(greatest_entropy(statement), entropy))
    glosses = _glosses(results, known=means)
    return [*steps, Step("Result", joined([*sentences, _existence(closed), *glosses]), results)]


def apart_from(statement: Statement, steps: Sequence[Step]) -> tuple[Step, ...]:
    """The steps, with the argument's own letters in another typeface if the user has them too."""
    letters = {free.name for free in (*statement.parameters, *statement.variables)} & set("SDHG")
    if not letters:
        return tuple(steps)
    taken = re.compile(rf"\b[{''.join(letters)}](?![A-Za-z])")

    def apart(part: Any) -> Any:
        if isinstance(part, sympy.Eq):
            return equal(*map(apart, part.args))
        labels = () if isinstance(part, str | int) else part.atoms(Label)
        renamed = {old: Label(taken.sub(r"\\mathsf{\g<0>}", old.name)) for old in labels}
        return part.xreplace(renamed) if renamed else part

    return tuple(
        Step(
            step.title,
            said(step.explanation.template, *map(apart, step.explanation.parts)),
            tuple(map(apart, step.equations)),
        )
        for step in steps
    )


def _means_step(jaynes: Jaynes, inversion: Inversion, means: list[sympy.Expr]) -> Step:
    definitions = sorted(inversion.parameters.definitions.items(), key=str)
    named = [equal(name, meaning) for name, meaning in definitions if str(name) != str(meaning)]
    sentences = [said("Each mean is minus the derivative of {} by its multiplier.", LOG_Z)]
    if named:
        sentences.append(said(f"Write {_listing(len(named))}.", *named))
    pairs = zip(jaynes.functions, means, strict=True)
    equations = tuple(equal(Mean(function), mean) for function, mean in pairs)
    return Step("Means", joined([*sentences, *_glosses(means)]), equations)


def _reduced_step(reduced: Reduced) -> Step:
    unknowns = [name for name in reduced.unknowns if sympy.Tuple(*reduced.equations).has(name)]
    count = len(reduced.equations)
    left = {1: "one equation", 2: "two equations"}.get(count, f"{count} equations")
    sought = f" for {_listing(len(unknowns))}" if unknowns else ""
    sentences = [said(f"Setting the means to their values leaves {left}{sought}.", *unknowns)]
    if len(unknowns) < len(reduced.unknowns):
        sentences.append(said("The constraints are dependent, so the multipliers are not unique."))
    return Step("Reduced equations", joined(sentences), reduced.equations)


def _existence(closed: ClosedForm) -> Sentence:
    if closed.admissible == sympy.true:
        return said("The maximum exists.")
    if closed.admissible is not None:
        return said("The maximum exists exactly when {}.", closed.admissible)
    known = "The maximum exists if those equations have a root at which {} is finite"
    if closed.necessary == sympy.true:
        return said(f"{known}. Whether they do is not decided here.", Z)
    return said(
        f"{known}. That needs {{}}; whether this suffices is not decided here.", Z, closed.necessary
    )


def _glosses(shown: Sequence[sympy.Basic], known: Sequence[sympy.Basic] = ()) -> list[Sentence]:
    new, old = sympy.Tuple(*shown), sympy.Tuple(*known)
    return [gloss for sign, gloss in _GLOSSES.items() if new.has(sign) and not old.has(sign)]


def _listing(count: int) -> str:
    """A template for so many items: {}, {} and {}."""
    return " and ".join(filter(None, [", ".join(["{}"] * (count - 1)), "{}"]))


def _domain(axes: tuple[Axis, ...]) -> tuple[str, list[sympy.Expr]]:
    if listed := axes[0].listed:
        shown = [axes[0].variable, Label("X_{i}"), sympy.Tuple(*listed)]
        if axes[0].weights:
            weights = [Label("q_{i}"), sympy.Tuple(*axes[0].weights)]
            return "{} among the points {} in {} with weights {} in {}", shown + weights
        return "{} among the points {} in {}", shown
    phrase = "integer {} from {} to {}" if axes[0].discrete else "{} from {} to {}"
    ends = [part for axis in axes for part in (axis.variable, axis.lower, axis.upper)]
    return " and ".join([phrase] * len(axes)), ends
