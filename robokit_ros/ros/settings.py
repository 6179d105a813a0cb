"""Every parameter of the node, as plain values. It needs no ROS, so the reference page can list them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from robokit_ros.errors import OptionError, unknown_name
from robokit_ros.ik.options import IKOptions
from robokit_ros.options import Options, Spec, option
from robokit_ros.pose_graph.options import GraphOptions

NODE_NAME = "robokit_solver"


@dataclass(frozen=True)
class StartupOptions(Options):
    """Read-only once the node runs, so that nobody on the network can lift a limit or name a path."""

    autostart: bool = option(True, "Configure and activate without a lifecycle manager.")
    keep_state: bool = option(True, "Keep live graphs, saved graphs and recordings on disk.")
    state_directory: str = option("", "Where they are kept; empty is a directory of this node's own under `ROS_HOME`.")
    package_dirs: tuple[str, ...] = option((), "Folders besides the package shares from which meshes are read.", list)
    scene_file: str = option("", "A YAML file of the obstacles to start with.")
    max_request_megabytes: float = option(64.0, "The largest request.", minimum=0, maximum=1e6, exclusive=True)
    max_reply_megabytes: float = option(
        64.0, "The largest reply that a request may ask for.", minimum=0, maximum=1e6, exclusive=True
    )
    max_batch: int = option(
        200_000, "The most IK rows or poses in one request, and a third of the most edges.", minimum=1, maximum=10**9
    )
    max_queued_requests: int = option(
        1000, "Waiting requests per queue, past which the reply is BUSY.", minimum=1, maximum=10**6
    )
    max_queued_megabytes: float = option(
        128.0, "Waiting data per queue, likewise.", minimum=0, maximum=1e6, exclusive=True
    )
    max_live_graphs: int = option(64, "The most live graphs.", minimum=0, maximum=10**6)
    max_live_items: int = option(
        500_000, "The most poses and edges in all live graphs together.", minimum=1, maximum=10**9
    )
    max_recording_megabytes: float = option(
        256.0, "Disk space for recordings; the oldest go first.", minimum=0, maximum=1e6
    )
    max_replaced_megabytes: float = option(
        512.0, "Disk space for live graphs that a new run has replaced, likewise.", minimum=0, maximum=1e6
    )


@dataclass(frozen=True)
class NodeOptions(Options):
    robot_description: str = option("", "The URDF; if empty, it comes from the latched topic of that name.")
    robot_description_semantic: str = option("", "The SRDF; if empty, it comes from the latched topic of that name.")
    cloud_padding: float = option(
        0.03, "Metres around the robot within which a sensor's points are taken for its own.", minimum=1e-6, maximum=10
    )
    record: bool = option(False, "Save failed and slow requests in the state directory for `robokit-ros replay`.")
    record_slower_than: float = option(1.0, "Seconds from which a solve counts as slow.", minimum=0)
    map_frame: str = option("map", "The frame of a graph whose request names none.")
    odom_frame: str = option("odom", "The child frame of a live graph's correction.")
    publish_tf: bool = option(False, "Also publish the correction on /tf, which needs tf2_ros.")
    tracking_max_dt: float = option(
        0.05, "The most seconds of motion in one tracking command.", minimum=0, maximum=1, exclusive=True
    )
    tracking_max_age: float = option(
        0.5, "Seconds by which a tracking target's stamp may differ from the node's clock; 0 is any.", minimum=0
    )
    transform_timeout: float = option(
        0.25, "Seconds to wait for the transform or joint state at a target's stamp.", minimum=0, maximum=60
    )
    default_deadline: float = option(
        300.0, "The deadline in seconds of a service or topic request that has none; 0 is none.", minimum=0, maximum=1e6
    )
    seed_from_joint_states: bool = option(True, "Start an IK request that has no seed from the fresh joint states.")
    joint_state_timeout: float = option(
        1.0, "Seconds after which a joint's state is too old to use; 0 is never.", minimum=0
    )


@dataclass(frozen=True)
class DefaultChain(Options):
    base: str = option("", "The base link of tracking, and of requests that name none.")
    tips: tuple[str, ...] = option((), "The tip links, likewise. Setting exactly one turns tracking on.", list)
    group: str = option("", "A group of the SRDF, in place of those two.")


_SECTIONS: dict[str, tuple[str, type[Options]]] = {
    "startup": ("", StartupOptions),
    "node": ("", NodeOptions),
    "chain": ("ik.", DefaultChain),
    "ik": ("ik.", IKOptions),
    "graph": ("graph.", GraphOptions),
}


@dataclass(frozen=True)
class NodeSettings:
    startup: StartupOptions = field(default_factory=StartupOptions)
    node: NodeOptions = field(default_factory=NodeOptions)
    chain: DefaultChain = field(default_factory=DefaultChain)
    ik: IKOptions = field(default_factory=IKOptions)
    graph: GraphOptions = field(default_factory=lambda: GraphOptions(max_factor_gigabytes=1.0))

    def parameters(self) -> Iterator[tuple[str, Spec, Any, bool]]:
        """The name, spec and value of each, and whether it is read-only."""
        for section, (prefix, kind) in _SECTIONS.items():
            for name, spec in kind.specs().items():
                yield prefix + name, spec, getattr(getattr(self, section), name), section == "startup"

    def updated(self, changes: Mapping[str, Any]) -> "NodeSettings":
        """Checked as a whole, by parameter name."""
        known = [name for name, *_ in self.parameters()]
        for name in changes:
            if name not in known:
                raise OptionError(unknown_name("parameter", name, known))
        sections = {}
        for section, (prefix, kind) in _SECTIONS.items():
            own = {name: changes[prefix + name] for name in kind.specs() if prefix + name in changes}
            try:
                sections[section] = getattr(self, section).updated(own)
            except OptionError as error:
                raise OptionError(str(error).replace("option ", f"parameter {prefix}", 1)) from None
        settings = NodeSettings(**sections)
        if not settings.startup.keep_state and (settings.node.record or settings.startup.state_directory):
            raise OptionError("parameter keep_state = False rules out both record and state_directory")
        return settings
