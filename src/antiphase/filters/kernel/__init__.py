"""Kernel adaptive filters."""
