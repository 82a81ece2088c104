"""The objectives of a Gaussian mixture, their gradients, and the updates of EM."""

import sympy
from sympy import Rational, exp, log, pi

from symme.deriving.document import Document
from symme.symbolic.notation import Label

d, w, v, rest, p, c = sympy.symbols("d w v b p c", positive=True)
x, mu, others = sympy.symbols("x mu a", real=True)
SQUARE = (x - mu) ** 2 + others
TERM = w * exp(-SQUARE / (2 * v)) / (2 * pi * v) ** (d / 2)
DENSITY = TERM + rest
r = Label("r", positive=True)


def score(parameter):
    """The derivative of log p, in terms of the component's share r."""
    return r * sympy.simplify(sympy.diff(TERM, parameter) / TERM)


def build():
    document = Document("Gaussian mixtures")
    for section in (objectives, peak, updates, full_covariance, prior, regulariser):
        section(document)
    return document


def objectives(document):
    s, count = sympy.symbols("s M", integer=True, positive=True)
    at = sympy.Function("p")(sympy.Indexed("x", s))
    document.heading("The objectives and their gradients").text(
        "Take one spherical component in {} dimensions, with weight {} and variance {}. On one axis"
        " a point is at {} and the mean at {}; the other axes add {} to their squared distance. The"
        " other components add {} to the density, which is",
        *(d, w, v, x, mu, others, rest),
    )
    document.computed(p, DENSITY)
    document.text("Over {} samples, the log-likelihood and the entropy objective are", count)
    document.computed(Label("L"), sympy.Sum(log(at), (s, 1, count)))
    document.computed(Label("E"), -sympy.Sum(at * log(at), (s, 1, count)))
    document.text(
        "Let {} be the component's share of the density, {}. A sample adds to the gradient of {}",
        *(r, 1 - rest / p, Label("L")),
    )
    names = {w: "w", mu: r"\mu", v: "v"}
    factor = sympy.simplify(p * sympy.diff(-p * log(p), p))
    for term, scale, symbol in ((log(p), sympy.S.One, "L"), (-p * log(p), factor, "E")):
        if symbol == "E":
            document.text("and to that of {} the same, times {}:", Label("E"), factor)
        for parameter, name in names.items():
            direct = sympy.diff(term.subs(p, DENSITY), parameter)
            short = scale * score(parameter)
            if sympy.simplify(direct - short.subs({r: TERM / DENSITY, p: DENSITY})) != 0:
                raise ArithmeticError(f"The gradient of {symbol} in {parameter} is wrong.")
            document.computed(Label(rf"\frac{{\partial {symbol}_s}}{{\partial {name}}}"), short)
    document.text("So one kernel serves both. Only the weight of each sample differs.")


def peak(document):
    term = -p * log(p)
    (top,) = sympy.solve(sympy.diff(term, p), p)
    document.heading("Why each entropy term peaks at 1/e").text(
        "The entropy of a density is an integral over all points. The objective is a sum over the"
        " samples, which already fall in proportion to the density, so it is no estimate of that"
        " entropy. Its term {} has the derivatives",
        term,
    )
    document.computed(Label("E_s'"), sympy.diff(term, p))
    document.computed(Label("E_s''"), sympy.diff(term, p, 2))
    document.text("The second is negative, so the only maximum is where the first vanishes:")
    document.computed(Label("p^{*}"), top)
    document.text(
        "The objective rewards a density of {} at every sample, and a density has units."
        " Multiplying the data by {} divides it by {}, and the term becomes",
        *(top, c, c**d),
    )
    document.checked(term.subs(p, p / c**d), (term + d * p * log(c)) / c**d)
    document.text(
        "The added part depends on the mixture, so the maximum moves with the units. A term of the"
        " likelihood changes only by a constant:"
    )
    document.checked(log(p / c**d), log(p) - d * log(c))


def updates(document):
    mass, total, multiplier = sympy.symbols("N M lambda", positive=True)
    first, second, step = sympy.symbols("S_1 S_2 delta", real=True)
    squares = second - 2 * step * first + mass * step**2
    bound = mass * log(w) - mass * d / 2 * log(2 * pi * v) - squares / (2 * v)
    document.heading("The updates of EM").text(
        "With the shares held fixed, Jensen's inequality bounds {} from below by the sum of each"
        " share times the log of its term, plus a constant. The bound is tight at the present"
        " mixture, so raising it cannot lower {}. The kernel sums the shares to {}, the shares"
        " times {} to {}, and the shares times the squared distance to {}. Sums about the present"
        " mean lose no digits to an offset. If the mean moves by {}, its part of the bound is",
        *(Label("L"), Label("L"), mass, x - mu, first, second, step),
    )
    document.computed(Label("Q"), bound)
    (move,) = sympy.solve(sympy.diff(bound, step), step)
    (variance,) = sympy.solve(sympy.diff(bound, v).subs(step, move), v)
    (weight,) = sympy.solve(sympy.diff(bound - multiplier * w, w), w)
    document.text("Its derivatives vanish at").computed(step, move)
    document.computed(v, sympy.expand(variance))
    document.text(
        "with one such correction for each axis. A diagonal covariance is the case {} on each axis."
        " A multiplier {} holds the weights to a sum of 1. The {} of all components sum to {}, so",
        *(sympy.Eq(d, 1), multiplier, mass, total),
    )
    document.computed(w, weight, weight.subs(multiplier, total))


