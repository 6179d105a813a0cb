"""One source for every target: code whose values mean "one number per problem".

A function marked `@shared` uses only operators and this package's primitives. Called from Python it runs
on floats, NumPy arrays or torch tensors. Called from a kernel it is compiled, for SIMD lanes on the CPU
or for one thread per lane on CUDA. docs/kernels.md is the guide.
"""
