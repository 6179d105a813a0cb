"""Requests and replies as plain records, and what they mean. Nothing here knows ROS.

The node and `robokit-ros replay` both go through here, which is what makes a replay faithful.
"""
