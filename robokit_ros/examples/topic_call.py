"""One request and its reply over a pair of topics."""

import queue
import secrets
import time
from typing import Any

import rclpy
from rclpy.node import Node

from robokit_ros.errors import NodeError


def call_by_topic(
    node: Node, request: Any, request_topic: str, reply_type: Any, reply_topic: str, timeout: float = 60.0
) -> Any:
    """Spins `node` meanwhile."""
    replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
    request.id, give_up = request.id or secrets.token_hex(8), time.monotonic() + timeout
    publisher = node.create_publisher(type(request), request_topic, 10)
    subscription = node.create_subscription(
        reply_type, reply_topic, lambda reply: replies.put(reply) if reply.id == request.id else None, 10
    )
    try:
        # A volatile topic loses what is sent before both of its ends have found each other.
        while (
            not (publisher.get_subscription_count() and node.count_publishers(reply_topic))
            and time.monotonic() < give_up
        ):
            time.sleep(0.01)
        time.sleep(0.2)
        publisher.publish(request)
        while replies.empty():
            if time.monotonic() > give_up:
                raise NodeError(f"no reply on {reply_topic} within {timeout:g} s")
            rclpy.spin_once(node, timeout_sec=0.1)
        return replies.get()
    finally:
        node.destroy_subscription(subscription)
        node.destroy_publisher(publisher)
