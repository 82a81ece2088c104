"""Sketches and trackers, which follow a stream of samples."""
