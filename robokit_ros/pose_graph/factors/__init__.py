"""The kinds of factor, one file each. A new kind needs its file and its line here."""

from robokit_ros.pose_graph.factors import between, gravity, pose_prior, position_prior
from robokit_ros.pose_graph.factors.registry import register

BETWEEN = register(between.KIND)
POSE_PRIOR = register(pose_prior.KIND)
POSITION_PRIOR = register(position_prior.KIND)
GRAVITY = register(gravity.KIND)
