"""The methods that a reference has on an interval, and on points."""

import mpmath
import pytest

import symme


def test_a_reference_has_an_interval_and_on_points_a_pmf():
    normal = symme.reference([1, 0, 1], digits=30)
    with mpmath.workdps(40):
        end = mpmath.sqrt(2) * mpmath.erfinv("0.95")
        lower, upper = normal.interval("0.95")
        assert max(abs(lower + end), abs(upper - end), abs(normal.median())) < 1e-29
    assert not hasattr(normal, "pmf")
    coin = symme.reference({"x": "1/4"}, points=[0, 1], digits=20)
    assert coin.pmf([0, 1, 2]) == pytest.approx([0.75, 0.25, 0])
