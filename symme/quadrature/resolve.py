"""Being replaced by `refinement`."""

from symme.quadrature.mesh import LogDensity
from symme.quadrature.refinement import COUNT, SAMPLES, assess

__all__ = ["COUNT", "SAMPLES", "LogDensity", "assess"]
