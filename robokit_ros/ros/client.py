"""The library's calls and results, through a running node."""

import math
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from robokit_msgs import msg, srv

from robokit_ros.collision.scene import Scene
from robokit_ros.errors import InputError, NodeError, RobokitError
from robokit_ros.ik.goals.arguments import FreeAxes, shaped_targets
from robokit_ros.ik.options import IKOptions
from robokit_ros.ik.result import IKResult
from robokit_ros.inputs import as_floats, as_keys
from robokit_ros.lanes.jit import Array
from robokit_ros.options import Spec
from robokit_ros.pose_graph.model.contents import GraphData
from robokit_ros.pose_graph.options import GraphOptions
from robokit_ros.pose_graph.result import GraphResult
from robokit_ros.pose_graph.solve import DEFAULT_OPTIONS, check_graphs
from robokit_ros.ros.convert import graphs as graph_messages
from robokit_ros.ros.convert import ik as ik_messages
from robokit_ros.ros.convert.common import flat, flat_keys, option_messages, read_convergence
from robokit_ros.ros.convert.scene import scene_message
from robokit_ros.ros.settings import NODE_NAME

_SERVICES = {
    "solve_pose_graph": srv.SolvePoseGraph,
    "solve_ik": srv.SolveIK,
    "forward_kinematics": srv.ForwardKinematics,
    "update_graph": srv.UpdateGraph,
    "update_scene": srv.UpdateScene,
}
_SETTLING_SECONDS = 0.5  # for a restarted node's services to be matched
_NUMBER, _COUNT = Spec(int, "", minimum=0, maximum=2**63), Spec(int, "", minimum=1, maximum=2**31)
_MODES = {
    "any": msg.IKProblem.ANY,
    "nearest": msg.IKProblem.NEAREST,
    "distinct": msg.IKProblem.DISTINCT,
    "sequence": msg.IKProblem.SEQUENCE,
}


