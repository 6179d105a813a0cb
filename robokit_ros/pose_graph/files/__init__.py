"""Graphs as text and as stored arrays."""
