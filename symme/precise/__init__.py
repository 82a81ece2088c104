"""Solutions and checks beyond float64."""
