"""Solving when some edges are false."""
