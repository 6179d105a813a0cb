"""Operations on a live graph, and their replies."""

from dataclasses import dataclass, field

from robokit_ros.optimizers.summary import Summary
from robokit_ros.pose_graph.live.graph import Added
from robokit_ros.requests.graphs import GraphRecord, GraphReport
from robokit_ros.requests.records import Flat, Request

UPDATE, QUERY, RESET, SAVE, LOAD = range(5)


@dataclass
class LiveRequest(Request):
    name: str = ""
    operation: int = UPDATE
    number: int = 0
    remove_keys: Flat = ()
    remove_edges: Flat = ()
    graph: GraphRecord = field(default_factory=GraphRecord)
    solve: bool = False
    file: str = ""
    odometry_key: int = 0
    odometry_pose: Flat = ()


@dataclass
class LiveReply:
    last_number: int = 0
    waiting_edges: int = 0
    added: Added | None = None  # or for a query, everything
    report: GraphReport | None = None  # if a solve ran
    is_late: bool = False  # the operation holds, but its solve could not start by the deadline

    @property
    def summaries(self) -> list[Summary]:
        return [self.report.summary] if self.report else []
