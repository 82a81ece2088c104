import contextlib
import signal
import sys

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational

from symme import InputError
from symme._core.numbers import context
from symme.problem import limits
from symme.problem.evaluation import float_table, mp_function
from symme.problem.formulas import X, as_formula, indicator, read_formula


@contextlib.contextmanager
def without_hanging(seconds=10):
    """Fail once the block has used this much processor time."""
    if not hasattr(signal, "SIGPROF"):
        yield
        return
    previous = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("The reader hangs."))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1", 2 * X**2 + 1),
        ("-x**2", -(X**2)),
        ("2^3^2*x", 512 * X),
        ("0.1*x - 1_000", X / 10 - 1000),
        ("1e-30*x", X / 10**30),
        ("0.12345678901234567890123*x", X * Rational(12345678901234567890123, 10**23)),
        ("  ln(x)\n + log10(100)", sympy.log(X) + 2),
        ("abs(x) - Abs(x - 1/3)", abs(X) - abs(X - Rational(1, 3))),
        ("e**x * cos(pi*x)", sympy.exp(X) * sympy.cos(sympy.pi * X)),
        ("chebyshevt(3, x)", 4 * X**3 - 3 * X),
        ("exp(2*log(x) - x)", X**2 * sympy.exp(-X)),
        ("legendre(2, x)", (3 * X**2 - 1) / 2),
        ("max(x - 1, 0)", sympy.Max(X - 1, 0)),
        ("0 < x <= 0.5", indicator((X > 0) & (Rational(1, 2) >= X))),
        ("x < -1 or not x < 1", indicator((X < -1) | (X >= 1))),
        ("x*(x > 2)", X * indicator(X > 2)),
    ],
)
def test_text_spells_the_expression(text, expected):
    x = np.array([0.25, 0.5, 1.0, 2.5])
    formula = read_formula(text)
    assert not formula.atoms(sympy.Float)
    assert [formula.subs(X, Rational(at)) for at in x] == [
        expected.subs(X, Rational(at)) for at in x
    ]


def test_sympy_input_gets_real_symbols_and_exact_decimals():
    x = sympy.Symbol("x", positive=True)
    assert as_formula(0.1 * x**2) == X**2 / 10
    assert as_formula(x <= 0.5) == indicator(Rational(1, 2) >= X)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y + 1", "unknown name 'y'"),
        ("zeta(x)", "calls 'zeta'"),
        ("log(x, 2)", "takes 1"),
        ("2x", "cannot be read"),
        ("", "cannot be read"),
        ("x # + 1", "#"),
        ("x and x < 1", "not a comparison"),
        ("x/0", "infinite"),
        ("(x < 1) < x", "compares a comparison"),
        ("sqrt(-1)*x", "not real"),
        ("1j", "not arithmetic"),
        ("x % 2", "not arithmetic"),
        ("chebyshevt(x, 2)", "whole degree"),
        (sympy.Symbol("t"), "unknown name 't'"),
        (sympy.Function("g")(X), "undefined function"),
        (X**1000, "power"),
        (len, "not a formula"),
    ],
)
def test_a_bad_formula_is_named(formula, cause):
    with pytest.raises(InputError, match=cause):
        as_formula(formula)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "exp(9**9*log(9))",
        "e**(9**9*log(9))",
        "exp(exp(exp(9)))",
        "2**(x + 9**9)",
        "1e999999999",
        "(x**50)**50",
        "(2*x)**9**9",
        f"x**{limits.MAX_EXPONENT + 1}",
        f"legendre({limits.MAX_DEGREE + 1}, x)",
        "chebyshevt(40, chebyshevt(40, x))",
        "x+" * limits.MAX_FORMULA_LENGTH + "x",
        "sin(" * (limits.MAX_NESTING + 1) + "x" + ")" * (limits.MAX_NESTING + 1),
        "-" * 1900 + "x",
        "(" * 900 + "x" + ")" * 900,
    ],
    ids=lambda text: text[:20],
)
def test_input_past_a_limit_is_refused_without_being_computed(text):
    with without_hanging(), pytest.raises(InputError):
        read_formula(text)


