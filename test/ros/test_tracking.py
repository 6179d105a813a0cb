import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from numpy.testing import assert_allclose
from rclpy.time import Time
from robokit_msgs import msg, srv
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from robokit_ros import SE3, IKSolver
from robokit_ros.examples.inputs import ARM_URDF, demo_arm
from robokit_ros.requests.recording import replay
from robokit_ros.ros.convert.common import fill_pose, flat
from test.ros.conftest import ARM as PARAMETERS
from test.ros.harness import result_of, running_solver, wait_for

ARM = demo_arm()


def stamp(seconds):
    return Time(nanoseconds=round(seconds * 1e9)).to_msg()


class Teleoperator:
    start = np.full(7, 0.5)
    home = ARM.forward(start)[0, 0]

    def __init__(self, solver):
        self.commands = solver.listen(JointState, "robokit_solver/tracking/command")
        self._statuses = solver.listen(DiagnosticStatus, "robokit_solver/tracking/status")
        self._targets = solver.publisher(PoseStamped, "robokit_solver/tracking/target")
        self._states = solver.publisher(JointState, "joint_states")

    def send(self, pose, frame="", seconds=0.0):
        target = PoseStamped(header=Header(frame_id=frame, stamp=stamp(seconds)))
        fill_pose(target.pose.position, target.pose.orientation, np.ravel(pose).tolist())
        self._targets.publish(target)

    def status(self):
        status = self._statuses.get(timeout=10)
        return status.values[0].value, status.message

    def track(self, *target, **keywords):
        self.send(*target, **keywords)
        return self.status()

    def measure(self, q, seconds=0.0):
        names, header = ["gripper", *ARM.joint_names[::-1]], Header(stamp=stamp(seconds))
        self._states.publish(JointState(header=header, name=names, position=[0.0, *q[::-1]]))
        time.sleep(0.02)


def test_tracking_on_standard_topics(solver):
    operator = Teleoperator(solver)
    commands, track, measure = operator.commands, operator.track, operator.measure
    q = np.full(7, 0.5)
    goal = ARM.forward(q + 0.3)[0, 0]
    assert track(goal) == ("REFUSED", "joint_states has not reported " + ", ".join(ARM.joint_names))
    history = []
    while "REACHED" not in history:
        measure(q)
        history.append(track(goal)[0])
        command = commands.get(timeout=10)
        assert tuple(command.name) == ARM.joint_names and abs(command.position - q).max() <= 2.0 * 0.05 + 1e-9
        q = np.array(command.position)
        assert len(history) < 200
    assert history[0] == "LAGGING"

    measure(q)
    in_elbow = SE3.between(IKSolver(ARM.robot, "base", "elbow").forward(q[:3])[0, 0], goal)
    assert track(in_elbow, "elbow")[0] == "REACHED"
    assert_allclose(commands.get(timeout=10).position, q, atol=1e-4)
    assert track(goal, "camera")[0] == "REFUSED" and track(np.zeros(7))[0] == "INVALID"
    time.sleep(1.1)
    assert "old" in track(goal)[1] and commands.empty()


def test_an_old_target_moves_nothing(solver):
    operator = Teleoperator(solver)
    for offset, cause in ((-3600, "s behind"), (5, "s ahead of")):
        operator.measure(operator.start)
        state, message = operator.track(operator.home, seconds=time.time() + offset)
        assert state == "REFUSED" and cause in message
        assert float(message.split()[4]) == pytest.approx(abs(offset), abs=1)

    solver.process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(0.1)
        operator.send(operator.home, seconds=time.time())
        time.sleep(0.8)
    finally:
        solver.process.send_signal(signal.SIGCONT)
    assert operator.status()[0] == "REFUSED" and operator.commands.empty()

    assert solver.set(tracking_max_age=0.0).successful
    operator.measure(operator.start)
    assert operator.track(operator.home, seconds=time.time() - 3600)[0] == "REACHED"
    assert solver.set(tracking_max_age=0.5).successful


def test_joint_states_count_only_while_their_stamps_advance(solver):
    operator = Teleoperator(solver)
    for _ in range(60):
        operator.measure(operator.start, seconds=7.0)
    assert "advancing stamp" in operator.track(operator.home)[1]
    operator.measure(operator.start, seconds=7.1)  # the robot's clock may be far from the node's
    assert operator.track(operator.home)[0] == "REACHED"


