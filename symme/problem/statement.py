"""Reading the arguments of `solve` into a `Problem`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symme._core.numbers import show
from symme.errors import InputError, Wording
from symme.problem.arguments import as_entries, is_sequence, read_number
from symme.problem.constraints import Functions, Powers, key_name, power_names, read_mapping
from symme.problem.domains import (
    Domain,
    Run,
    read_box,
    read_named_points,
    read_points,
    read_support,
)
from symme.problem.lattice import Lattice, read_lattice
from symme.problem.moments import Moments, normalised
from symme.problem.priors import FormulaPrior, Prior, read_prior
from symme.problem.problem import Problem
from symme.problem.runs import first_points
from symme.problem.targets import ROUNDINGS, Targets, degrees_of_freedom, is_interval, read_noise

# What users may pass. A number may be of any real type, or text, so entries are not narrowed.
ConstraintsLike: TypeAlias = Sequence[Any] | NDArray[Any] | Mapping[Any, Any] | Moments
IntervalLike: TypeAlias = Sequence[Any] | NDArray[Any]
BoxLike: TypeAlias = Mapping[Any, Any]
ErrorsLike: TypeAlias = Sequence[Any] | NDArray[Any] | Mapping[Any, Any]


@np.errstate(all="ignore")
def state(
    constraints: Any,
    support: Any = None,
    points: Any = None,
    prior: Any = None,
    errors: Any = None,
    covariance: Any = None,
) -> Problem:
    """The problem that these arguments of `solve` state. `support` may also be a `Domain`."""
    prior, domain = _read_prior(prior, _read_domain(support, points))
    names, functions, targets, mass_index = _read_constraints(constraints, domain)
    if isinstance(errors, Mapping):
        errors = {key_name(key): error for key, error in errors.items()}
    if (noise := read_noise(errors, covariance, names, mass_index)) is not None:
        noisy = np.diag(noise) != 0
        if any(noisy[r] and bounds for r, bounds in enumerate(targets.bounds, 1)):
            raise InputError("A value has both an interval and an error. Give one or the other.")
        # An error covers the rounding of its value.
        columns = np.append(True, targets.table[~noisy, 1:].any(axis=0))
        targets = replace(
            targets,
            table=targets.table[:, columns],
            noise=noise / targets.mass**2,
            misfit=degrees_of_freedom(noise),
        )
    return Problem.of(names, functions, domain, prior, targets)


def _read_domain(support: Any, points: Any) -> Domain:
    if isinstance(support, Domain) and points is None:
        return support
    if isinstance(support, Mapping):
        return read_box(support, points)
    if support is None and isinstance(points, Mapping):
        sides = read_named_points(points)
        if list(sides) == ["x"]:
            return sides["x"]
        if all(side.bounded for side in sides.values()):
            return read_lattice(sides)
        if len(sides) == 1:
            raise InputError(
                "An endless variable by itself is called x. Rename it in the formulas."
            )
        return read_box({}, sides)
    return read_support(support, points)


def _read_prior(prior: Any, domain: Domain) -> tuple[Prior | None, Domain]:
    """`read_prior`, with what a lattice and an endless run need besides."""
    if isinstance(domain, Lattice) and is_sequence(prior):
        weights = np.array(prior, dtype=object)
        prior = weights.ravel() if weights.shape == domain.shape else prior
    if not isinstance(domain, Run) or prior is None:
        return read_prior(prior, domain)
    if is_sequence(prior):
        raise InputError("On endless points, a prior is a formula or a SciPy distribution.")
    found = read_prior(prior, read_points(first_points(domain)))[0]
    if isinstance(found, FormulaPrior):
        return replace(found, domain=domain), domain
    if found is not None and found.log_formula is None:
        raise InputError(
            "SciPy gives this prior only where floats hold it, which is not enough for endless"
            " points. Write it as a formula, or end the points."
        )
    return found, domain


def _read_constraints(
    constraints: Any, domain: Domain
) -> tuple[tuple[str, ...], Functions, Targets, int | None]:
    """The names, functions and targets, and where among them the user put the mass."""
    variables = domain.variables
    if len(variables) > 1 and (
        not isinstance(constraints, Mapping) or any(type(k) is int and k for k in constraints)
    ):
        raise InputError(
            "In several variables, constraints are a mapping from formulas to their means, such as"
            f" {{'{'*'.join(variables[:2])}': 0.3}}."
        )
    if isinstance(constraints, list | tuple) and any(map(is_interval, constraints[1:])):
        as_moments(constraints[:1])
        constraints = dict(enumerate(constraints))
    if isinstance(constraints, Mapping):
        names, functions, mass_index, values, bounds = read_mapping(
            constraints, variables, domain.spelled
        )
        return (
            names,
            functions,
            Targets(normalised(values), values[0][0], False, bounds),
            mass_index,
        )
    moments = as_moments(constraints)
    targets = Targets(moments.table, moments.exact_mass, moments.sampled)
    return power_names(moments.order), Powers(moments.order), targets, 0


def as_moments(constraints: Any) -> Moments:
    """Moments from a sequence of them, which must start with m0 = 1."""
    if isinstance(constraints, Moments):
        return constraints
    if not is_sequence(constraints):
        raise InputError(
            "Constraints are a sequence of moments [1, m1, m2, …], a mapping such as {'x': 0.5},"
            f" or a Moments; not {constraints!r:.60}."
        )
    entries = as_entries(constraints)
    first, radius = read_number(next(iter(entries), 0), "The moment of order 0")
    if abs(first - 1) > ROUNDINGS * radius:
        start = f"starts with {show(first, 17)}" if len(entries) else "is empty"
        raise InputError(
            f"Entry r of a sequence is E[x**r], so it must start with 1, but this one {start}."
            " Either add m0 = 1 in front or, if the first entry is the total mass, give it as ",
            Wording('"1": {"1": mass, "x": …}', '"1=MASS" "x=…"'),
            ". For samples, use fit.",
        )
    return Moments.from_raw(constraints)
