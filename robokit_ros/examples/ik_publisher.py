"""Publishes a batch of IK targets every two seconds and logs its solution. Copy it into your own package."""

import array

import numpy as np
from rclpy.node import Node
from robokit_msgs.msg import Chain, IKProblem, IKSolution, Outcome

from robokit_ros.examples.publisher import spin


class IKPublisher(Node):
    def __init__(self) -> None:
        super().__init__("ik_publisher")
        self._problems = self.create_publisher(IKProblem, "robokit_solver/ik/problem", 10)
        self.create_subscription(IKSolution, "robokit_solver/ik/solution", self._on_solution, 10)
        self.create_timer(2.0, self._publish)
        self._count = 0

    def _publish(self) -> None:
        self._count += 1
        positions = np.random.default_rng(self._count).uniform([0.3, -0.3, 0.0], [0.55, 0.3, 0.3], (1000, 3))
        pointing_down = np.tile([0.0, 1.0, 0.0, 0.0], (len(positions), 1))
        problem = IKProblem(id=f"{self.get_name()}-{self._count}", chain=Chain(base="base", tips=["tool"]))
        problem.targets = array.array("d", np.hstack([positions, pointing_down]).tobytes())
        self._problems.publish(problem)

    def _on_solution(self, solution: IKSolution) -> None:
        if not solution.id.startswith(self.get_name()):
            return  # the topic carries everybody's solutions
        if solution.outcome.code != Outcome.HANDLED:
            self.get_logger().error(f"{solution.id}: {solution.outcome.error}")
            return
        self.get_logger().info(f"{solution.id}: {sum(solution.success)} of {len(solution.success)} targets solved")


if __name__ == "__main__":
    spin(IKPublisher)
