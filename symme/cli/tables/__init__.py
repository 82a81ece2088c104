"""Columns of numbers from the files that the command reads."""
