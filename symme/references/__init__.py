"""Solutions, audits and proofs beyond float64."""
