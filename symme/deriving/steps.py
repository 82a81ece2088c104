"""The steps of a derivation: what SymPy computed, and a sentence on why."""

import functools
from dataclasses import dataclass

import sympy

from symme.deriving.closed import ClosedForm
from symme.deriving.document import Document, Sentence
from symme.deriving.statement import Axis, Statement
from symme.symbolic.jaynes import Jaynes, generic
from symme.symbolic.notation import Label, Mean, equal

Z, DUAL, HESSIAN, ENTROPY = map(Label, ("Z", "D", "H", "S"))
G_R, G_S = map(Label, ("g_{r}", "g_{s}"))
LOG_Z = sympy.log(Z)
MAX_MATRIX_WIDTH = 4
"""A wider Hessian would not fit on the page, so only its general entry is shown."""


@dataclass(frozen=True)
class Step:
    """A title, an explanation (`str` gives plain text), and equations as SymPy objects."""

    title: str
    explanation: Sentence
    equations: tuple[sympy.Eq, ...] = ()

    def write(self, document: Document) -> None:
        document.text(self.explanation.template, *self.explanation.parts)
        for equation in self.equations:
            document.computed(equation)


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


def general_steps(statement: Statement) -> list[Step]:
    jaynes, axes = statement.jaynes, statement.axes
    f, normaliser = jaynes.unknown, jaynes.multipliers[0]
    count, relative = len(jaynes.functions), jaynes.prior != 1
    noun = "distribution" if axes[0].discrete else "density"
    where, parts = _domain(axes)
    prior = " relative to the prior {}" if relative else ""
    pairs = list(zip((1, *jaynes.functions), (1, *jaynes.values), strict=True))
    dual = jaynes.dual_of(Z)
    steps = [
        Step(
            "Problem",
            Sentence(
                f"We seek the {noun} {{}}, for {where}, that has the greatest entropy {{}}{prior}"
                " among those that meet these constraints.",
                (f, *parts, ENTROPY, *([jaynes.prior] if relative else [])),
            ),
            (
                equal(ENTROPY, jaynes.total(jaynes.entropy_density)),
                *(equal(jaynes.total(function * f), value) for function, value in pairs),
            ),
        ),
        Step(
            "Lagrangian",
            Sentence(
                "Each constraint enters with a multiplier. That of the mass is written {}, which"
                " leaves no stray constant in the solution.",
                (normaliser - 1,),
            ),
            (equal(Label(r"\mathcal{L}"), jaynes.lagrangian),),
        ),
        Step(
            "Stationarity",
            Sentence(
                "No derivative of {} appears, so the variation is taken point by point. It must"
                " vanish. The entropy is strictly concave and the constraints are linear, so a"
                " stationary point that meets them is the only maximum.",
                (f,),
            ),
            (equal(Label(r"\frac{\delta \mathcal{L}}{\delta f}"), jaynes.variation),),
        ),
        Step(
            "Exponential form",
            Sentence("Set the variation to zero, and solve for {}.", (f,)),
            (equal(f, jaynes.density),),
        ),
        Step(
            "Partition function",
            Sentence(
                "A mass of 1 requires {}. Only multipliers for which {} is finite are allowed.",
                (equal(normaliser, sympy.log(Z)), Z),
            ),
            (equal(Z, jaynes.partition),),
        ),
    ]
    if count:
        steps += _dual_steps(jaynes, dual)
    explanation = Sentence(
        "At the solution every constraint holds, so the Lagrangian equals the entropy"
        + (", which is thus the least value of the dual." if count else ".")
    )
    return [*steps, Step("Entropy", explanation, (equal(Label(r"S_{\max}"), dual),))]


def _dual_steps(jaynes: Jaynes, dual: sympy.Expr) -> list[Step]:
    functions, unknowns = jaynes.functions, jaynes.multipliers[1:]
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
    count = len(unknowns)
    step = -sympy.MatrixSymbol("H", count, count).inv() * sympy.MatrixSymbol("G", count, 1)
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
            (equal(Label(r"\Delta \lambda"), step),),
        ),
    ]


def closed_steps(jaynes: Jaynes, closed: ClosedForm | None) -> list[Step]:
    if closed is None:
        explanation = "No rule gives {} a finite closed form, so it stays as written above."
        return [Step("Closed form", Sentence(explanation, (Z,)))]
    sentences = list(closed.method)
    if closed.conditions != sympy.true:
        sentences.append(Sentence("{} is finite for {}.", (Z, closed.conditions)))
    sentences += [Sentence("At {}, take the limit.", (equal(r, 0),)) for r in closed.removable]
    if closed.family:
        sentences.append(Sentence("The family is the {}.", (closed.family,)))
    steps = [Step("Closed form", _joined(sentences), (equal(Z, closed.partition),))]
    if closed.means:
        pairs = zip(jaynes.functions, closed.means, strict=True)
        said = [Sentence("Each mean is minus the derivative of {} by its multiplier.", (LOG_Z,))]
        if sympy.Tuple(*closed.means).has(sympy.polygamma):
            said.append(Sentence("Here {} is the digamma function.", (Label(r"\psi"),)))
        equations = tuple(equal(Mean(function), mean) for function, mean in pairs)
        steps.append(Step("Means", _joined(said), equations))
    if closed.admissible == sympy.false:
        explanation = "No allowed multipliers give the stated values, so this form has no solution."
        return [*steps, Step("Multipliers", Sentence(explanation))]
    if closed.multipliers is None:
        explanation = (
            "Set the means to their values. What elimination cannot isolate is left to Newton's"
            " method."
        )
        equations = (*(equal(*pair) for pair in closed.solved.items()), *closed.remaining)
        return [*steps, Step("Multipliers", Sentence(explanation), equations)]
    sentences = [
        Sentence(
            "Solve for the multipliers, and put them into {} and {}.", (jaynes.unknown, ENTROPY)
        )
    ]
    if closed.admissible != sympy.true:
        sentences.append(Sentence("This needs {}.", (closed.admissible,)))
    first, *others = (equal(*pair) for pair in closed.multipliers.items())
    results = (equal(jaynes.unknown, closed.density), equal(Label(r"S_{\max}"), closed.entropy))
    return [*steps, Step("Multipliers", _joined(sentences), (*others, first, *results))]


def _joined(sentences: list[Sentence]) -> Sentence:
    parts = tuple(part for sentence in sentences for part in sentence.parts)
    return Sentence(" ".join(sentence.template for sentence in sentences), parts)


def _domain(axes: tuple[Axis, ...]) -> tuple[str, list[sympy.Expr]]:
    if listed := axes[0].listed:
        shown = [axes[0].variable, Label("X_{i}"), sympy.Tuple(*listed)]
        if axes[0].weights:
            weights = [Label("q_{i}"), sympy.Tuple(*axes[0].weights)]
            return "{} among the points {} in {} with weights {} in {}", shown + weights
        return "{} among the points {} in {}", shown
    phrase = "whole {} from {} to {}" if axes[0].discrete else "{} from {} to {}"
    ends = [part for axis in axes for part in (axis.variable, axis.lower, axis.upper)]
    return " and ".join([phrase] * len(axes)), ends
