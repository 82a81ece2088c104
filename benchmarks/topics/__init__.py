"""One module to a topic. A new module is found by its name."""
