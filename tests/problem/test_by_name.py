"""Columns and parameters go to the variables that they name."""

import numpy as np
import pytest

import symme
from symme.problem.by_name import columns_by_name, parameters_by_name

pd = pytest.importorskip("pandas")
COLUMNS = {"y": [3.0, 4.0], "x": [1.0, 2.0]}


@pytest.mark.parametrize(
    "points",
    [
        COLUMNS,
        pd.DataFrame({"label": ["a", "b"], **COLUMNS}),
        pd.DataFrame(COLUMNS).to_records(),
        pd.DataFrame([[1, 3], [2, 4]], columns=["a", "b"]),
        pd.DataFrame([[1, 3], [2, 4]], columns=["not a name", "x"]),
        [[1, 3], [2, 4]],
    ],
)
def test_columns(points):
    assert columns_by_name(points, "xy").tolist() == [[1, 3], [2, 4]]


def test_a_row_of_a_frame():
    assert columns_by_name(pd.DataFrame(COLUMNS).iloc[1], "xy").tolist() == [2, 4]


@pytest.mark.parametrize("columns", [["y", "a"], ["x", "y", "y"], ["a", "b", "c"]])
def test_doubtful_columns_are_refused(columns):
    with pytest.raises(symme.InputError):
        columns_by_name(pd.DataFrame([range(len(columns))], columns=columns), ("x", "y"))


@pytest.mark.parametrize(
    "function",
    [
        lambda y, x: x - y,
        lambda y, /, *, x, scale=1: scale * (x - y),
        lambda a, b: a - b,
        lambda *point: point[0] - point[1],
        lambda y: -2 * y / 3,
        np.subtract,
    ],
)
def test_parameters(function):
    assert parameters_by_name(function, ("x", "y"))(np.ones(2), np.full(2, 3)).tolist() == [-2, -2]


def test_doubtful_parameters_are_refused():
    with pytest.raises(symme.InputError, match="y, t"):
        parameters_by_name(lambda y, t: y, ("x", "y"))
    with pytest.raises(symme.InputError, match="not a point"):
        symme.solve({"x*y": 0.3}, dict.fromkeys("xy", (0, 1))).expect(lambda x: x[0] * x[1])
