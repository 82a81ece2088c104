from math import inf, pi

import pytest
import sympy

import symme
from symme import InputError, derive
from symme.symbolic.notation import X

HALF = {"support": (0, inf)}


def at(expression, **values):
    return expression.subs({s: values[s.name] for s in expression.free_symbols if s.name in values})


def test_the_inverse_of_langevins_function():
    derivation = derive({"x": "m"}, (-1, 1))
    (m,), series = derivation.values, derivation.series(about={"m": 0}, order=7)
    expected = 3 * m + 9 * m**3 / 5 + 297 * m**5 / 175 + 1539 * m**7 / 875
    assert series.multipliers[derivation.multipliers[1]] == -expected
    assert not series.formal


@pytest.mark.parametrize(
    ("constraints", "domain", "about"),
    [
        ({"x": "a", "x**2": "b"}, {"support": (0, 1)}, {"a": "1/2", "b": "1/3"}),
        ({"cos(x)": "a", "x": "b"}, {"support": (-pi, pi)}, {"a": 0, "b": 0}),
        ({"x": "a", "x < 1": "b"}, {"support": (0, 3)}, {"a": "3/2", "b": "1/3"}),
        ({"x": "a"}, {"points": [0, 1, 4], "prior": [1, 2, 1]}, {"a": "3/2"}),
        ({"x": "a", "log(x)": "b"}, HALF, {"a": 1, "b": "digamma(1)"}),
        ({"x": "a", "x**2": "b"}, {}, {"a": 1, "b": 3}),
    ],
)
def test_the_error_falls_as_the_next_power(constraints, domain, about):
    derivation = derive(constraints, **domain)
    series = derivation.series(about, order=2)
    assert not series.formal

    def errors(step):
        values = {s.name: float(centre) + step for s, centre in series.about.items()}
        exact = symme.solve({g: values[name] for g, name in constraints.items()}, **domain)
        found = [float(at(each, **values)) for each in series.multipliers.values()]
        gaps = [abs(a - b) for a, b in zip(found, exact.multipliers, strict=True)]
        entropy = exact.multipliers @ [1, *values.values()]
        height = exact.pmf(1) if "points" in domain else exact.pdf(0.7)
        density = series.density.subs(X, 1 if "points" in domain else 0.7)
        density = density.replace(lambda part: part.func.__name__ == "q", lambda _: sympy.S.Half)
        return [
            max(gaps),
            abs(float(at(series.relative_entropy, **values)) - entropy),
            abs(float(at(density, **values)) - height),
        ]

    for coarse, fine in zip(errors(0.004), errors(0.002), strict=True):
        assert fine < coarse / 7


def test_the_first_order_about_the_uniform_is_algorithm_1():
    about = {f"m{r}": sympy.Rational(1, r + 1) for r in (1, 2, 3)}
    series = derive([1, *about], (0, 1)).series(about, order=1)
    fast = symme.approximate([1, 0.45, 0.29, 0.21], (0, 1), algorithm=1)
    assert float(at(series.density, m1=0.45, m2=0.29, m3=0.21, x=0.3)) == pytest.approx(
        fast.pdf(0.3)
    )


def test_a_series_on_the_edge_is_formal():
    derivation = derive([1, 0, 1, 0, "k"])
    series = derivation.series({"k": 3}, order=2)
    (k,) = series.about
    assert series.formal and "only formal" in series.to_markdown()
    assert sympy.expand(series.entropy - (1 + sympy.log(2 * sympy.pi)) / 2 + (k - 3) ** 2 / 48) == 0


@pytest.mark.parametrize(
    ("about", "order", "message"),
    [
        ({"n": 0}, 2, "n is not one"),
        ({"b": 1}, 2, "b is not one"),
        ({}, 2, "maps symbols"),
        ({"m": "x"}, 2, "must not depend"),
        ({"m": "b/3"}, 2, "No solution is known"),
        ({"m": "b/2"}, 1.5, "whole number"),
        ({"m": "b/2"}, 10**6, "at most"),
    ],
)
def test_bad_input_is_named(about, order, message):
    with pytest.raises(InputError, match=message):
        derive({"x": "m"}, (0, "b")).series(about, order)
