"""Real robots from `example-robot-data`, and Pinocchio as the judge of their IK."""

import functools
import importlib.metadata
from pathlib import Path

import numpy as np
import pinocchio

from robokit_ros import IKSolver, Robot

_DISTRIBUTION = importlib.metadata.distribution("example-robot-data")
URDFS = sorted(Path(_DISTRIBUTION.locate_file(file)) for file in _DISTRIBUTION.files if file.suffix == ".urdf")

CHAINS = {
    "panda": ("panda.urdf", "panda_link0", ["panda_hand_tcp"]),
    "ur5": ("ur5_robot.urdf", "base_link", ["tool0"]),
    "tiago": ("tiago.urdf", "base_link", ["arm_tool_link"]),
    "so101": ("so101.urdf", "base_link", ["gripper_frame_link"]),
    "xarm7": ("xarm7.urdf", "link_base", ["link_eef"]),
    "kinova": ("kinova.urdf", "j2s6s200_link_base", ["j2s6s200_end_effector"]),
    "z1": ("z1.urdf", "link00", ["link06"]),
    "g1": (
        "g1_29dof_rev_1_0.urdf",
        "pelvis",
        ["left_rubber_hand", "right_rubber_hand", "left_ankle_roll_link", "right_ankle_roll_link"],
    ),
    "tiago_dual": ("tiago_dual.urdf", "base_link", ["arm_left_tool_link", "arm_right_tool_link"]),
    "baxter": ("baxter.urdf", "base", ["left_gripper", "right_gripper"]),
    "allegro": ("allegro_right_hand.urdf", "palm_link", [f"link_{n}.0_tip" for n in (3, 7, 11, 15)]),
    "talos": ("talos_reduced.urdf", "left_sole_link", ["right_sole_link", "arm_left_7_link", "arm_right_7_link"]),
}


def urdf_path(name):
    return next(path for path in URDFS if path.name == CHAINS[name][0])


def solver(name, **keywords):
    """For kinematics alone, so it checks no collisions."""
    return IKSolver(Robot.load(urdf_path(name)), *CHAINS[name][1:], **{"collisions": False} | keywords)


def sample_positions(ik, count, seed=0):
    lower, upper = np.where(ik.lower < -100, -np.pi, ik.lower), np.where(ik.upper > 100, np.pi, ik.upper)
    return np.random.default_rng(seed).uniform(lower, upper, (count, len(lower)))


class Judge:
    def __init__(self, path, base, tips):
        self.model = pinocchio.buildModelFromUrdf(str(path))
        self.data = self.model.createData()
        self.base, *self.tips = (self.model.getFrameId(link, pinocchio.BODY) for link in (base, *tips))

    @classmethod
    @functools.cache
    def of(cls, name):
        return cls(urdf_path(name), *CHAINS[name][1:])

    def _joints(self, names):
        return [self.model.joints[self.model.getJointId(name)] for name in names]

    def forward(self, names, rows):
        poses, joints, q = np.empty((len(rows), len(self.tips), 7)), self._joints(names), pinocchio.neutral(self.model)
        for row, tip_poses in zip(rows, poses, strict=True):
            for joint, value in zip(joints, row, strict=True):
                q[joint.idx_q : joint.idx_q + joint.nq] = value if joint.nq == 1 else (np.cos(value), np.sin(value))
            pinocchio.framesForwardKinematics(self.model, self.data, q)
            tip_poses[:] = [
                pinocchio.SE3ToXYZQUAT(self.data.oMf[self.base].actInv(self.data.oMf[tip])) for tip in self.tips
            ]
        return poses

    def accepts(self, names, rows, targets, metres=1e-5, radians=1e-4):
        rows = np.nan_to_num(np.asarray(rows, float))
        distance, angle = pose_errors(self.forward(names, rows), np.reshape(targets, (len(rows), -1, 7)))
        is_good = (distance <= metres).all(axis=1) & (angle <= radians).all(axis=1)
        for joint, values in zip(self._joints(names), rows.T, strict=True):
            if joint.nq == 1:
                is_good &= (self.model.lowerPositionLimit[joint.idx_q] <= values) & (
                    values <= self.model.upperPositionLimit[joint.idx_q]
                )
        return is_good


def pose_errors(a, b):
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_quat(a[..., 3:].reshape(-1, 4)).inv() * Rotation.from_quat(b[..., 3:].reshape(-1, 4))
    return np.linalg.norm(a[..., :3] - b[..., :3], axis=-1), turn.magnitude().reshape(a.shape[:-1])


@functools.cache
def reachable_targets(name, count, seed=0):
    ik = solver(name)
    return Judge.of(name).forward(ik.joint_names, sample_positions(ik, count, seed))