def test_input_at_the_limits_is_read():
    assert read_formula(f"x**{limits.MAX_EXPONENT}") == X**limits.MAX_EXPONENT
    assert read_formula("+".join("x" * 900)) == 900 * X
    nested = "sin(" * limits.MAX_NESTING + "x" + ")" * limits.MAX_NESTING
    assert read_formula(nested).count(sympy.sin) == limits.MAX_NESTING


@pytest.mark.parametrize(
    "template",
    [
        "open({!r}, 'w')",
        "__import__('pathlib').Path({!r}).touch()",
        "(lambda: open({!r}, 'w'))()",
        "sin([open({!r}, 'w') for _ in (1,)])",
        "sin(\"open({!r}, 'w')\")",
    ],
)
def test_text_is_never_run(template, tmp_path):
    with pytest.raises(InputError):
        read_formula(template.format(str(tmp_path / "ran")))
    assert not list(tmp_path.iterdir())


FUNCTIONS = "log exp sqrt abs sign erf sin cos tan asin acos atan sinh cosh tanh acosh atanh"
LEAVES = "x x x 0 1 2 9 -1 0.5 1/3 40 100 1e9 1e-9 1e300 9**9 pi e"
OPERATORS = "+ - * / ** ^ < <= > == != and or"


def _grow(part):
    return st.one_of(
        st.builds("({}) {} ({})".format, part, st.sampled_from(OPERATORS.split()), part),
        st.builds("{}({})".format, st.sampled_from([*FUNCTIONS.split(), "-", "not "]), part),
        st.builds(
            "{}({}, {})".format,
            st.sampled_from(["min", "max", "chebyshevt", "legendre"]),
            part,
            part,
        ),
    )


by_grammar = st.recursive(st.sampled_from(LEAVES.split()), _grow, max_leaves=12)
tokens = st.sampled_from(f"{FUNCTIONS} {LEAVES} {OPERATORS} ( ) ( ) , . [ ] ' _ : = \\".split())
by_text = st.text() | st.lists(tokens, max_size=12).map("".join)


@settings(max_examples=600)
@given(by_grammar | by_text)
def test_any_text_is_a_formula_or_an_input_error(text):
    compiled_from_text = []

    def watch(frame, event, function):
        if event == "c_call" and function in (eval, exec):
            compiled_from_text.append(frame.f_globals["__name__"])

    with without_hanging(), contextlib.suppress(InputError):
        sys.setprofile(watch)
        try:
            formula = read_formula(text)
        finally:
            sys.setprofile(None)
            assert not [name for name in compiled_from_text if "pars" in name or "symme" in name]
        assert isinstance(formula, sympy.Expr)
        assert formula.free_symbols <= {X}


def test_a_formula_stays_accurate_beside_a_singular_point():
    formulas = (read_formula("log(1 - x)"), read_formula("log(1 - x**2)"))
    expected = np.log([1e-200, 2e-200])
    origin, mp = sympy.Integer(1), context(30)
    assert float_table(formulas, np.array([-1e-200]), origin)[:, 0] == pytest.approx(expected)
    assert mp_function(formulas, mp, origin)(mp.mpf("-1e-200")) == pytest.approx(expected)


def test_mpmath_evaluation_has_the_precision_of_its_context():
    mp = context(60)
    [value] = mp_function((read_formula("exp(x/3) + pi/7 + 0.1"),), mp)(mp.mpf(1))
    assert abs(value - (mp.exp(mp.mpf(1) / 3) + mp.pi / 7 + mp.mpf("0.1"))) < 1e-58


@pytest.mark.parametrize("exponent", ["2.35781", "9.000000001", "0.1234", "1/3"])
def test_a_scaled_power_with_a_long_exponent_is_quick_and_exact(exponent):
    mp = context(60)
    expected = (10 / mp.mpf("37.3")) ** mp.mpf(exponent)
    with without_hanging():
        for base, origin in (("x/37.3", None), ("x/37.3 - 1", Rational("37.3"))):
            formulas = (read_formula(f"({base})**({exponent}) - 9"),)
            assert abs(mp_function(formulas, mp, origin)(mp.mpf(10))[0] + 9 - expected) < 1e-58
            assert float_table(formulas, np.array([10.0]), origin) == pytest.approx(
                float(expected) - 9
            )
