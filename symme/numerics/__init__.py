"""Quadrature, bases, Newton's method and the compiled kernels."""
