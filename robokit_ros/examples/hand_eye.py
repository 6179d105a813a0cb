"""Hand-eye calibration as a problem of your own: `python -m robokit_ros.examples.hand_eye`.

A camera on the hand watches a board that stands still. Both the camera's mount and the board's place are
unknown, and every view gives T_base_hand · T_hand_camera · T_camera_board = T_base_board.
"""

from typing import Any

import numpy as np

from robokit_ros import SE3, Problem, Solution, Variable
from robokit_ros.lanes.jit import Array


def residual(T_hand_camera: Array, T_base_board: Array, T_base_hand: Array, T_camera_board: Array) -> Array:
    seen = SE3.compose(SE3.compose(T_base_hand, T_hand_camera[:, None]), T_camera_board)
    return SE3.log(SE3.between(T_base_board[:, None], seen))


def calibrate(T_base_hand: Array, T_camera_board: Array, **options: Any) -> Solution:
    """Both are (robots, views, 7), so a whole fleet is calibrated as one batch."""
    variables = {
        "T_hand_camera": Variable(SE3.identity(), SE3),
        "T_base_board": Variable(SE3.compose(T_base_hand[:, 0], T_camera_board[:, 0]), SE3),
    }
    return Problem(variables, residual, data={"T_base_hand": T_base_hand, "T_camera_board": T_camera_board}).solve(
        **options
    )


def simulate(robots: int, views: int, noise: float) -> tuple[Array, Array, Array]:
    """The true mounts, and the two inputs of `calibrate`."""
    random = np.random.default_rng(0)
    mounts, boards = SE3.exp(random.normal(0, 0.3, (2, robots, 1, 6)))
    hands = SE3.exp(random.normal(0, 0.6, (robots, views, 6)))
    seen = SE3.between(SE3.compose(hands, mounts), boards)
    return mounts[:, 0], hands, SE3.retract(seen, random.normal(0, noise, (robots, views, 6)))


if __name__ == "__main__":
    true_mounts, *observations = simulate(robots=100, views=20, noise=1e-3)
    solution = calibrate(*observations)
    errors = np.linalg.norm(solution.values["T_hand_camera"][:, :3] - true_mounts[:, :3], axis=1)
    print(f"{solution.summary.converged.sum()} of 100 converged; the worst mount is {1e3 * errors.max():.2f} mm off")
