"""What IK aims for. A goal is a term with rows of its own in the residual."""
