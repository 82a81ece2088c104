"""The records of a saved file, as docs/format.md defines them, and their map to the classes.

The names of kinds and fields are a promise, and no check here may become stricter: a file
that one release wrote opens in every later one. When a class changes, change its getters and its
builder, and leave the record as it is.
"""
