"""Reads an op file: its YAML, signatures and formulas, each with its place in the file."""
