"""A base that moves too. Its offset from a seed pose is a few more joints, so the kernel needs nothing new."""

import numpy as np

from robokit_ros.errors import InputError
from robokit_ros.inputs import as_rows, refuse_rows
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3, SO3, from_euler, spatial
from robokit_ros.robot.urdf import Joint

_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_MOTIONS = {"planar": ("x", "y", "rz"), "spatial": ("x", "y", "z", "rz", "ry", "rx")}


class FreeBase:
    def __init__(self, kind: str) -> None:
        if kind not in _MOTIONS:
            raise InputError(f"free_base must be one of {', '.join(_MOTIONS)}, got {kind!r}")
        self.is_planar = kind == "planar"
        self.joints = [
            Joint(f"<base {motion}>", "", "", "continuous" if len(motion) == 2 else "prismatic", axis=_AXES[motion[-1]])
            for motion in _MOTIONS[kind]
        ]

    def seed_poses(self, seed: Array | None, targets: Array, resting_tips: Array) -> Array:
        """(B, 7). Without a seed, the base stands unturned where its resting tips would centre on the targets."""
        if seed is None:
            poses = SE3.identity(len(targets))
            size = 2 if self.is_planar else 3
            poses[:, :size] = np.nan_to_num((targets - resting_tips)[..., :size].mean(axis=1), posinf=0, neginf=0)
            return poses
        return self.given_poses(seed, "base_seed", len(targets))

    def given_poses(self, poses: Array, name: str, count: int) -> Array:
        rows = as_rows(poses, name, (3 if self.is_planar else 7,), count)
        with np.errstate(all="ignore"):
            poses = SE3.normalize(spatial(rows))
        refuse_rows(~np.isfinite(poses), lambda row: f"{name} {row}", "it has a NaN, an infinity or a zero quaternion")
        return poses

    def poses(self, seed_poses: Array, offsets: Array) -> Array:
        """The base in the world, as (..., 7) or planar (..., 3)."""
        if self.is_planar:
            moved = SE3.compose(seed_poses, spatial(offsets))
            return np.concatenate([moved[..., :2], SO3.log(moved[..., 3:])[..., 2:]], -1)
        return SE3.compose(seed_poses, np.concatenate([offsets[..., :3], from_euler(offsets[..., :2:-1])], -1))
