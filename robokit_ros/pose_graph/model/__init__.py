"""What a graph holds, and how a batch of graphs is numbered."""
