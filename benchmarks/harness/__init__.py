"""Servers, child processes and environments that the suites set up."""
