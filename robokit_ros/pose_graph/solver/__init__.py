"""The sparse least-squares problem of a batch of graphs."""
