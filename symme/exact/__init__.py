"""The maximum-entropy density in float64, or the reason that there is none."""
