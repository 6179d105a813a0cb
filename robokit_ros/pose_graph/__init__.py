"""Pose graphs in SE(3) and SE(2)."""
