"""Files: reading tables of samples, and saving and loading results."""
