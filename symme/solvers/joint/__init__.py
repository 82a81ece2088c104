"""The route for two to four variables: Newton's method on tensor grids."""
