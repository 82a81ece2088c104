import json
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from math import inf, pi

import mpmath
import pytest
import sympy

import derivations
import symme
from symme import InputError, derive
from symme.cli import derive as command
from symme.cli import main
from symme.deriving.document import Document

HALF = {"support": (0, inf)}
# Stated numbers, where test_rules.py has symbols.
# The family, whether elimination finds every multiplier, and the problem.
FAMILIES = [
    ("uniform", True, {}, {"support": (-1, 3)}),
    ("exponential", True, {"x": -3}, {"support": (-inf, -1)}),
    ("truncated exponential", False, {"x": "2.3"}, {"support": (1, 3)}),
    ("normal", True, {"x": 1, "x**2": 3}, {}),
    ("normal", True, {"x": 2}, {"prior": "exp(-x**2/2)"}),
    ("truncated normal", False, {"x": "0.45", "x**2": "0.33"}, {"support": (0, 1)}),
    ("Laplace", True, {"abs(2*x - 1)": 3}, {}),
    ("asymmetric Laplace", True, {"x": 1, "abs(x)": 2}, {}),
    ("generalised normal", True, {"abs(x - 1)**3": 2}, {}),
    ("generalised normal", True, {"abs(2*x)**1.23456789": "0.77"}, {}),
    ("Pareto", True, {"log(x)": "0.793147181"}, {"support": (2, inf)}),
    ("gamma", False, {"x": 2, "log(x)": "0.4"}, HALF),
    ("gamma", True, {"x": 2}, {**HALF, "prior": "3*x**2*exp(-x)"}),
    ("beta", False, {"log(x)": -1}, {"support": (0, 1), "prior": "x*(1 - x)**2"}),
    ("beta", False, {"log(2*x - 2)": "0.4", "log(3 - x)": "-0.1"}, {"support": (1, 3)}),
    ("lognormal", True, {"log(x)": 1, "log(x)**2": "1.25"}, HALF),
    ("truncated geometric", False, {"x": "4.5"}, {"points": range(1, 7)}),
    (None, True, {"x": 1}, {"points": ["2.5", 0], "prior": [2, 1]}),
]


def assert_agrees(derivation, reference):
    closed = derivation.closed_form
    with mpmath.workdps(40):
        numbers = [sympy.Float(str(mpmath.mpf(value)), 40) for value in reference.multipliers]
    at = dict(zip(derivation.multipliers, numbers, strict=True))
    gaps = [
        sympy.log(closed.partition) - numbers[0],
        closed.relative_entropy - derivation.relative_entropy,
    ]
    gaps += [mean - value for mean, value in zip(closed.means, derivation.values, strict=True)]
    gaps += [name - value for name, value in (closed.multipliers or closed.solved).items()]
    gaps += [equation.lhs - equation.rhs for equation in closed.remaining]
    gaps.append((closed.density / derivation.density - 1).subs(derivation.variables[0], "5/2"))
    assert max(abs(gap.xreplace(at).doit().evalf(30)) for gap in gaps) < 1e-20
    assert closed.conditions.subs(at) == closed.admissible == sympy.true


@pytest.mark.parametrize(("family", "solvable", "constraints", "domain"), FAMILIES)
def test_closed_forms_agree_with_the_reference(family, solvable, constraints, domain):
    derivation = derive(constraints, **domain)
    assert derivation.closed_form.family == family
    assert (derivation.closed_form.multipliers is not None) == solvable
    assert_agrees(derivation, symme.reference(constraints, **domain, digits=25))


def test_an_endless_geometric_agrees_with_a_long_one():
    derivation = derive({"x": "4.5"}, points=[3, 4, ...])
    assert derivation.closed_form.family == "geometric"
    assert_agrees(derivation, symme.reference({"x": "4.5"}, points=range(3, 200), digits=25))


def test_poisson_from_its_prior():
    x, mean = sympy.symbols("x m", positive=True)
    closed = derive({"x": mean}, points=sympy.S.Naturals0, prior=1 / sympy.factorial(x)).closed_form
    assert closed.family == "Poisson"
    assert list(closed.multipliers.values()) == [mean, -sympy.log(mean)]


