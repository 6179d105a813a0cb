"""Every use of rclpy beyond its documented interface. Check these against each new ROS release."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.callback_groups import CallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node


class GroupExecutor(SingleThreadedExecutor):
    """Serves some of a node's callback groups, beside another executor that serves the rest.

    An rclpy executor pays for every entity on every turn, and one that reads a large graph keeps all waiting.
    """

    def __init__(self, node: Node, serves: Callable[[CallbackGroup], bool]) -> None:
        super().__init__()
        self._node, self._serves = node, serves

    def get_nodes(self) -> list[Node]:
        return [self._node]

    def can_execute(self, entity: Any) -> bool:
        return self._serves(entity.callback_group) and super().can_execute(entity)


def parameter_overrides(node: Node) -> dict[str, Any]:
    """What the command line and files gave, declared or not."""
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


def reply_later(service: Any, submit: Callable[[Any, Any, Callable[[Any], None]], None]) -> None:
    """Call `submit(request, response, send)` for each request. Any thread may then call `send`.

    An async callback would cost two more turns of the executor.
    """
    send_response = service.send_response

    def hand_over(messages: tuple[Any, Any], address: Any) -> None:
        submit(*messages, lambda response: send_response(response, address))

    # The executor passes the callback's result and the caller's address to `send_response`.
    service.callback, service.send_response = lambda *messages: messages, hand_over


def move_events(endpoint: Any, group: CallbackGroup) -> None:
    """Let another group serve the QoS events of a subscription."""
    for handler in endpoint.event_handlers:
        handler.callback_group = group
        group.add_entity(handler)


def refuse_invalid_transitions(node: Node) -> None:
    """On Jazzy, asking for one raises out of the executor."""
    (service,) = (service for service in node.services if service.srv_type is ChangeState)
    change_state = service.callback

    def checked(request: Any, response: Any) -> Any:
        wanted, available = request.transition, node._state_machine.available_transitions
        is_valid = any(label == wanted.label if wanted.label else id == wanted.id for id, label, *_ in available)
        return change_state(request, response) if is_valid else response

    service.callback = checked


def arrival_time(info: Mapping[str, Any]) -> float:
    """When DDS received a message, on the steady clock. It may have waited there for long."""
    received = info.get("received_timestamp")  # on the system's clock; zero where the middleware does not tell
    return time.perf_counter() - (max(0.0, 1e-9 * (time.time_ns() - received)) if received else 0.0)
