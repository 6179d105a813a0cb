"""Backends supply arrays, linear algebra and a way to run kernels. They know no task."""
