"""From a `Problem` to its `Solution`, or to the reason that there is none."""
