"""Exact collision checks between a robot's links and a scene, on the CPU."""
