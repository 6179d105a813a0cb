"""SO(3), SE(2) and SE(3).

`so3`, `se2` and `se3` hold the mathematics, on tuples of one number per problem. `groups` offers the same
operations on arrays and tensors whose last axis is the element.
"""
