"""Markdown tables and an SVG chart, made from a results file."""
