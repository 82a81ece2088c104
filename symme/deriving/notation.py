"""Moved."""

from symme.symbolic.notation import latex

__all__ = ["latex"]