def test_a_links_frame_is_taken_at_the_targets_stamp(solver):
    operator, elbow = Teleoperator(solver), IKSolver(ARM.robot, "base", "elbow")
    in_elbow = SE3.between(elbow.forward(operator.start[:3])[0, 0], operator.home)

    def ask(seconds):
        problem = msg.IKProblem(header=Header(frame_id="elbow", stamp=stamp(seconds)), targets=flat(in_elbow))
        return solver.service(srv.SolveIK, "solve_ik").call_async(srv.SolveIK.Request(problem=problem))

    assert solver.set(transform_timeout=5.0).successful
    operator.measure(operator.start - 0.1, seconds=100.0)
    early = ask(100.025)
    assert "before the oldest state" in result_of(ask(1.0)).solution.outcome.error and not early.done()
    operator.measure(operator.start + 0.3, seconds=100.1)
    assert_allclose(result_of(early).solution.tip_poses[:3], operator.home[:3], atol=1e-5)
    assert solver.set(transform_timeout=0.25).successful
    assert "0.900 s after the newest state" in result_of(ask(101.0)).solution.outcome.error


def test_a_request_with_no_seed_starts_from_the_joints_and_replays_so(solver, state_directory):
    operator, q = Teleoperator(solver), np.array([2.0, -1.0, 1.5, 1.0, -2.0, 1.0, 0.5])
    assert solver.set(record=True, record_slower_than=0.0).successful
    operator.measure(q)
    assert_allclose(solver.client.solve_ik(ARM.forward(q)).positions[0], q, atol=1e-12)
    (recording,) = wait_for(lambda: list(state_directory.glob("recordings/*.npz")))
    assert replay(recording, {})[0].iterations == 0
    assert solver.set(record=False, seed_from_joint_states=False).successful
    operator.measure(q)
    assert_allclose(solver.client.solve_ik(ARM.forward(q)).positions, ARM.solve(ARM.forward(q)).positions)


def test_tf_frames_wait_for_their_stamp_and_forget_the_time_before_a_reset():
    pytest.importorskip("tf2_ros", reason="tf2_ros is not installed")
    from geometry_msgs.msg import TransformStamped
    from rosgraph_msgs.msg import Clock
    from tf2_msgs.msg import TFMessage

    floating = '<link name="odom"/><joint name="free" type="floating"><parent link="odom"/><child link="base"/></joint>'
    urdf = ARM_URDF.read_text().replace("</robot>", floating + "</robot>")
    with running_solver(PARAMETERS | {"use_sim_time": True, "robot_description": urdf}) as solver:
        clock, transforms = solver.publisher(Clock, "/clock"), solver.node.create_publisher(TFMessage, "/tf", 100)

        def tick(seconds, x):
            transform = TransformStamped(header=Header(frame_id="odom", stamp=stamp(seconds)), child_frame_id="base")
            transform.transform.translation.x = x
            clock.publish(Clock(clock=stamp(seconds)))
            time.sleep(0.02)
            transforms.publish(TFMessage(transforms=[transform]))

        def reached_x(seconds, meanwhile=lambda: None):
            header = Header(frame_id="odom", stamp=stamp(seconds))
            problem = msg.IKProblem(header=header, targets=[0.4, 0.1, 0.3, 0.0, 1.0, 0.0, 0.0])
            call = solver.service(srv.SolveIK, "solve_ik").call_async(srv.SolveIK.Request(problem=problem))
            meanwhile()
            return result_of(call).solution.tip_poses[:1].tolist()

        assert reached_x(0, lambda: [tick(50 + 0.02 * i, 0.2) for i in range(40)]) == [pytest.approx(0.2, abs=1e-4)]
        assert reached_x(50.79, lambda: tick(50.8, 0.0)) == [pytest.approx(0.3, abs=1e-4)]
        for seconds in (1.0, 1.02, 1.04):
            tick(seconds, -0.1)
        assert reached_x(0) == [pytest.approx(0.5, abs=1e-4)]
