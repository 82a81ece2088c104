"""Columns go to the variables that they name."""

import numpy as np
import pytest

import symme
from symme.problem.by_name import columns_by_name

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


def test_a_fit_to_a_frame_keeps_its_names():
    z = np.random.default_rng(0).normal(size=(2, 200))
    frame = pd.DataFrame({"y": z[0], "x": z[1] + 10})
    d = symme.fit(frame, 2)
    assert d.expect(lambda x, y: x) == pytest.approx(frame.x.mean())
    assert d.pdf(frame[["x", "y"]]) == pytest.approx(d.pdf(frame.to_numpy()))
