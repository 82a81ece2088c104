"""Weights on the rows of a table."""

import itertools
import pickle
import tracemalloc
from math import inf

import dask.array as da
import dask.dataframe as dd
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import symme
from symme import InfeasibleError, InputError


def people(count=600, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, count),
            "pay": random.lognormal(10, 1, count),
            "region": random.choice(["north", "south", "far west"], count),
            "owns home": random.random(count) < 0.4,
            "base": random.uniform(0.5, 2, count),
        }
    )


PEOPLE = people()
MEANS = {"age": 45, "log(pay)": 10.2, "region == 'north'": 0.25, "owns home": 0.5}


def normalised(weights):
    return np.asarray(weights / weights.sum())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([30, 400, 20_000]),
    st.integers(1, 6),
    st.sampled_from(["normal", "lognormal", "poisson", "rare"]),
    st.booleans(),
    st.booleans(),
)
def test_known_multipliers_are_recovered(seed, rows, width, kind, wild, with_prior):
    random = np.random.default_rng(seed)
    shape = rows, width
    draws = random.random(shape) < 3 / rows if kind == "rare" else getattr(random, kind)(size=shape)
    plain = np.vstack([draws, np.eye(width), np.eye(width), np.zeros((1, width))])
    scales = 10.0 ** random.integers(-100, 100, width) if wild else np.ones(width)
    table = (plain + wild * random.integers(-1000, 1000, width)) * scales
    slopes = random.uniform(-0.2, 1, width)
    prior = random.exponential(size=len(table)) if with_prior else None
    truth = normalised((1 if prior is None else prior) * np.exp(-plain @ slopes))
    result = symme.reweight(table, table[-1] + truth @ (table - table[-1]), prior)
    assert result.multipliers[1:] * scales == approx(slopes, abs=1e-7)
    assert result.weights == approx(truth, rel=1e-6)
    assert result.report.route == "block sums"


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.astype({"region": "category", "age": "Int64"}),
        lambda frame: frame.astype({"region": object}).to_records(),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("region").cast(pl.Categorical)),
        pa.table,
        lambda frame: dd.from_pandas(frame, npartitions=4),
    ],
)
def test_every_kind_of_frame_gives_the_same_weights(convert):
    result = symme.reweight(convert(PEOPLE), MEANS, prior="base")
    columns = np.array(
        [PEOPLE.age, np.log(PEOPLE.pay), PEOPLE.region == "north", PEOPLE["owns home"]]
    )
    assert columns @ result.weights == approx(list(MEANS.values()), rel=1e-13)
    form = normalised(PEOPLE.base) * np.exp(
        -result.multipliers[0] - result.multipliers[1:] @ columns
    )
    assert result.weights == approx(form, rel=1e-12)
    chosen = (PEOPLE.region != "north") & PEOPLE["owns home"]
    formula = "region in ('south', 'far west') and `owns home` > 0"
    assert result.expect(formula) == approx(result.weights @ chosen)


def test_what_the_result_tells():
    result = symme.reweight(PEOPLE, MEANS, prior=PEOPLE.base)
    weights = result.weights
    assert result.effective_size == approx(1 / (weights @ weights))
    assert result.entropy() == approx(stats.entropy(weights))
    assert result.relative_entropy() == approx(-stats.entropy(weights, PEOPLE.base))
    assert result.expect(lambda frame: frame.pay) == approx(weights @ PEOPLE.pay)
    table = pd.DataFrame(result.table()).set_index("constraint")
    assert table.before["age"] == approx(np.average(PEOPLE.age, weights=PEOPLE.base))
    assert table.after.to_dict() == approx(MEANS)
    assert "region == 'north'   0.25" in str(result)
    assert (pickle.loads(pickle.dumps(result)).weights == weights).all()
    before, after = result.plot().lines[1:]
    assert before.get_xdata() == approx(((table.before - table.after) / table["std"]).to_numpy())
    assert after.get_xdata() == approx(0, abs=1e-12)


def test_the_means_of_another_frame_are_targets():
    columns, other = ["pay", "age"], people(seed=1)
    for means in (other[columns].mean(), pl.from_pandas(other[columns]).mean()):
        weights = symme.reweight(PEOPLE, means).weights
        assert weights @ PEOPLE[columns].to_numpy() == approx(other[columns].mean().to_numpy())


