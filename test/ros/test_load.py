"""No request holds others up, outlives its deadline or vanishes."""

import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import HistoryPolicy, QoSProfile
from robokit_msgs import msg, srv

from robokit_ros import InputError, NodeError, Status
from robokit_ros.examples.inputs import demo_arm, reachable_targets, spiral_graph
from robokit_ros.ros import SolverClient
from robokit_ros.ros.convert.common import flat
from robokit_ros.ros.convert.graphs import graph_message
from test.ros.conftest import ARM
from test.ros.harness import diagnostics_say, new_peer, result_of, solver_process
from test.ros.test_operation import long_problem, start
from test.ros.test_tracking import Teleoperator
from test.test_bounded_work import tangled_graph

TARGETS = reachable_targets(demo_arm(), 64)


def ask(solver, **fields):
    return solver.service(srv.SolveIK, "solve_ik").call_async(srv.SolveIK.Request(problem=msg.IKProblem(**fields)))


def test_an_abandoned_request_ends_at_the_default_deadline(solver):
    assert solver.set(default_deadline=0.3).successful
    reply = result_of(start(solver, long_problem()), 20).solution
    assert solver.set(default_deadline=300.0).successful
    assert reply.convergence.status[0] == Status.DEADLINE


def test_a_deadline_cuts_marginals_short_and_says_so(solver):
    graph = graph_message(tangled_graph())
    graph.marginal_keys, options = [5, 6], [msg.Option(name="max_iterations", value="0")]
    reply = result_of(start(solver, msg.PoseGraphProblem(graphs=[graph], options=options, deadline=0.5))).solution
    assert reply.outcome.solve_time < 1.5 and reply.convergence.status[0] == Status.DEADLINE
    assert np.isnan(reply.graphs[0].covariances).sum() == 72


@pytest.mark.parametrize("kind", ["many solutions", "slow failures"])
def test_a_small_request_with_much_work_is_overtaken(solver, kind):
    fields = {"targets": flat(TARGETS[:4]), "mode": msg.IKProblem.DISTINCT, "count": 256}
    if kind == "slow failures":
        texts = {"position_tolerance": "1e-17", "max_attempts": "2500"}
        fields = {"targets": flat(TARGETS), "options": [msg.Option(name=n, value=v) for n, v in texts.items()]}
    slow = [ask(solver, **fields, deadline=30.0) for _ in range(3)]
    assert result_of(ask(solver, targets=flat(TARGETS[0]))).solution.success[0] and not slow[-1].done()
    assert Status.DEADLINE not in result_of(slow[-1]).solution.convergence.status


def test_a_request_for_a_huge_reply_is_refused(solver):
    graph = graph_message(spiral_graph(2, 5))
    graph.marginal_keys = flat(np.zeros(900_000), "Q")
    assert (
        "max_reply_megabytes" in result_of(start(solver, msg.PoseGraphProblem(graphs=[graph]))).solution.outcome.error
    )
    with pytest.raises(InputError, match="max_reply_megabytes"):
        solver.client.solve_ik(np.tile(TARGETS, (500, 1, 1)), trace=True)


def test_each_request_of_a_burst_is_answered(solver):
    everything = QoSProfile(history=HistoryPolicy.KEEP_ALL)
    replies = solver.listen(msg.IKSolution, "robokit_solver/ik/solution", everything)
    publisher, problem = solver.publisher(msg.IKProblem, "robokit_solver/ik/problem", everything), msg.IKProblem()
    problem.targets = flat(TARGETS[0])
    for number in range(5000):
        problem.id = str(number)
        publisher.publish(problem)
    assert len({replies.get(timeout=30).id for _ in range(5000)}) == 5000


def test_what_dds_drops_is_reported(solver):
    replies = solver.listen(msg.IKSolution, "robokit_solver/ik/solution")
    publisher, problem = solver.publisher(msg.IKProblem, "robokit_solver/ik/problem", 1), msg.IKProblem()
    problem.targets = flat(TARGETS[0])
    solver.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(20_000):  # more than the transport holds, from a publisher that keeps only its newest
            publisher.publish(problem)
    finally:
        solver.process.send_signal(signal.SIGCONT)
    values = {value.key: value.value for value in diagnostics_say(solver, "DDS has dropped").values}
    assert 0 < int(values["total lost"]) <= 20_000 - replies.qsize()


def test_compiling_stalls_nothing_that_was_serving(tmp_path):
    with (
        new_peer() as solver,
        solver_process(solver.namespace, ARM, {"NUMBA_CACHE_DIR": tmp_path}),
        SolverClient(solver.node) as client,
    ):
        operator = Teleoperator(solver)
        assert operator.track(operator.home)[0] == "REFUSED"  # and not kept for later
        with pytest.raises(NodeError, match="deadline passed while the node compiled"):
            client.solve_ik(TARGETS[0], deadline=0.2)
        assert client.solve_ik(TARGETS[0]).success[0] and operator.commands.empty()

        assert solver.set(ik__optimizer="bfgs").successful
        waiting, states = ask(solver, targets=flat(TARGETS[0])), []
        with pytest.raises(NodeError, match="deadline passed while the node compiled"):
            client.solve_ik(TARGETS[0], deadline=0.2)
        assert client.solve_ik(TARGETS[0], optimizer="lm").success[0]
        client.update_graph("map", 1, spiral_graph(2, 5), solve=False)
        late = client.update_graph("map", 2, optimizer="bfgs", deadline=0.2)
        assert (late.last_number, late.convergence.status[0]) == (2, Status.DEADLINE)
        assert diagnostics_say(solver, "compiling").level == DiagnosticStatus.WARN
        while not waiting.done():
            operator.measure(operator.start)
            states.append(operator.track(operator.home)[0])
            time.sleep(0.05)
        assert len(states) > 5 and states.count("REACHED") > 0.9 * len(states)
        assert waiting.result().solution.convergence.optimizer == "bfgs"
        assert client.update_graph("map", 3, optimizer="bfgs").convergence.status[0] <= Status.CONVERGED_TOLERANCE
