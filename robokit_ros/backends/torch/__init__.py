"""The PyTorch backend. Nothing outside this package imports PyTorch."""