@pytest.mark.parametrize("rows", [50, 30_000])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_collinear_columns_change_nothing(rows, kind):
    random = np.random.default_rng(rows)
    base = random.normal(size=(rows, 3)).astype(kind)
    a, b, c = base.T
    table = np.column_stack([a, b, 0.3 * a - b / 7 + 5, a, np.full(rows, 0.1, kind), c])
    truth = normalised(np.exp(base @ [0.3, -0.2, 0.1]))
    result = symme.reweight(table, means := truth @ table)
    assert result.weights == approx(truth, rel=1e-9) and not result.multipliers[3:6].any()
    with pytest.raises(InfeasibleError, match="x3 follows from x0,") as refusal:
        symme.reweight(table, means + 1e-3 * np.eye(6)[3])
    assert refusal.value.moves == approx({"x3": -1e-3})


def test_columns_that_differ_in_one_row_are_independent():
    table = np.random.default_rng(0).normal(size=(40_000, 1)).repeat(2, axis=1)
    table[12_345, 1] += 1
    assert symme.reweight(table, [0.1, 0.101]).weights[12_345] == approx(0.001)


def test_nearly_collinear_columns_go_to_the_finite_route():
    a, b = np.random.default_rng(0).integers(-100, 100, (2, 200)).astype(float)
    result = symme.reweight({"a": a, "c": a + b * 2.0**-24}, {"a": 3, "c": f"3 + 5/{2**24}"})
    assert result.report.route == "finite sum"
    assert result.weights @ np.column_stack([a, b]) == approx([3, 5], rel=1e-6)


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 3)])
def test_a_share_of_zero_gives_weights_of_zero(convert, tmp_path):
    # The other two shares leave nothing for the far west.
    means = {"region == 'north'": 0.3, "region == 'south'": 0.7, "age > 70": 0, "age": (46, 50)}
    result = symme.reweight(convert(PEOPLE), means)
    kept = ((PEOPLE.region != "far west") & (PEOPLE.age <= 70)).to_numpy()
    alone = symme.reweight(PEOPLE[kept], {"region == 'north'": 0.3, "age": 46})
    assert not result.weights[~kept].any() and result.weights[kept] == approx(alone.weights)
    assert result.table()["before"][2] == approx((PEOPLE.age > 70).mean())
    result.save(tmp_path / "w.json")
    assert symme.load(tmp_path / "w.json").weights_for(PEOPLE) == approx(result.weights, abs=1e-15)


def test_raking_multiplies_the_margins():
    cells = pd.DataFrame(itertools.product("ab", "xyz"), columns=["u", "v"])
    shares = {"u == 'a'": 0.1, "u == 'b'": 0.9, "v == 'x'": 0.2, "v == 'y'": 0.3, "'z' == v": 0.5}
    assert symme.reweight(cells, shares).weights == approx(
        np.outer([1, 9], [2, 3, 5]).ravel() / 100
    )
    with pytest.raises(InfeasibleError, match=r"must be 0\.9, not 0\.89"):
        symme.reweight(cells, shares | {"u == 'b'": 0.89})


def test_intervals_and_errors():
    held = symme.reweight(PEOPLE, {"age": (55, inf), "pay": (0, 1e6)})
    assert held.weights == approx(symme.reweight(PEOPLE, {"age": 55}).weights)
    errors = {"age": 1.0, "owns home": 0.02}
    noisy = symme.reweight(PEOPLE, {"age": 40, "owns home": 0.6}, errors=errors)
    gaps = noisy.weights @ PEOPLE[list(errors)].to_numpy(float) - [40, 0.6]
    assert ((gaps / [1.0, 0.02]) ** 2).sum() == approx(2)
    ratios = noisy.multipliers[1:] * [1.0, 0.02**2] / gaps
    assert ratios[0] == approx(ratios[1])


@pytest.mark.parametrize("frame", [PEOPLE, people(30_000), dd.from_pandas(PEOPLE, 3)])
def test_a_refusal_names_the_few_targets_that_conflict_and_their_moves(frame):
    shares = {"region == 'north'": 0.7, "region == 'south'": 0.4}
    means = {"age": 45, **shares, "log(pay)": (9, 11), "owns home": 0.5}
    with pytest.raises(InfeasibleError, match=r"at most 1, but .* a mean of 1\.1\.") as info:
        symme.reweight(frame, means)
    moves = info.value.moves
    assert "still" not in str(info.value)
    assert moves.keys() == shares.keys() and sum(moves.values()) == approx(-0.1)
    symme.reweight(frame, means | {name: shares[name] + 1.01 * moves[name] for name in moves})
    with pytest.raises(InfeasibleError):
        symme.reweight(frame, means | {name: shares[name] + 0.99 * moves[name] for name in moves})


