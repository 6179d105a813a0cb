"""A robot's model and kinematics. It knows no solver."""
