"""What the node publishes on standard topics."""