def test_separate_conflicts_are_each_named():
    with pytest.raises(InfeasibleError) as info:
        symme.reweight(PEOPLE, {"age": (90, 95), "pay": 3e4, "owns home": -0.5})
    assert info.value.moves == approx({"age": PEOPLE.age.max() - 90, "owns home": 0.5})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PEOPLE, {"agee": 40}), "no column 'agee'. Its columns are 'age'"),
        ((PEOPLE, {"region == 'nort'": 0.2}), "label 'nort' .* 'far west', 'north', 'south'"),
        ((PEOPLE, {"region": 0.2}), "'region' does not hold real numbers"),
        ((PEOPLE, {"age == '30'": 0.2}), "'age' does not hold text"),
        ((PEOPLE, {"age + 'a'": 0.2}), "by itself"),
        ((PEOPLE, {"age.__class__": 0.2}), "not arithmetic"),
        ((PEOPLE, {"region == 'north'": "many"}), "value of region == 'north'"),
        ((PEOPLE, [40]), "each of the 5 columns"),
        ((PEOPLE, {"age": 40}, -PEOPLE.base), "prior is -.* in row 0"),
        ((PEOPLE, {"age": 40}, PEOPLE.base[::-1]), "another order"),
        ((PEOPLE, {"age": 40}, [1, 2]), "each of 600 rows"),
        ((PEOPLE[:0], {"age": 40}), "no rows"),
        (({"a": [1, None, 3]}, {"a > 2": 0.5}), "'a' has a missing value in row 1"),
        (({"a": ["x", "y", None]}, {"a == 'x'": 0.5}), "'a' has a missing value in row 2"),
        (({"a": [1, 2, 0]}, {"log(a)": 0.5}), r"log\(a\) is not .* at row 2"),
        (({"a": [1, 2], "b": [1]}, {"a": 1.5}), "same length"),
        (([[1, 2], [3, inf]], [2, 3]), "'x1' has inf in row 1"),
        ((np.ma.array([1, 2, 3], mask=[0, 1, 0]), [2]), "missing value in row 1"),
        ((da.from_array(np.array([1, 2, 3, np.nan]), 2), [2]), "missing value in row 3"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        symme.reweight(*arguments)


def test_a_formula_need_not_hold_where_the_prior_is_zero():
    result = symme.reweight({"a": [0, 1, 4]}, {"log(a)": "log(2)"}, prior=[0, 1, 5])
    assert result.weights == approx([0, 0.5, 0.5])


def test_a_saved_file_has_no_rows_and_weighs_new_ones(tmp_path):
    result = symme.reweight(people(20_000), MEANS, prior="base")
    result.save(path := tmp_path / "w.json")
    loaded = symme.load(path)
    assert path.stat().st_size < 2500 and "south" not in path.read_text()
    assert str(loaded) == str(result) and loaded.report == result.report
    assert loaded.weights_for(people(20_000)[:9]) == approx(normalised(result.weights[:9]))
    with pytest.raises(InputError, match="without its rows"):
        loaded.weights  # noqa: B018
    with pytest.raises(InputError, match="give the prior"):
        symme.reweight(PEOPLE, MEANS, PEOPLE.base).weights_for(PEOPLE)


@pytest.mark.parametrize("lazy", [False, True])
def test_memory_is_the_table_and_a_few_vectors(lazy):
    table = np.random.default_rng(0).normal(size=(100_000, 40))
    source = da.from_array(table, (5000, 40)) if lazy else table
    symme.reweight(source[:500], np.full(40, 0.01))
    tracemalloc.start()
    try:
        weights = symme.reweight(source, np.full(40, 0.05)).weights
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes / 3 and weights @ table == approx(np.full(40, 0.05), abs=1e-12)


def test_a_reference_and_a_verification():
    result = symme.reweight({"a": [0, 0.1, 0.1, 7]}, {"a": "0.03", "a > 1": 0}, prior=[1, 1, 2, 5])
    exact = symme.reference(result, digits=40)
    assert [mpmath.nstr(w, 38) for w in exact.weights] == ["0.7", "0.1", "0.2", "0.0"]
    assert symme.verify(result).digits >= 13
    wide = symme.reweight(PEOPLE[:60], MEANS | {"age": (55, 60)}, prior="base")
    assert symme.verify(wide).digits >= 12
    wide.__dict__["weights"] = normalised(wide.weights * np.linspace(1, 1 + 1e-6, 60))
    assert symme.verify(wide).digits in (5, 6)


def test_a_conflict_of_many_targets_is_thinned_and_says_that_more_remain():
    table = np.random.default_rng(0).normal(size=(3000, 30))
    with pytest.raises(InfeasibleError, match="Other combinations would still conflict") as info:
        symme.reweight(table, np.full(30, 0.9))
    few = [name for name, weight in info.value.combination.items() if weight]
    assert len(few) < 15
    with pytest.raises(InfeasibleError):
        symme.reweight(table, dict.fromkeys(few, 0.9))
