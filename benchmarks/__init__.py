"""Benchmarks of asyncreactor. `python -m benchmarks --help` lists the suites."""
