"""The saved file, and the types that its records are made of. docs/format.md defines the format.

The names of kinds and fields are a promise, and no check on them may become stricter: a file that
one release wrote opens in every later one. When a class changes, change its record's getters and
builder, and leave the fields as they are.
"""
