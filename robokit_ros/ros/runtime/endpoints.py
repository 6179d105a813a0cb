"""Offers one handler as a service, a pair of topics and an action, and answers every request exactly once."""

import functools
import math
import time
import traceback
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import CallbackGroup, ReentrantCallbackGroup
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.task import Future

from robokit_ros.errors import InputError, OptionError
from robokit_ros.requests.records import Code, Outcome, Reply
from robokit_ros.ros.convert.common import Codec, message_bytes
from robokit_ros.ros.runtime.internals import arrival_time, move_events, reply_later
from robokit_ros.ros.runtime.jobs import Busy, Job, Unavailable
from robokit_ros.ros.runtime.resources import Resources
from robokit_ros.ros.runtime.scheduler import WorkQueue

# Deep, so that a burst reaches our own queues, which answer BUSY where DDS would drop in silence.
_DEEP = QoSProfile(depth=5000)
# A reader that is full makes a reliable writer wait. A writer of ours must never wait, so only topics can have this.
_LOSSLESS = QoSProfile(history=HistoryPolicy.KEEP_ALL)
_FEEDBACK_PERIOD = 0.1
_MAX_ERROR_LENGTH = 2000
_CODES = {InputError: Code.INVALID, OptionError: Code.INVALID, Busy: Code.BUSY, Unavailable: Code.UNAVAILABLE}


class Handler(Protocol):
    """Works on the records of `robokit_ros.requests`, whichever messages they came in."""

    kind: str

    def route(self, request: Any, size: int) -> tuple[WorkQueue, Hashable]:
        """The queue and the merge key. It runs on the executor, so it must be quick."""

    def run(self, jobs: Sequence[Job]) -> Sequence[Reply | Exception]: ...

    def refusal(self, request: Any) -> Reply | None:
        """What a refused request is told besides the cause."""


