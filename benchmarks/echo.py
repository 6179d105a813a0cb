"""A plain rclpy node, as the baseline. It answers with the replies that a folder holds, and solves nothing."""

import sys
from pathlib import Path

import rclpy
from lifecycle_msgs.srv import GetState
from rclpy.serialization import deserialize_message
from robokit_msgs.srv import SolveIK, SolvePoseGraph

SERVICES = {"solve_ik": SolveIK, "solve_pose_graph": SolvePoseGraph}

if __name__ == "__main__":
    rclpy.init(args=[])
    node = rclpy.create_node("robokit_solver", namespace=sys.argv[1], start_parameter_services=False)
    node.create_service(GetState, "~/empty", lambda _, response: response)
    for path in Path(sys.argv[2]).iterdir():
        reply = deserialize_message(path.read_bytes(), SERVICES[path.name].Response)
        node.create_service(SERVICES[path.name], f"~/{path.name}", lambda *_, reply=reply: reply)
    rclpy.spin(node)
