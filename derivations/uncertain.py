"""What a standard error, or an interval, on a value adds to the dual."""

import sympy

from symme.deriving.document import Document
from symme.symbolic.notation import Label


def build():
    value, mean, lower, upper = sympy.symbols("a m l u", real=True)
    multiplier = sympy.Symbol("lambda", real=True)
    error, variance = sympy.symbols("sigma v", positive=True)
    log_partition = sympy.log(sympy.Function("Z")(multiplier))

    document = Document("Uncertain values").text(
        "Let the mean {} of a constraint be free, at a cost {} taken from the entropy. For a fixed"
        " {} Jaynes' argument stands, so the density keeps its form and the dual is {}. Then {} is"
        " chosen to make that, less the cost, greatest.",
        *(mean, Label("C(m)"), mean, log_partition + multiplier * mean, mean),
    )

    document.heading("A standard error")
    cost = (mean - value) ** 2 / (2 * error**2)
    gain = multiplier * mean - cost
    (best,) = sympy.solve(sympy.diff(gain, mean), mean)
    document.text(
        "For a value {} with standard error {}, the cost is half of {}:",
        value,
        error,
        Label(r"\chi^{2}"),
    )
    document.computed(Label("C(m)"), cost)
    document.text("The best mean lies off the value in proportion to the multiplier,")
    document.computed(mean, best)
    document.text("and putting it back gives the dual:")
    dual = log_partition + sympy.expand(gain.subs(mean, best))
    document.computed(Label("D"), dual)
    document.text("The noise adds its variance to the Hessian, which is then never singular:")
    document.computed(
        Label("D''"),
        sympy.Derivative(log_partition, (multiplier, 2))
        + sympy.diff(dual - log_partition, multiplier, 2),
    )

    document.text("With a covariance matrix the same steps hold. For two values:")
    values, means, multipliers = (
        sympy.Matrix(sympy.symbols(f"{name}_1:3", real=True)) for name in ("a", "m", "lambda")
    )
    first, shared, second = sympy.symbols("Sigma_11 Sigma_12 Sigma_22", real=True)
    noise = sympy.Matrix([[first, shared], [shared, second]])
    gains = multipliers.dot(means) - (means - values).dot(noise.inv() * (means - values)) / 2
    solved = sympy.solve([sympy.diff(gains, each) for each in means], list(means))
    document.computed(means, means.subs(solved).expand())
    document.computed(Label(r"D - \log Z"), sympy.expand(sympy.cancel(gains.subs(solved))))

    document.text(
        "As an example, let {} on the real line be noisy. The density is a normal of some variance"
        " {}, whose multiplier is {}, so",
        *(Label("E[x^{2}]"), variance, 1 / (2 * variance)),
    )
    roots = sympy.solve(best.subs(multiplier, 1 / (2 * variance)) - variance, variance)
    (root,) = (each for each in roots if each.subs({value: 1, error: 1}) > 0)
    document.computed(variance, root)
    document.text("This is positive even if the stated value is not.")

    document.heading("How far the values may move")
    scale, count = sympy.symbols("alpha n", positive=True)
    document.text(
        "That cost would trade a nat of entropy for two units of {}, and so follow the noise when"
        " there are many values. symme asks instead for the greatest entropy with {} at most {},"
        " the number of noisy values. Give this constraint the multiplier {}. The cost is then as"
        " before with the variance multiplied by {}, and the best mean is",
        *(Label(r"\chi^{2}"), Label(r"\chi^{2}"), count, 1 / (2 * scale), scale),
    )
    gain = multiplier * mean - (cost - count / 2) / scale
    (best,) = sympy.solve(sympy.diff(gain, mean), mean)
    document.computed(mean, best)
    document.text("The dual is least in {} where the constraint holds with equality:", scale)
    dual = sympy.expand(gain.subs(mean, best))
    least = sympy.sqrt(count) / (error * abs(multiplier))
    if sympy.simplify(sympy.diff(dual, scale).subs(scale, least)) != 0:
        raise ArithmeticError("The dual is not stationary in the scale.")
    document.computed(scale, least)
    document.checked(
        dual.subs(scale, least),
        value * multiplier + sympy.sqrt(count) * error * abs(multiplier),
        by=lambda zero: sum(abs(zero.subs(multiplier, at)) for at in (scale, -scale)),
    )
    document.text("Adding {} to that gives the dual.", log_partition)
    document.text(
        "For one value this is the dual of the interval {}, below. With a covariance matrix, {}"
        " takes the place of {}. If the multipliers are zero the constraint is slack, and the"
        " noisy values are met to within their errors at no cost in entropy.",
        *(
            Label(r"a \pm \sigma"),
            Label(r"\sqrt{\lambda^{T} \Sigma \lambda}"),
            error * abs(multiplier),
        ),
    )

    document.heading("An interval")
    size = sympy.Symbol("t", positive=True)
    share = sympy.Symbol("s", nonnegative=True)
    document.text(
        "For an interval from {} to {} the cost is zero inside and infinite outside. The term {} is"
        " linear in {}, so it is greatest at an end:",
        *(lower, upper, multiplier * mean, mean),
    )
    ends = [(upper, upper - share, size), (lower, lower + share, -size)]
    if not all(sympy.expand(sign * (end - inside)).is_nonnegative for end, inside, sign in ends):
        raise ArithmeticError("An end of the interval is not the best mean.")
    term = sympy.Piecewise((multiplier * upper, multiplier > 0), (multiplier * lower, True))
    document.computed(Label("D"), log_partition + term)
    document.text("That is the dual for the middle of the interval, plus a kink at zero:")
    document.checked(
        term,
        multiplier * (upper + lower) / 2 + abs(multiplier) * (upper - lower) / 2,
        by=lambda zero: sum(
            abs(sympy.expand(zero.subs(multiplier, at))) for at in (size, 0, -size)
        ),
    )
    return document.text(
        "Since the slope of {} is minus the mean, the dual is least in one of three ways: {} and"
        " the mean is {}; {} and the mean is {}; or the multiplier is zero and the mean lies"
        " between them. The dual is convex, so any density that meets one of these for each"
        " interval is the solution. symme solves for plain values at chosen ends until they hold.",
        *(log_partition, multiplier > 0, upper, multiplier < 0, lower),
    )
