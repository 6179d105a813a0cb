"""What the requests of `robokit_msgs` mean, read by field name and so without ROS.

The node and `robokit-ros replay` both go through here, which is what makes a replay faithful.
"""
