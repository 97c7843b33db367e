"""Vedette beside its peers: `python -m benchmarks --help`.

Each module here is a suite, whose `run(bench)` yields rows and tables. `harness/` times and prints
them, and `materials/` makes the inputs and engines that several share.
"""
