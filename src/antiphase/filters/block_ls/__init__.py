"""Least squares in blocks, for long filters."""
