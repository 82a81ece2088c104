"""Which results can be drawn."""

import numpy as np
import pytest

import symme


def test_only_what_has_a_density_has_a_plot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert not hasattr(symme.MomentSketch(2), "plot") and not hasattr(symme.derive(["x"]), "plot")
    tracker = symme.Tracker(2, (0, 1), window=50)
    for x in np.random.default_rng(0).beta(2, 5, 50):
        tracker.update(x)
    x, y = tracker.plot().lines[0].get_data()
    pyplot.close()
    assert y[1:-1] == pytest.approx(tracker.density.pdf(x[1:-1]))
