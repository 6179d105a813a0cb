"""Graphs that grow, and their journal on disk."""