def full_covariance(document):
    a, b, e, slope = sympy.symbols("C_11 C_12 C_22 l", real=True)
    pivots = sympy.symbols("D_1 D_2", positive=True)
    scatter, lower = sympy.Matrix([[a, b], [b, e]]), sympy.Matrix([[1, 0], [slope, 1]])
    covariance = lower * sympy.diag(*pivots) * lower.T
    bound = -Rational(1, 2) * (log(covariance.det()) + (covariance.inv() * scatter).trace())
    document.heading("Full covariances, and floors").text(
        "Let {} be the weighted scatter about the new mean, here in two dimensions, and write",
        Label("C"),
    )
    document.computed(Label(r"\Sigma"), covariance)
    document.text("For each unit of weight, and less a constant, the bound is")
    document.computed(Label("Q"), sympy.expand(bound))
    best = {slope: sympy.solve(sympy.diff(bound, slope), slope)[0]}
    for pivot in pivots:
        (best[pivot],) = sympy.solve(sympy.diff(bound, pivot).subs(slope, best[slope]), pivot)
    document.text("Its derivatives vanish at")
    for parameter, value in best.items():
        document.computed(parameter, value)
    document.text("which together give")
    document.checked(covariance.subs(best), scatter, name=Label(r"\Sigma"))
    document.text(
        "The best slope {} does not depend on the variances, and the bound has one peak in each"
        " variance. So raising a variance to its floor gives the exact maximum under that floor,"
        " and EM still never lowers the likelihood.",
        slope,
    )


def prior(document):
    n, nu, centre, target, scatter = sympy.symbols("n nu s psi C", positive=True)
    density = nu * (log(v) / 2 + log(centre) / 2 - log((v + centre) / 2))

    def divergence(variance):
        return (target / variance - 1 - log(target / variance)) / 2

    document.heading("The prior").text(
        "The default objective adds a log prior to {}. For one variance {}, with a strength {} and"
        " a peak at {}, it is",
        *(Label("L"), v, nu, centre),
    )
    document.computed(Label("P"), density)
    document.text(
        "A matrix has log determinants in place of the logarithms, and a diagonal matrix for {}."
        " Multiplying both {} and {} by a factor changes nothing, so the prior is free of units.",
        *(centre, v, centre),
    )
    bound = -nu * (divergence(v) + divergence(centre))
    (best,) = sympy.solve(sympy.diff(bound, target), target)
    document.text(
        "It is an inverse Wishart prior whose scale {} is estimated for each component. With"
        " two Kullback-Leibler divergences between normals, let",
        target,
    )
    document.computed(Label("B"), bound)
    document.text("This is greatest at the harmonic mean, where it equals the prior:")
    document.computed(target, best)
    document.checked(
        bound.subs(target, best),
        density,
        by=lambda gap: sympy.expand_log(sympy.simplify(gap), force=True, factor=True).expand(),
    )
    fit = -n / 2 * (log(v) + scatter / v)
    (update,) = sympy.solve(sympy.diff(fit + bound, v), v)
    document.text(
        "So with {} held at its present value, {} is a tight lower bound, like that of EM. For {}"
        " points of variance {}, the sum of the two bounds peaks at",
        *(target, Label("B"), n, scatter),
    )
    document.computed(v, update)
    narrow = sympy.limit(update.subs(target, best), centre, sympy.oo)
    (settled,) = sympy.solve(narrow - v, v)
    document.text("For a component much narrower than {}, the updates settle at", centre)
    document.computed(v, settled)
    document.text(
        "which does not involve {}: a narrow cluster keeps its width. A fixed scale would add"
        " a multiple of {} to it. On tied points, the objective's slope in log {} near zero is",
        *(centre, centre, v),
    )
    slope = v * sympy.diff(fit.subs(scatter, 0) + density, v)
    document.computed(Label("m"), sympy.factor(sympy.limit(slope, v, 0)))
    document.text(
        "So fewer than {} points cannot draw a component onto themselves. More ties than that take"
        " it to the floor, which is the precision of the data. The strength exceeds the dimension,"
        " since that many points always lie in a plane.",
        nu,
    )
    alpha, multiplier, total, k = sympy.symbols("alpha lambda M k", positive=True)
    (weight,) = sympy.solve(sympy.diff((n + alpha) * log(w) - multiplier * w, w), w)
    document.text(
        "A Dirichlet prior adds {} for each of the {} weights, which gives", alpha * log(k * w), k
    )
    document.computed(w, weight.subs(multiplier, total + k * alpha))


def regulariser(document):
    term = w * (d / 2 * log(v) - log(w))
    document.heading("The regularised likelihood").text(
        "Up to a constant, the joint entropy of a point and its component is a sum over the"
        " components of"
    )
    document.computed(Label("R"), term)
    document.text("The objective adds a multiple of this to {}. Its gradient is", Label("L"))
    for parameter in (w, v):
        name = Label(rf"\frac{{\partial R}}{{\partial {parameter}}}")
        document.computed(name, sympy.diff(term, parameter))
    document.text("Multiplying the data by {} gives", c)
    document.checked(term.subs(v, c**2 * v), term + w * d * log(c))
    document.text("The weights sum to 1, so the change is a constant, and the maximum stays put.")
