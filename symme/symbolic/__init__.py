"""The mathematics, derived by SymPy."""
