"""The IK solve as one kernel, and its launch."""
