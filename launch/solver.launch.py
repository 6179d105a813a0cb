"""Starts the solver node: `ros2 launch robokit_ros solver.launch.py urdf:=/path/to/robot.urdf`."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import evaluate_condition_expression
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare


def solver(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    if not Path(given["params_file"]).is_file():  # launch_ros would only warn, and run on the defaults
        raise FileNotFoundError(f"params_file {given['params_file']!r} does not exist")
    overrides: dict[str, object] = {}
    if given["use_sim_time"]:
        overrides["use_sim_time"] = evaluate_condition_expression(context, [LaunchConfiguration("use_sim_time")])
    for argument, parameter in (("urdf", "robot_description"), ("srdf", "robot_description_semantic")):
        if given[argument]:
            overrides[parameter] = ParameterValue(Path(given[argument]).read_text(encoding="utf-8-sig"), value_type=str)
    if given["scene"]:
        overrides["scene_file"] = ParameterValue(str(Path(given["scene"]).absolute()), value_type=str)
    return [
        Node(
            package="robokit_ros",
            executable="solver_node",
            name=given["name"],
            namespace=given["namespace"],
            parameters=[given["params_file"], overrides],
            output="screen",
        )
    ]


def generate_launch_description() -> LaunchDescription:
    default_parameters = PathJoinSubstitution([FindPackageShare("robokit_ros"), "config", "solver.yaml"])
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value=default_parameters, description="The node's parameters"),
            DeclareLaunchArgument(
                "urdf", default_value="", description="A URDF file, in place of the robot_description topic"
            ),
            DeclareLaunchArgument("srdf", default_value="", description="An SRDF file, in place of its topic"),
            DeclareLaunchArgument("scene", default_value="", description="A YAML file of obstacles"),
            DeclareLaunchArgument("name", default_value="robokit_solver", description="The node's name"),
            DeclareLaunchArgument("namespace", default_value="", description="The node's namespace"),
            DeclareLaunchArgument("use_sim_time", default_value="", description="true to follow /clock"),
            OpaqueFunction(function=solver),
        ]
    )
