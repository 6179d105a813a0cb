"""Declares `NodeSettings` as ROS parameters, and keeps the two the same."""

import difflib
from collections.abc import Callable, Sized
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from robokit_ros.errors import OptionError, RobokitError
from robokit_ros.options import Spec
from robokit_ros.ros.runtime.internals import parameter_overrides
from robokit_ros.ros.settings import NodeSettings

AUTOMATIC = -1  # stands for None, which a parameter cannot hold
_LARGEST = 1e300


class Parameters:
    def __init__(
        self, node: Node, check: Callable[[NodeSettings, NodeSettings], None], apply: Callable[[], None]
    ) -> None:
        """`check(old, new)` may refuse a change by raising; `apply` is called after one."""
        self._check, self._apply = check, apply
        self._specs = {name: spec for name, spec, *_ in NodeSettings().parameters()}
        overrides = {name: value for name, value in parameter_overrides(node).items() if not node.has_parameter(name)}
        for name in [name for name in overrides if name not in self._specs and not self._is_misspelt(name)]:
            node.get_logger().warning(f"ignoring the unknown parameter {name!r}")  # a /** section may serve others
            del overrides[name]
        self.settings = NodeSettings().updated(self._from_ros(overrides))
        check(NodeSettings(), self.settings)

        for name, spec, value, is_read_only in self.settings.parameters():
            node.declare_parameter(name, _to_ros(spec, value), _descriptor(spec, is_read_only), ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set)

    def _is_misspelt(self, name: str) -> bool:
        names = [*self._specs, *(known.rpartition(".")[2] for known in self._specs)]
        return name.startswith(("ik.", "graph.")) or bool(difflib.get_close_matches(name, names, cutoff=0.85))

    def _from_ros(self, values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: _from_ros(name, self._specs[name], value) if name in self._specs else value
            for name, value in values.items()
        }

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            settings = self.settings.updated(
                self._from_ros({p.name: p.value for p in parameters if p.name in self._specs})
            )
            self._check(self.settings, settings)
        except RobokitError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        self._apply()
        return SetParametersResult(successful=True)


def _from_ros(name: str, spec: Spec, value: Any) -> Any:
    if spec.kind is list and (value is None or (isinstance(value, Sized) and not len(value))):
        return ()  # an empty list arrives as bytes, or from a file as nothing
    if value is None:
        raise OptionError(f"parameter {name} cannot be unset")
    if spec.kind in (float, tuple) and isinstance(value, str):  # YAML 1.1 reads 1e-6, or a list with it, as text
        return spec.parsed(name, value)
    return None if spec.automatic and value == AUTOMATIC else value


def _to_ros(spec: Spec, value: Any) -> Any:
    return spec.kind(AUTOMATIC) if value is None else list(value) if isinstance(value, tuple) else value


def _descriptor(spec: Spec, is_read_only: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=spec.description, read_only=is_read_only)
    descriptor.additional_constraints = spec.allowed + f", or {AUTOMATIC} for the optimizer's default" * spec.automatic
    descriptor.dynamic_typing = spec.kind in (float, tuple, list)  # people type 1 for 1.0
    lowest, highest = AUTOMATIC if spec.automatic else max(spec.minimum, -_LARGEST), min(spec.maximum, _LARGEST)
    if spec.kind is int:
        descriptor.integer_range = [IntegerRange(from_value=int(lowest), to_value=int(highest), step=1)]
    elif spec.kind is float:
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(lowest), to_value=float(highest))]
    return descriptor
