"""The public pose graph."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from robokit_ros.errors import InputError
from robokit_ros.files import PathLike, replacing
from robokit_ros.inputs import as_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.pose_graph.files.reader import parse_graph
from robokit_ros.pose_graph.files.writer import g2o_lines, tum_lines
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.model.variables import check_poses
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.solve import optimize_graphs


class PoseGraph(GraphData):
    """Poses in SE(3), or in SE(2) if `planar`, and the measurements among them."""

    @classmethod
    def load(
        cls, path: PathLike, rotation_information: str = "radians", ignore_tags: Collection[str] = ()
    ) -> "PoseGraph":
        """Read a g2o or TORO file.

        Its rotation weights are for radians, as GTSAM reads them, or for a "quaternion", as g2o does.
        """
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        try:
            return parse_graph(text, cls, rotation_information, ignore_tags)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def save(self, path: PathLike, poses: Any = None) -> None:
        """Write a g2o file, with other `poses` (such as a result's) in place of the guesses if given.

        A name that ends in .tum gets only the trajectory, in that format.
        """
        is_tum = Path(path).suffix.lower() == ".tum"
        rows = self.poses if poses is None else poses
        if is_tum or poses is not None:  # only a g2o file can do without guesses
            rows = self.checked_poses(rows)
        with replacing(path) as file:
            file.writelines(tum_lines(self.keys, rows) if is_tum else g2o_lines(self, rows))

    def optimize(self, **options: Any) -> GraphResult:
        """Solve, leaving the graph unchanged. Keywords are `GraphOptions`, `cancel` and `progress`."""
        return optimize_graphs([self], **options)[0]

    def checked_poses(self, poses: Any) -> Array:
        rows = as_rows(poses, "poses", (self.group.size,), len(self.keys))
        check_poses(self.group, rows, lambda row: f"pose {self.keys[row]}")
        return rows
