"""Timings of symme beside its peers: `python -m benchmarks [topic ...]`.

A topic is a module of `benchmarks.topics` whose `run(random)` yields `harness.Table`s.
"""
