"""Figures of results. A result names its drawings in `_drawings`; only drawing needs matplotlib."""
