"""`solve_many`: one problem for each row, on threads or on Dask."""
