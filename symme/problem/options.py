"""Reading the options that are not numbers."""

from collections.abc import Collection
from typing import Any

import numpy as np

from symme.errors import InputError


def read_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is one of {', '.join(map(repr, choices))}; not {value!r:.60}.")
    return value


def read_random(random_state: Any) -> np.random.Generator:
    """As in SciPy, the default follows NumPy's global state."""
    source: Any = np.random if random_state is None else random_state
    try:
        if hasattr(source, "randint"):
            source = source.randint(2**31, size=4)
        return np.random.default_rng(source)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state is a seed from 0 up or a generator, not {random_state!r:.60}."
        ) from None
