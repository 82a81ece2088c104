"""Sketches and trackers that the first release pickled still open, and go on as new ones do."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from symme import MomentSketch, Tracker

FOLDER = Path(__file__).parent / "pickles"
X = np.random.default_rng(0).beta(2, 3, 300)

# The 0.9 quantile that the first release gave for each.
SKETCHES = {
    "sketch": 0.6548208524655791,
    "sketch-support": 0.7179761458514888,
    "sketch-imported": 0.6548208524655792,
}
TRACKERS = {
    "tracker-window": 0.6253808630114353,
    "tracker-forgetting": 0.6547724387514349,
    "tracker-solved": 0.6253808630114353,
    "tracker-crowded": 0.3038821745063421,
    "tracker-empty": 0.9,
}


def opened(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", SKETCHES)
def test_an_old_sketch(name):
    sketch = opened(name)
    assert sketch.solve(4, (0, 1)).ppf(0.9) == pytest.approx(SKETCHES[name], rel=1e-10)
    state = sketch.to_dict()
    assert (state["doubt"] is not None) == (name == "sketch-imported")
    assert name != "sketch-support" or state["support"] == ["-1/3", "inf"]
    assert sketch.update(X).to_dict() == MomentSketch.from_dict(state).update(X).to_dict()


@pytest.mark.parametrize("name", TRACKERS)
def test_an_old_tracker(name):
    assert opened(name).density.ppf(0.9) == pytest.approx(TRACKERS[name], rel=1e-10)


def test_an_old_tracker_keeps_its_window():
    old, new = opened("tracker-solved"), Tracker(4, (0, 1), window=100)
    for sample in X:
        new.update(sample)
    for sample in X[:30]:
        old.update(sample), new.update(sample)
    assert old.interval() == pytest.approx(new.interval(), rel=1e-10)


def test_they_open_before_symme_is_imported():
    program = "import pickle, sys; [print(pickle.load(open(p, 'rb'))) for p in sys.argv[1:]]"
    paths = [FOLDER / "sketch-support.pickle", FOLDER / "tracker-crowded.pickle"]
    shown = subprocess.check_output([sys.executable, "-c", program, *paths], text=True)
    assert shown.count("300 samples") == 2
