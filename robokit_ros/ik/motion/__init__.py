"""Motion over time, built on IK."""
