"""Moments in the containers of other libraries."""

import pytest

import symme


def test_moments_may_come_in_a_frame_or_from_arrow():
    pandas, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    moments = [1, 0.4, 0.2]
    expected = symme.solve(moments, (0, 1)).pdf(0.3)
    for held in (pandas.DataFrame({"x": moments}), arrow.array(moments)):
        assert symme.solve(held, (0, 1)).pdf(0.3) == pytest.approx(expected, rel=1e-12)
