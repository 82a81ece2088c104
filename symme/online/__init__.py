"""Batches, sketches and tracking."""
