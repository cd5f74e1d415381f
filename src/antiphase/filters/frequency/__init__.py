"""Filters that adapt in the frequency domain."""
