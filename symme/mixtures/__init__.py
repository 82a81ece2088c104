"""Gaussian mixtures: one likelihood kernel, and three searches over it."""
