"""Other IK solvers. Each function yields configurations as `(convert, solve)`.

`convert(targets)` gives the peer's own form, outside the timing; `solve(target, seed)` gives joints or None.
"""

import itertools
from xml.etree import ElementTree

import mink
import mujoco
import numpy as np
import optik
import pytracik
from roboticstoolbox import ET, ETS
from scipy.spatial.transform import Rotation

from robokit_ros.robot.chains import PRISMATIC
from test.robots import urdf_path

PATIENCE = 0.05  # seconds per query, for the peers that stop by the clock


def matrices(poses):
    poses = np.reshape(poses, (-1, 7))
    result = np.tile(np.eye(4), (len(poses), 1, 1))
    result[:, :3, :3], result[:, :3, 3] = Rotation.from_quat(poses[:, 3:]).as_matrix(), poses[:, :3]
    return result


def chain_of(ik):
    """For roboticstoolbox's C++ solver, with the constant transforms folded."""
    chain, elements = ik.core.chains.segments[0], []
    for segment, limits in itertools.zip_longest(chain, np.transpose([ik.lower, ik.upper]).clip(-7, 7)):
        elements.append(ET.SE3(matrices(segment.origin)[0]))
        if limits is not None:
            elements.append((ET.tz if segment.kind == PRISMATIC else ET.Rz)(qlim=limits))
    return ETS(elements)


def roboticstoolbox(name, ik):
    ets, mask = chain_of(ik), np.array([1, 1, 1, 0.1, 0.1, 0.1])
    for gain, iterations in itertools.product((0.1, 0.3), (12, 20, 30)):

        def solve(target, seed, gain=gain, iterations=iterations):
            solution = ets.ik_LM(target, seed, iterations, 500, 5e-11, mask, True, gain, "chan")
            return solution.q if solution.success else None

        yield lambda targets: [np.asfortranarray(matrix) for matrix in matrices(targets)], solve


def opt_ik(name, ik):
    if any(ik.robot.joint(joint).kind != "revolute" for joint in ik.joint_names):
        return  # it aborts
    config = optik.SolverConfig("speed", PATIENCE, tol_f=1e-10, angular_weight=[0.3] * 3)
    for threads in (1, 2):
        robot = optik.Robot.from_urdf_file(str(urdf_path(name)), ik.base, ik.tips[0])
        robot.set_parallelism(threads)
        yield (
            lambda targets: matrices(targets).tolist(),
            lambda target, seed, robot=robot: (robot.ik(config, target, seed) or [None])[0],
        )


def trac_ik(name, ik):
    """Its tolerance is per axis."""
    solver = pytracik.TRAC_IK(
        ik.base, ik.tips[0], urdf_path(name).read_text(), PATIENCE, 5e-6, pytracik.SolveType.Speed
    )
    pytracik.set_joint_limits(solver, ik.lower.clip(-7, 7).tolist(), ik.upper.clip(-7, 7).tolist())  # it misreads some

    def solve(target, seed):
        answer = pytracik.ik(solver, seed, *target)
        return answer[1:] if answer[0] >= 0 else None

    yield lambda targets: targets[:, 0].tolist(), solve


def mink_ik(name, ik, accepts=lambda positions: True):
    """Differential IK with restarts, for several tips of a robot whose base is its root."""
    robot = ElementTree.parse(urdf_path(name)).getroot()
    for parent in [robot, *robot.findall("link")]:
        for child in [child for child in parent if child.tag in ("visual", "collision", "mujoco")]:
            parent.remove(child)
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", fusestatic="false")
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, encoding="unicode"))
    columns = [model.joint(joint).qposadr[0] for joint in ik.joint_names]
    configuration, limits = mink.Configuration(model), [mink.ConfigurationLimit(model)]
    for damping, iterations in itertools.product((0.1, 1.0), (20, 40)):
        tasks = [mink.FrameTask(tip, "body", 1.0, 0.3, lm_damping=damping) for tip in ik.tips]

        def solve(target, seed, tasks=tasks, iterations=iterations):
            random, q = np.random.default_rng(0), np.zeros(model.nq)
            for task, pose in zip(tasks, target, strict=True):
                task.set_target(pose)
            for _ in range(20):
                q[columns], seed = seed, random.uniform(ik.lower, ik.upper)
                configuration.update(q)
                for _ in range(iterations):
                    configuration.integrate_inplace(
                        mink.solve_ik(configuration, tasks, 1.0, "daqp", 1e-9, limits=limits), 1.0
                    )
                    errors = (task.compute_error(configuration) for task in tasks)
                    if all(e[:3] @ e[:3] < 1e-10 and e[3:] @ e[3:] < 1e-8 for e in errors):
                        if accepts(answer := configuration.q[columns].clip(ik.lower, ik.upper)):
                            return answer
                        break
            return None

        yield lambda targets: [[mink.SE3.from_matrix(m) for m in matrices(poses)] for poses in targets], solve


ARM_PEERS = {"roboticstoolbox": roboticstoolbox, "OptIK": opt_ik, "TRAC-IK": trac_ik}
