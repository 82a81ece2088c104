"""Derivations, step by step."""
