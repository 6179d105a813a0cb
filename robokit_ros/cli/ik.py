"""`robokit-ros ik`."""

import contextlib
import csv
import sys
from pathlib import Path
from typing import IO, Any

from robokit_ros.cli.plots import check_plot_path, plot_reachability
from robokit_ros.cli.report import print_table, progress_line
from robokit_ros.cli.target_table import read_targets
from robokit_ros.collision.scene import Scene
from robokit_ros.files import replacing
from robokit_ros.ik.result import IKResult
from robokit_ros.ik.solver import IKSolver
from robokit_ros.optimizers.status import Status
from robokit_ros.robot.model import Robot

_ROWS_AT_ONCE = 4096


def list_links(urdf: Path) -> None:
    robot = Robot.load(urdf)
    joints = {joint.child: joint for joint in robot.joints}
    rows = [
        (link, joint.parent, joint.name, joint.defect or joint.kind)
        if (joint := joints.get(link))
        else (link, "", "", "root")
        for link in robot.links
    ]
    print_table([("link", "parent", "joint", "type"), *rows])


def load_solver(
    urdf: Path,
    srdf: Path | None,
    scene: Path | None,
    package_dirs: tuple[str, ...],
    base: str | None,
    tips: tuple[str, ...],
    **keywords: Any,
) -> IKSolver:
    robot = Robot.load(urdf, srdf, package_dirs=package_dirs)
    base = base or ("" if keywords["group"] else robot.root_of(tips[0]))
    with progress_line():
        return IKSolver(robot, base, tips, scene=Scene.load(scene, package_dirs) if scene else None, **keywords)


def run_ik(solver: IKSolver, source: Path, output: Path | None, plot: Path | None) -> bool:
    check_plot_path(plot)
    targets, seeds = read_targets(
        source, solver.tips, solver.joint_names, needs_orientation=bool(solver.core.weights[:, 3:].any())
    )
    with progress_line():
        result = solver.solve(targets, seeds)
    with replacing(output) if output else contextlib.nullcontext(sys.stdout) as file:
        _write_rows(file, result)
    if plot:
        plot_reachability(plot, targets, result.success, source.name)
    if solver.unchecked_because:
        print(f"collisions were not checked: {solver.unchecked_because}", file=sys.stderr)
    print(f"{result.success.sum()} of {len(targets)} targets solved, in the frame of {solver.base}", file=sys.stderr)
    return bool(result.success.all())


def _write_rows(file: IO[str], result: IKResult) -> None:
    writer = csv.writer(file, lineterminator="\n")
    names = map(_as_text, result.joint_names)
    writer.writerow(["success", "status", "out_of_reach", "position_error", "orientation_error", *names, "colliding"])
    columns = (
        result.success,
        result.summary.status,
        result.out_of_reach,
        result.position_error,
        result.orientation_error,
        result.positions,
        result.colliding,
    )
    for first in range(0, len(result.success), _ROWS_AT_ONCE):
        rows = zip(*(column[first : first + _ROWS_AT_ONCE].tolist() for column in columns), strict=True)
        writer.writerows(
            [int(ok), Status(status).name, int(far), *errors, *joints, _as_text(" and ".join(pair))]
            for ok, status, far, *errors, joints, pair in rows
        )


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" + name if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