def test_the_users_own_symbols_are_kept():
    m, nu = sympy.symbols("m nu")
    closed = derive({"log(x)": nu}, (m, inf)).closed_form
    general = [value.subs({m: 2, nu: 1}) for value in closed.multipliers.values()]
    stated = derive({"log(x)": 1}, (2, inf)).closed_form.multipliers.values()
    assert list(map(float, general)) == pytest.approx(list(map(float, stated)), rel=1e-14)


def test_two_variables_give_the_inverse_covariance():
    constraints = {"x**2": 2, "y**2": 3, "x*y": 1}
    closed = derive(constraints, {"x": None, "y": None}).closed_form
    precision = sympy.Matrix([[2, 1], [1, 3]]).inv()
    level, *others = closed.multipliers.values()
    assert others == [precision[0, 0] / 2, precision[1, 1] / 2, precision[0, 1]]
    assert float(level) == pytest.approx(float(sympy.log(2 * sympy.pi * sympy.sqrt(5))))


def test_newton_steps_on_the_unevaluated_sums_reach_the_solution():
    problem = {"constraints": {"x": 2, "x <= 1": "0.4"}, "points": [0, 1, 3, 7]}
    derivation = derive(**problem)
    step, at = derivation.newton_step, sympy.zeros(2, 1)
    gradient, hessian = (m.doit() for m in (derivation.gradient, derivation.hessian))
    assert step.shape == (2, 1)
    for _ in range(7):
        values = dict(zip(derivation.multipliers[1:], at, strict=True))
        at -= hessian.xreplace(values).evalf().solve(gradient.xreplace(values).evalf())
    assert list(map(float, at)) == pytest.approx(symme.solve(**problem).multipliers[1:], rel=1e-9)


@pytest.mark.parametrize(
    ("constraints", "domain"),
    [
        ([1, 0, -1], {}),
        ([1, 1, 1], {}),
        ({"x": -2}, HALF),
        ({"x": -2}, {"points": [0, ...]}),
        ({"x": 7}, {"points": range(1, 7)}),
        ({"x": 6}, {"points": range(1, 7)}),
        ({"x": 50}, {"points": range(1, 50)}),
        ({"x": "2.5"}, {"points": [1, 2, 3], "prior": [1, 1, 0]}),
        ({"x": "1.5", "x**2": "2.4"}, {"points": range(4)}),
        ({"x": 2, "log(x)": 1}, HALF),
        ({"x": "0.5", "x**2": "0.6"}, {"support": (0, 1)}),
        ({"x": 1, "x**2": "2.1"}, HALF),
        ({"x**2": 1, "x**4": "3.1"}, {}),
        ({"x": "0.3", "x < 1": "0.6"}, HALF),
        ({"x": 1, "2*x": 3}, HALF),
        ({"x": 2}, {"points": [1]}),
        ({"x": 1, "1/x": "0.9", "log(x)": 0}, HALF),
        ({"log(x)": "-0.5", "log(1 - x)": "-0.5"}, {"support": (0, 1)}),
        ({"cos(x)": "0.8", "sin(x)": "0.7"}, {"support": (-pi, pi)}),
        ({"x**2": 1, "y**2": 1, "x*y": 2}, {"support": {"x": None, "y": None}}),
    ],
)
def test_impossible_values_get_no_multipliers(constraints, domain):
    derivation = derive(constraints, **domain)
    assert derivation.closed_form.multipliers is None
    assert derivation.closed_form.admissible == sympy.false
    assert "no solution" in derivation.to_markdown()


@pytest.mark.parametrize(
    ("constraints", "domain"),
    [
        (["x", "x**2", "x**3", "x**4"], {}),
        (["(x + a + b + c + d)**90", "sin(exp(x))"], {}),
        ([f"x <= {n}" for n in range(1, 31)], {"support": (0, 40)}),
        (["abs(x)**1e-9"], {}),
        (["cos(x)"], {"support": (0, 1)}),
        (["log(x)"], {"support": (-2, -1)}),
    ],
)
def test_without_a_closed_form_the_integrals_stay(constraints, domain):
    derivation = derive(constraints, **domain)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: derivation.closed_form).result() is None
    assert r"\int" in derivation.to_markdown()
    assert derivation.diverges is None


