"""The fast approximations of Balestrino, Caiti, Noè and Parenti."""