class Endpoint:
    def __init__(self, resources: Resources, handler: Handler, codec: Codec, group: CallbackGroup) -> None:
        self._codec = codec
        self._resources, self._handler, self._group, self._node = resources, handler, group, resources.node

    def offer_service(self, service_type: Any, name: str, fields: tuple[str, str] | None = None) -> "Endpoint":
        """`fields` names the request's and the response's only field, if they wrap a topic's messages."""

        def submit(request: Any, response: Any, send_response: Callable[[Any], None]) -> None:
            def send(reply: Any) -> None:
                if fields:
                    setattr(response, fields[1], reply)
                send_response(response if fields else reply)

            self._submit(getattr(request, fields[0]) if fields else request, send)

        service = self._node.create_service(service_type, name, None, qos_profile=_DEEP, callback_group=self._group)
        reply_later(service, submit)
        return self

    def offer_topics(self, request_type: Any, request_topic: str, reply_type: Any, reply_topic: str) -> "Endpoint":
        publish, statistics = (
            self._node.create_publisher(reply_type, reply_topic, _DEEP).publish,
            self._resources.statistics,
        )
        subscription = self._node.create_subscription(
            request_type,
            request_topic,
            lambda request, info: self._submit(request, publish, arrived=arrival_time(info)),
            _LOSSLESS,
            callback_group=self._group,
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=lambda event: statistics.count_lost(event.total_count_change)
            ),
        )
        move_events(subscription, self._node.default_callback_group)
        return self

    def offer_action(self, action_type: Any, name: str, make_feedback: Callable[[int, Any], Any]) -> "Endpoint":
        jobs: dict[bytes, Job] = {}

        async def execute(goal: Any) -> Any:
            answered, last_feedback = Future(executor=self._node.executor), -math.inf

            def report(count: int, value: Any) -> None:
                nonlocal last_feedback
                if time.perf_counter() - last_feedback >= _FEEDBACK_PERIOD:
                    last_feedback = time.perf_counter()
                    goal.publish_feedback(make_feedback(count, value))

            def send(reply: Any) -> None:
                answered.set_result(reply)
                self._node.executor.wake()

            jobs[bytes(goal.goal_id.uuid)] = self._submit(goal.request.problem, send, report)
            if goal.is_cancel_requested:
                cancel(goal)
            reply = await answered
            del jobs[bytes(goal.goal_id.uuid)]
            is_handled = reply.outcome.code == Code.HANDLED
            (goal.canceled if goal.is_cancel_requested else goal.succeed if is_handled else goal.abort)()
            return action_type.Result(solution=reply)

        def cancel(goal: Any) -> CancelResponse:
            job = jobs.get(bytes(goal.goal_id.uuid))
            if job and job.queue is not None:
                job.cancel.set()
                job.queue.withdraw(job, Unavailable("cancelled before it started"))
            return CancelResponse.ACCEPT

        self._action = ActionServer(
            self._node,
            action_type,
            name,
            execute,
            cancel_callback=cancel,
            callback_group=ReentrantCallbackGroup(),
            goal_service_qos_profile=_DEEP,
            result_service_qos_profile=_DEEP,
        )
        return self

    def _submit(self, message: Any, send: Callable[[Any], None], progress: Any = None, arrived: float = 0.0) -> Job:
        resources, request = self._resources, self._codec.decode(message)
        job = Job(request, self._handler.run, functools.partial(self._answer, message, send), progress=progress)
        deadline = request.deadline
        job.arrived, job.has_own_deadline = arrived or job.arrived, bool(deadline)
        # An action can be cancelled. Any other request may have been abandoned, with no way to tell.
        job.deadline = deadline or (0.0 if progress else resources.setup.settings.node.default_deadline)
        try:
            job.size, limit = message_bytes(message), resources.startup.max_request_megabytes
            if not (resources.is_starting or resources.is_active):
                raise Unavailable("the node is not active")
            if job.size > 1e6 * limit:
                raise InputError(f"the request has {job.size / 1e6:.3g} MB, over max_request_megabytes = {limit:g}")
            if not 0 <= deadline <= 1e6:
                raise InputError(f"deadline = {deadline} must be from 0 to a million seconds, counted from arrival")
            queue, merge_key = self._handler.route(request, job.size)
        except Exception as error:
            job.answer(job, error)
            return job
        job.merge_key = None if progress or deadline else merge_key
        queue.submit(job, hand_over=queue is resources.quick_queue)
        return job

    def _answer(self, message: Any, send: Callable[[Any], None], job: Job, result: Any) -> None:
        reply, code, error, now = result, Code.HANDLED, "", time.perf_counter()
        if isinstance(result, Exception):
            reply, code = self._handler.refusal(job.request), outcome_code(result)
            error = f"{type(result).__name__}: {result}" if code == Code.FAILED else str(result)
        started = job.started or now
        outcome = Outcome(code, error[:_MAX_ERROR_LENGTH], started - job.arrived, now - started)
        # These refer to the job. Left in it, they would keep its arrays until a full garbage collection.
        afterwards, job.afterwards, logger = job.afterwards, [], self._node.get_logger()
        try:
            encoded = self._codec.encode(reply, outcome, message)
        except Exception as failure:
            if code != Code.HANDLED:
                raise
            return self._answer(message, send, job, failure)
        try:
            send(encoded)
            if code == Code.FAILED:
                logger.error("".join(traceback.format_exception(result)), throttle_duration_sec=5.0)
            self._count(job, reply, outcome)
            for work in afterwards:
                work()
        except Exception as failure:  # such as a caller that has gone, which must not end the worker
            logger.warning(f"after a {self._handler.kind} request: {failure!r}", throttle_duration_sec=5.0)

    def _count(self, job: Job, reply: Reply | None, outcome: Outcome) -> None:
        statistics, summaries = self._resources.statistics, () if reply is None else reply.summaries
        if summaries:
            statistics.backend = f"{summaries[0].backend} on {summaries[0].device}"
        unsolved = sum(np.count_nonzero(np.logical_not(summary.converged)) for summary in summaries)
        statistics.count(
            self._handler.kind, outcome.code, time.perf_counter() - job.arrived, int(unsolved), outcome.error
        )


def outcome_code(error: Exception) -> Code:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), Code.FAILED)
