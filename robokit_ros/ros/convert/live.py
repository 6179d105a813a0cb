"""Operations on live graphs as messages."""

from robokit_msgs.msg import GraphUpdate, GraphUpdateResult

from robokit_ros.optimizers.status import Status
from robokit_ros.requests.graphs import GraphRecord
from robokit_ros.requests.live import LiveReply, LiveRequest
from robokit_ros.requests.records import Outcome, copied
from robokit_ros.ros.convert.common import (
    REASONS,
    Codec,
    fill_convergence,
    flat,
    flat_keys,
    request_fields,
    with_outcome,
)
from robokit_ros.ros.convert.graphs import report_message


def _decode(message: GraphUpdate) -> LiveRequest:
    return copied(LiveRequest, message, graph=GraphRecord.of(message.graph), **request_fields(message))


def _encode(reply: LiveReply, outcome: Outcome, request: GraphUpdate) -> GraphUpdateResult:
    message = GraphUpdateResult(last_number=reply.last_number, waiting_edges=reply.waiting_edges)
    if reply.report:
        message.graph, message.edge_numbers = report_message(reply.report), flat_keys(reply.report.result.edge_numbers)
        fill_convergence(message.convergence, reply.summaries)
    elif reply.added:
        message.graph.keys, message.graph.poses = flat_keys(reply.added.keys), flat(reply.added.poses)
        message.edge_numbers = flat_keys(reply.added.edge_numbers)
    if reply.is_late:
        message.convergence.status, message.convergence.reasons = flat([Status.DEADLINE], "B"), REASONS
    return with_outcome(message, outcome, request)


LIVE_CODEC = Codec(_decode, _encode)
