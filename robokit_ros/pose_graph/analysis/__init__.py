"""What can be said about a solved graph."""
