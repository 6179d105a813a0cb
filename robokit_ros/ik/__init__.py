"""Inverse kinematics for robots described by a URDF."""
