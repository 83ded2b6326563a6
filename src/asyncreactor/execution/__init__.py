"""Drives one run: takes its lease, folds its journal, and goes on from there.

A `Driver` owns the lease. Its `Execution`, always called `x`, is what the run's activities share.
An `Activity` is one node at one path, and knows how to go forward and how to roll back.
"""
