"""Rules, meshes, error estimates and integrals, with no knowledge of a problem."""
