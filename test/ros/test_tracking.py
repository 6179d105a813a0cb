import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from numpy.testing import assert_allclose
from sensor_msgs.msg import JointState

from robokit_ros import SE3, IKSolver
from robokit_ros.examples.inputs import demo_arm
from robokit_ros.ros.frames import fill_pose

ARM = demo_arm()


def test_tracking_on_standard_topics(solver):
    commands = solver.listen(JointState, "robokit_solver/tracking/command")
    statuses = solver.listen(DiagnosticStatus, "robokit_solver/tracking/status")
    targets, states = (
        solver.publisher(PoseStamped, "robokit_solver/tracking/target"),
        solver.publisher(JointState, "joint_states"),
    )

    def track(pose, frame=""):
        target = PoseStamped()
        target.header.frame_id = frame
        fill_pose(target.pose.position, target.pose.orientation, np.ravel(pose).tolist())
        targets.publish(target)
        status = statuses.get(timeout=10)
        return status.values[0].value, status.message

    def measure(q):
        states.publish(JointState(name=["gripper", *ARM.joint_names[::-1]], position=[0.0, *q[::-1]]))
        time.sleep(0.02)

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