@pytest.mark.parametrize(
    ("constraints", "domain"),
    [
        ([], HALF),
        (["x"], {}),
        (["x", "x**3"], {}),
        (["sin(x)", "x < 1"], HALF),
        (["log(x)"], HALF),
        (["1/x"], HALF),
        (["max(x, 0)"], {}),
        (["x"], {**HALF, "prior": "1/x"}),
        (["x"], {"points": [0, ...], "prior": "factorial(x)"}),
    ],
)
def test_a_divergent_partition_function_is_named(constraints, domain):
    derivation = derive(constraints, **domain)
    assert derivation.diverges and derivation.closed_form is None
    text = derivation.to_markdown()
    assert "diverges for all" in text and "Newton" not in text


def test_an_odd_degree_is_named():
    assert r"diverges unless $`\lambda_{3} = 0`$" in derive([1, 0, 1, "m"]).to_markdown(brief=True)


def test_existence_that_is_not_known_is_not_claimed():
    derivation = derive({"x": 2, "1/x": 1, "log(x)": "0.3"}, **HALF)
    assert derivation.closed_form.admissible is None
    assert "not decided" in derivation.to_markdown(brief=True)


def test_an_assumption_is_not_a_condition_for_existence():
    derivation = derive({"log(1 + x**2/g**2)": "2*log(2)"})
    closed = derivation.closed_form
    assert (str(closed.assumptions), closed.admissible) == ("g > 0", sympy.true)
    assert "Assume" in derivation.to_markdown(brief=True)


@pytest.mark.parametrize(
    "domain", [{"points": ["E", "2*E"]}, {"support": {"x": (0, 1), "y": (0, "1 - x")}}]
)
def test_symbolic_points_and_dependent_ends_are_saved(domain, tmp_path):
    derivation = derive(["x" if "points" in domain else "log(y)"], **domain)
    derivation.save(tmp_path / "derivation.json")
    loaded = symme.load(tmp_path / "derivation.json")
    assert loaded.closed_form and loaded.to_markdown() == derivation.to_markdown()


@pytest.mark.parametrize(("constraints", "support"), [({"x": 0}, (-1, 1)), ([1, 1, "4/3"], (0, 2))])
def test_a_root_where_the_formula_is_a_limit(constraints, support):
    closed = derive(constraints, support).closed_form
    level, *others = closed.multipliers.values()
    assert (level, set(others), closed.density) == (sympy.log(2), {0}, sympy.S.Half)


def test_the_condition_for_existence_takes_any_numbers():
    derivation = derive(["x", "log(x)"], **HALF)
    cases = (dict(zip(derivation.values, pair, strict=True)) for pair in [(-1, 0), (2, 1), (3, 1)])
    assert [derivation.closed_form.admissible.subs(at) for at in cases] == [False, False, True]


def test_the_edge_of_the_half_line_normal_is_the_exponential():
    assert derive([1, 3, 18], **HALF).closed_form.admissible == sympy.true


def test_shannons_entropy_is_apart_from_the_relative_entropy():
    closed = derive({"x": 2}, prior="exp(-x**2/2)/sqrt(2*pi)").closed_form
    assert closed.relative_entropy == -2
    entropy = sympy.lambdify((), closed.entropy, "mpmath")()
    assert float(entropy) == pytest.approx(float(sympy.log(2 * pi * sympy.E) / 2))
    closed = derive({"x": "1/4"}, points=[0, 1], prior=[1, 4]).closed_form
    shannon = -(sympy.log(0.25) + 3 * sympy.log(0.75)) / 4
    assert float(closed.entropy.doit()) == pytest.approx(float(shannon))


def test_results_read_as_in_a_textbook():
    x, mu, nu, energy = sympy.symbols("x mu nu E", real=True)
    poisson = derive({"x": "mu"}, points=[0, 1, ...], prior="1/factorial(x)").closed_form
    assert poisson.density == mu**x * sympy.exp(-mu) / sympy.factorial(x)
    reduced = derive({"x": "mu", "log(x)": "nu"}, **HALF).closed_form.reduced
    (alpha,), (equation,) = reduced.unknowns, reduced.equations
    assert equation.args == (sympy.log(alpha) - sympy.digamma(alpha), sympy.log(mu) - nu)
    assert derive({"x": "E"}, **HALF).closed_form.entropy == 1 + sympy.log(energy)
    plane = derive(["x", "y", "x**2", "x*y", "y**2"], {"x": None, "y": None})
    assert r"1 + \log 2 \pi + \tfrac{1}{2} \log \det" in plane.to_latex(brief=True)
    assert "Put" not in derive(["abs(x)**3"]).to_markdown().partition("Closed form")[2]


