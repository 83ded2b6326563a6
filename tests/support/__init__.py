"""Servers, processes and recording steps that the tests share."""
