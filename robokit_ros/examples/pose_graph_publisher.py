"""Publishes a pose graph every two seconds and logs its solution. Copy it into your own package."""

import array

from rclpy.node import Node
from robokit_msgs.msg import Edges, Graph, Outcome, PoseGraphProblem, PoseGraphSolution

from robokit_ros.examples.inputs import spiral_graph
from robokit_ros.examples.publisher import spin


class PoseGraphPublisher(Node):
    def __init__(self) -> None:
        super().__init__("pose_graph_publisher")
        self._problems = self.create_publisher(PoseGraphProblem, "robokit_solver/pose_graph/problem", 10)
        self.create_subscription(PoseGraphSolution, "robokit_solver/pose_graph/solution", self._on_solution, 10)
        self.create_timer(2.0, self._publish)
        self._count = 0

    def _publish(self) -> None:
        self._count += 1
        source = spiral_graph(seed=self._count)  # stands for your front end
        # array.array is copied as one block, and a list number by number.
        edges = Edges(kind=Edges.BETWEEN, order=Edges.TRANSLATION_FIRST)
        edges.from_keys, edges.to_keys = (array.array("Q", column.tobytes()) for column in source.edges.keys.T)
        edges.measurements = array.array("d", source.edges.measurements.tobytes())
        edges.information = array.array("d", source.edges.information[0].tobytes())
        graph = Graph(edges=[edges])
        graph.keys, graph.poses = array.array("Q", source.keys.tobytes()), array.array("d", source.poses.tobytes())
        self._problems.publish(PoseGraphProblem(id=f"{self.get_name()}-{self._count}", graphs=[graph]))

    def _on_solution(self, solution: PoseGraphSolution) -> None:
        if not solution.id.startswith(self.get_name()):
            return  # the topic carries everybody's solutions
        if solution.outcome.code != Outcome.HANDLED:
            self.get_logger().error(f"{solution.id}: {solution.outcome.error}")
            return
        report = solution.convergence
        costs = f"cost {report.initial_cost[0]:.4g} → {report.final_cost[0]:.4g}"
        self.get_logger().info(f"{solution.id}: {report.reasons[report.status[0]]}, {costs}")


if __name__ == "__main__":
    spin(PoseGraphPublisher)
