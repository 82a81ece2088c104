"""Arithmetic, linear algebra, compilation and threads, with no knowledge of densities."""
