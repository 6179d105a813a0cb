"""Starts the solver with the demo arm, and the two example publishers."""

from importlib.resources import files

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare


def generate_launch_description() -> LaunchDescription:
    solver = PathJoinSubstitution([FindPackageShare("robokit_ros"), "launch", "solver.launch.py"])
    urdf = str(files("robokit_ros.examples") / "arm.urdf")
    return LaunchDescription(
        [
            IncludeLaunchDescription(PythonLaunchDescriptionSource(solver), launch_arguments={"urdf": urdf}.items()),
            Node(package="robokit_ros", executable="pose_graph_publisher", output="screen"),
            Node(package="robokit_ros", executable="ik_publisher", output="screen"),
        ]
    )
