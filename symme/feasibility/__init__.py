"""Proofs that no density has the stated values, or that none has the greatest entropy."""
