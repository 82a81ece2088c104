"""What a derivation knows once its partition function has been evaluated."""

from dataclasses import dataclass, field

import sympy

from symme.deriving.document import Sentence, Step


@dataclass(frozen=True)
class Reduced:
    """The fewest equations that elimination leaves, and the solution in terms of their root.

    Attributes
    ----------
    unknowns
        Each unknown of the equations, such as a shape α, with its meaning in the multipliers.
    equations
        In those unknowns and the values.
    multipliers, density, relative_entropy
        As in `ClosedForm`, but in the unknowns and the values.
    """

    unknowns: dict[sympy.Symbol, sympy.Expr]
    equations: tuple[sympy.Eq, ...]
    multipliers: dict[sympy.Symbol, sympy.Expr]
    density: sympy.Expr
    relative_entropy: sympy.Expr


@dataclass(frozen=True)
class ClosedForm:
    """What is known once the partition function has been evaluated.

    Attributes
    ----------
    family
        The usual name of the distribution, or None if it has none.
    partition
        Z, as a function of λ1 … λk.
    assumptions
        What the derivation takes the parameters to satisfy, such as a positive scale.
    conditions
        An open set of multipliers on which Z converges, given the assumptions.
    removable
        Where one of these expressions is zero, Z is the limit of `partition`.
    means
        E[g_r] = -∂ log Z/∂λr, for each r.
    solved
        The multipliers that could be isolated, in terms of the values and of those that could not.
    remaining
        The equations left for the other multipliers.
    multipliers
        λ0 … λk in terms of the values; None unless every one was solved for and `admissible` can
        hold.
    reduced
        Where `multipliers` is None and there may be a solution, the equations that are left.
    admissible
        Given the assumptions, the maximum exists exactly when this holds. None if that condition
        is not known.
    necessary
        A condition without which it does not exist.
    density, entropy, relative_entropy
        In terms of the values if `multipliers` is known, and else of λ1 … λk. The entropy is
        Shannon's, and the relative entropy is what is maximised.
    method
        How Z was evaluated.
    steps
        The argument from Z onwards.
    """

    family: str | None
    partition: sympy.Expr
    assumptions: sympy.Basic
    conditions: sympy.Basic
    removable: tuple[sympy.Expr, ...]
    means: tuple[sympy.Expr, ...]
    solved: dict[sympy.Symbol, sympy.Expr]
    remaining: tuple[sympy.Eq, ...]
    multipliers: dict[sympy.Symbol, sympy.Expr] | None
    reduced: Reduced | None
    admissible: sympy.Basic | None
    necessary: sympy.Basic
    density: sympy.Expr
    entropy: sympy.Expr
    relative_entropy: sympy.Expr
    method: tuple[Sentence, ...]
    steps: tuple[Step, ...] = field(default=(), repr=False)
