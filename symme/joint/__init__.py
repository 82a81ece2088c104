"""Densities of two to four variables."""