def test_names_print_as_themselves():
    text = derive({"x/local": "that", "log(x)": "S"}, **HALF).to_latex()
    assert r"\mathit{local}" in text and r"\mathit{that}" in text
    assert r"\mathsf{S}_{\max}" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraints": "x"}, "list of formulas"),
        ({"constraints": ["y"]}, "does not depend on x"),
        ({"constraints": ["__import__('os')"]}, "formula"),
        ({"constraints": {"x": "x"}}, "must not depend"),
        ({"constraints": {"x": inf}}, "finite"),
        ({"constraints": ["x*a_1"]}, "uses the name a_1"),
        ({"constraints": {"x": sympy.Symbol(r"\input{a}")}}, "cannot be typeset"),
        ({"constraints": ["x"], "support": (1, 0)}, "empty"),
        ({"constraints": [], "support": {"x": (0, "y"), "y": (0, 1)}}, "a later one"),
        ({"constraints": [], "support": {"x": (0, 2), "y": (0, "1 - x")}}, "reversed"),
        ({"constraints": ["x"], "points": ["a", "a"]}, "listed twice"),
        ({"constraints": ["x"], "points": ["a", "x"]}, "must not depend"),
        ({"constraints": ["x"], "points": ["a", "b"], "prior": [1]}, "each of 2"),
        ({"constraints": ["x"], "points": [0, 2, ...]}, "consecutive"),
        ({"constraints": ["x"], "points": range(0, 10**9, 2)}, "at most"),
        ({"constraints": ["x"], "points": [0, ...], "prior": [1, 2]}, "prior as a formula"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        derive(**arguments)


def test_printing_does_not_evaluate_a_sum(monkeypatch):
    monkeypatch.setattr(sympy.Sum, "euler_maclaurin", lambda *_, **__: pytest.fail("evaluated"))
    derivation = derive(["x"], points=[10**9, ...], prior="2**(-x)")
    assert r"\sum" in derivation.to_latex()
    assert "Sum" in str(derivation.lagrangian)


def test_a_false_equality_is_not_displayed():
    x = sympy.Symbol("x")
    assert "= x^{2} + x" in Document("").checked(x * (x + 1), x**2 + x).to_markdown()
    with pytest.raises(ArithmeticError):
        Document("").checked(x * (x + 1), x**2)


def test_markdown_avoids_what_github_rejects():
    derivation = derive(["x", "x**2"], (0, inf))
    text = derivation.to_markdown("<b>*a*_b")
    assert text.startswith(r"# \<b\>\*a\*\_b")
    assert not any(bad in text.partition("\n")[2] for bad in ("operatorname", "<", ">", "$$"))
    assert "$$" in derivation._repr_markdown_()


@pytest.mark.parametrize("example", command.EXAMPLES)
def test_the_commands_examples_run(example, capsys):
    assert main(shlex.split(example)[1:]) == 0
    printed = capsys.readouterr().out
    if "--json" in example:
        assert json.loads(printed)["closed_form"]["family"] == "geometric"
    else:
        assert ("Lagrangian" in printed) == ("--brief" not in example)
        assert printed.startswith("\\documentclass" if "--latex" in example else "# ")


@pytest.mark.parametrize("script", derivations.scripts())
def test_documents_are_up_to_date(script):
    for path, text in derivations.render(script).items():
        assert path.read_text(encoding="utf-8") == text, "Run `python -m derivations`."


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    awkward = derive(["x <= 1/2 or x > a_b_c", "max(x, 1)"], points=[0, 0.5, 3], prior=[1, 2, 3])
    texts = [path.read_text(encoding="utf-8") for path in derivations.FOLDER.glob("*.tex")]
    texts.append(awkward.to_latex(r"100% \undefined {#&_^~$ λ"))
    texts.append(derive(["cos(x)", "x*y"], {"x": (-pi, pi), "y": (0, 1)}, prior="y").to_latex())
    for text in texts:
        (tmp_path / "page.tex").write_text(text, encoding="utf-8")
        arguments = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "page"]
        run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-800:]
