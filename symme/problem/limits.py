"""Sizes past which input is refused at once. docs/problems.md lists them."""

MAX_ORDER = 40
"""The highest power moment, and the highest degree of a polynomial constraint."""
MAX_DEGREE = 500
"""The highest degree of a Chebyshev or Legendre polynomial, which is never put in powers."""
MAX_CONSTRAINTS = 1000
MAX_VARIABLES = 4
MAX_TERMS = 500
"""In several variables, the terms of all the constraints and the lower powers of each."""
MAX_POINTS = 10_000_000
MAX_STATES = 2**22
"""Of several discrete variables together."""
MAX_BREAKS = 500
"""Kinks, jumps and singular points, over all the formulas of a problem."""
MAX_FORMULA_LENGTH = 2000
MAX_NESTING = 50
MAX_EXPONENT = 100
"""The largest power in a formula, nested powers multiplied."""
MAX_DIGITS = 1000
"""The most digits that a reference may be asked for."""
MAX_NUMBER_DIGITS = 4000
"""The most digits, and the largest decimal exponent, of a number."""


IRRATIONAL_DIGITS = MAX_DIGITS + 100
"""The digits to which a number such as pi is held."""


SHARP = 1e-6
"""Rounding x changes a peak of this relative width by 1e-10, so narrower ones need an origin."""
