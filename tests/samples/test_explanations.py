"""What an automatic fit says of its model."""

import numpy as np

import symme
from tests.samples.test_automatic import WAVY


def test_an_automatic_fit_explains_its_terms():
    random = np.random.default_rng(0)
    density = symme.fit(WAVY, support=(0, 1))
    assert "v = 2Q(x) - 1" in density._repr_markdown_() and "v = 2Q(x) - 1" in str(density.choice)
    assert f"({len(WAVY):,} samples)" in str(density.choice)
    weighted = symme.fit(random.normal(size=50), weights=random.random(50))
    assert "effective samples" in str(weighted.choice)
