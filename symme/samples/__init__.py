"""`fit`: densities from samples, of a given order or of one that the samples choose."""