class SolverClient:
    """Calls block, may overlap from several threads, and work inside the caller's own callbacks.

    With `node`, the client shares its context, namespace and remappings; without, it starts rclpy itself.
    It waits up to `timeout` seconds for the solver to appear, and as long past a request's deadline for its reply.
    A request that is refused or lost raises `InputError` or `NodeError`, with `can_resend` and `last_number`.
    Other keywords of a call are solver options.
    """

    def __init__(self, node: Node | None = None, solver: str = NODE_NAME, timeout: float = 300.0) -> None:
        self._owns_context = node is None
        self._context = rclpy.Context() if node is None else node.context
        if node is None:
            rclpy.init(context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        # A node and a thread of its own, because the caller's executor may be the one that is waiting.
        self._node = Node(
            f"_robokit_client_{secrets.token_hex(4)}",
            context=self._context,
            use_global_arguments=node is None,
            start_parameter_services=False,
            enable_rosout=False,
        )
        self._clients = {
            name: self._node.create_client(
                kind, (node or self._node).resolve_service_name(f"{solver}/{name}"), qos_profile=QoSProfile(depth=1000)
            )
            for name, kind in _SERVICES.items()
        }
        self._timeout, self._restarted = timeout, -math.inf
        self._instance: msg.Instance | None = None
        self._node.create_subscription(
            msg.Instance,
            (node or self._node).resolve_topic_name(f"{solver}/instance"),
            self._on_instance,
            QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
        )
        self._executor, self._is_open = SingleThreadedExecutor(context=self._context), True
        self._executor.add_node(self._node)
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()
        give_up = time.monotonic() + timeout
        while not (self._instance and self._context.ok() and all(c.service_is_ready() for c in self._clients.values())):
            if time.monotonic() > give_up or not self._context.ok():
                self.close()
                raise NodeError(f"no solver node named {solver!r} appeared within {timeout:g} s")
            time.sleep(0.02)

    def __enter__(self) -> "SolverClient":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            if self._context.ok():
                self._executor.create_task(lambda: None)  # a wake alone does not end a turn
            self._thread.join()
            self._executor.shutdown()
            self._node.destroy_node()
            if self._owns_context:
                self._context.try_shutdown()

    def optimize(self, graph: GraphData, deadline: float = 0.0, **options: Any) -> GraphResult:
        return self.optimize_graphs([graph], deadline, **options)[0]

    def optimize_graphs(self, graphs: Sequence[GraphData], deadline: float = 0.0, **options: Any) -> list[GraphResult]:
        check_graphs(graphs)
        problem = msg.PoseGraphProblem(options=option_messages(GraphOptions, options), deadline=float(deadline))
        problem.graphs = [graph_messages.graph_message(graph) for graph in graphs]
        reply = self._call(
            "solve_pose_graph", srv.SolvePoseGraph.Request(problem=problem), "solution", problem.deadline
        )
        summaries = read_convergence(reply.convergence, reply.outcome.solve_time)
        return [
            graph_messages.read_solution(*parts, DEFAULT_OPTIONS)
            for parts in zip(reply.graphs, graphs, summaries, strict=True)
        ]

    def update_graph(
        self,
        name: str,
        number: int,
        additions: GraphData | None = None,
        *,
        remove_keys: Any = (),
        remove_edges: Any = (),
        solve: bool = True,
        deadline: float = 0.0,
        **options: Any,
    ) -> msg.GraphUpdateResult:
        """Apply update `number` to a live graph. `send_update` offers the other operations."""
        update = msg.GraphUpdate(name=name, number=_NUMBER.checked("number", number), solve=bool(solve))
        update.options, update.deadline = option_messages(GraphOptions, options), float(deadline)
        update.graph = graph_messages.graph_message(GraphData() if additions is None else additions)
        update.remove_keys, update.remove_edges = (
            flat_keys(as_keys(remove_keys, "remove_keys")),
            flat_keys(as_keys(remove_edges, "remove_edges")),
        )
        return self.send_update(update)

    def send_update(self, update: msg.GraphUpdate) -> msg.GraphUpdateResult:
        return self._call("update_graph", srv.UpdateGraph.Request(update=update), "result", update.deadline)

    def set_scene(self, scene: Scene) -> None:
        """Make the node's scene the same as this one. `update_scene` sends only a change."""
        self.update_scene(scene_message(scene))

    def update_scene(self, update: msg.SceneUpdate) -> list[str]:
        """Returns the names of the objects that the scene then holds."""
        return list(self._call("update_scene", srv.UpdateScene.Request(update=update), "result").names)

    def solve_ik(
        self,
        targets: Any,
        seed: Any = None,
        *,
        base: str = "",
        tips: str | Sequence[str] = (),
        joint_names: Sequence[str] | None = None,
        group: str = "",
        frame: str = "",
        mode: str = "any",
        count: int = 1,
        max_step: float = 0.5,
        posture: Any = None,
        base_seed: Any = None,
        tool: Any = None,
        free_axes: FreeAxes = (),
        locked: Mapping[str, float] | None = None,
        free_base: str | None = None,
        with_quality: bool = False,
        deadline: float = 0.0,
        **options: Any,
    ) -> IKResult:
        """The arguments of `IKSolver` and its solves; `mode` is "any", "nearest", "distinct" or "sequence".

        An array as `seed` or `posture` is in the order of `joint_names`, by default that of the results.
        """
        if mode not in _MODES:
            raise InputError(f"mode must be one of {', '.join(_MODES)}, got {mode!r}")
        tips, targets = [tips] if isinstance(tips, str) else tips, as_floats(targets, "targets")
        if mode == "sequence":
            if targets.ndim < 3 or targets.shape[-1] != 7:
                raise InputError(f"waypoints must have shape (B, W, tips, 7), got {targets.shape}")
            count = targets.shape[1]
        elif tips or targets.shape[-1:] != (7,):
            targets = shaped_targets(targets, len(tips) or 1)
        problem = msg.IKProblem(
            mode=_MODES[mode],
            count=_COUNT.checked("count", count),
            max_step=float(max_step),
            with_quality=bool(with_quality),
            deadline=float(deadline),
        )
        problem.header.frame_id, problem.options, problem.targets = (
            frame,
            option_messages(IKOptions, options),
            flat(targets),
        )
        problem.chain = ik_messages.chain_message(base, tips, tool, free_axes, locked, free_base, group)
        problem.joint_names, (problem.seeds, problem.posture) = _by_name(joint_names, seed, posture)
        problem.base_seeds = flat(as_floats(() if base_seed is None else base_seed, "base_seed"))
        reply = self._call("solve_ik", srv.SolveIK.Request(problem=problem), "solution", problem.deadline)
        _check_width(problem.joint_names or reply.joint_names, seed=seed, posture=posture)
        return ik_messages.read_solution(reply, count if mode in ("distinct", "sequence") else None)

    def forward(
        self,
        positions: Any,
        *,
        base: str = "",
        tips: str | Sequence[str] = (),
        joint_names: Sequence[str] | None = None,
        tool: Any = None,
    ) -> Array:
        chain = ik_messages.chain_message(base, [tips] if isinstance(tips, str) else tips, tool, (), None, None)
        request = srv.ForwardKinematics.Request(chain=chain)
        request.joint_names, (request.positions,) = _by_name(joint_names, positions)
        reply = self._call("forward_kinematics", request)
        _check_width(names := request.joint_names or reply.joint_names, positions=positions)
        return np.array(reply.tip_poses).reshape(len(request.positions) // len(names), -1, 7)

    def _on_instance(self, instance: msg.Instance) -> None:
        if self._instance is not None and instance.id != self._instance.id:
            self._restarted = time.monotonic()
        self._instance = instance

    def _spin(self) -> None:
        try:
            while self._is_open:
                self._executor.spin_once()
        except Exception:
            if self._context.ok():  # otherwise the caller has shut ROS down, which ends a wait with an error
                raise

    def _call(self, service: str, request: Any, field: str | None = None, deadline: float = 0.0) -> Any:
        if not self._is_open:
            raise NodeError("the client is closed")
        if (unsettled := self._restarted + _SETTLING_SECONDS - time.monotonic()) > 0:
            time.sleep(unsettled)
        client, answered, sent = self._clients[service], threading.Event(), time.monotonic()
        future = client.call_async(request)
        future.add_done_callback(lambda _: answered.set())
        while not answered.wait(0.5) and not future.done():
            if cause := self._why_no_reply_can_come(client, sent, deadline):
                client.remove_pending_request(future)
                advice = "it may have applied, and a repeat is refused" if service == "update_graph" else "it is safe"
                raise _marked(NodeError(f"{cause} during {service}; send the request again: {advice}"), True)
        reply = getattr(future.result(), field) if field else future.result()
        if reply.outcome.code != msg.Outcome.HANDLED:
            is_invalid = reply.outcome.code == msg.Outcome.INVALID
            error = (InputError if is_invalid else NodeError)(reply.outcome.error)
            raise _marked(error, not is_invalid, getattr(reply, "last_number", None))
        return reply

    def _why_no_reply_can_come(self, client: Any, sent: float, deadline: float) -> str:
        if not (self._is_open and self._context.ok() and client.service_is_ready()):
            return "the solver node went away"
        if self._restarted > sent:  # DDS goes on listing a killed node for a while, and then lists its successor
            return "the solver node was restarted"
        deadline = deadline or (self._instance.default_deadline if self._instance else 0.0)
        if deadline and time.monotonic() - sent > deadline + self._timeout:
            return f"the solver node gave no reply within {deadline + self._timeout:g} s"
        return ""


def _marked(error: RobokitError, can_resend: bool, last_number: int | None = None) -> RobokitError:
    error.can_resend, error.last_number = can_resend, last_number
    return error


def _check_width(names: Sequence[str], **arrays: Any) -> None:
    """A flat field has lost its shape, and only the reply tells how many joints there are."""
    for name, values in arrays.items():
        if not isinstance(values, Mapping | None) and np.shape(values)[-1:] != (len(names),):
            raise InputError(f"{name} must have shape ({len(names)},) or (B, {len(names)}), got {np.shape(values)}")


def _by_name(names: Sequence[str] | None, *values: Any) -> tuple[list[str], list[Any]]:
    """The names, and each array, mapping or None as a flat field in their order."""
    mappings = [value for value in values if isinstance(value, Mapping)]
    if mappings and names is None:
        if any(not isinstance(value, Mapping | None) for value in values):
            raise InputError("give seed and posture both by name or both as arrays")
        names = [name for name in mappings[0] if all(name in mapping for mapping in mappings)]
    fields = []
    for value in values:
        if isinstance(value, Mapping):
            value = as_floats([value.get(name, np.nan) for name in names or ()], "joint values").T
        fields.append(flat(as_floats(() if value is None else value, "joint values")))
    return list(names or ()), fields
