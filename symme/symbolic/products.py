"""Moved."""

from symme._core.products import dot

__all__ = ["dot"]
