"""The commands and their flags."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from robokit_ros.errors import InputError, RobokitError
from robokit_ros.ik.options import IKOptions
from robokit_ros.options import Options, as_text
from robokit_ros.pose_graph.options import GraphOptions

NOT_SOLVED = 3  # the exit status when the input was fine but a problem was not solved
_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_PLOT = click.option("--plot", type=_OUTPUT, help="Save a picture, as .png, .svg or .pdf.")


def solver_flags(*kinds: type[Options]) -> Callable[[Any], Any]:
    """A flag for each option. The command gets their texts, with None for those not given."""

    def decorate(command: Any) -> Any:
        specs = {name: (spec, getattr(kind(), name)) for kind in kinds for name, spec in kind.specs().items()}
        for name, (spec, default) in reversed(specs.items()):
            text = spec.description + f" [default: {as_text(default)}]" * (len(kinds) == 1)
            value = {"is_flag": False, "flag_value": "true"} if spec.kind is bool else {}
            metavar = "|".join(spec.choices) or {bool: "[BOOL]", str: "NAME", tuple: "X,Y,..."}.get(spec.kind, "NUMBER")
            command = click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, **value)(command)  # type: ignore[arg-type]
        return command

    return decorate


def refuse_overwriting(inputs: Sequence[Path | None], outputs: Sequence[Path | None]) -> None:
    taken = [path for path in inputs if path]
    for output in filter(None, outputs):
        for path in taken:
            is_same = output.samefile(path) if output.exists() and path.exists() else output.resolve() == path.resolve()
            if is_same and (path.is_file() or not path.exists()):  # a terminal can serve twice
                role = "an input" if path in inputs else "another output"
                raise InputError(f"{output} is {role}, and would be lost; name another file")
        taken.append(output)


def given(flags: dict[str, str | None]) -> dict[str, str]:
    return {name: text for name, text in flags.items() if text is not None}


@click.group(epilog=f"Exit status: 0 solved, 1 bad input, 2 bad usage, {NOT_SOLVED} not (all) solved.")
@click.version_option(package_name="robokit_ros")
def commands() -> None:
    """Pose graphs and inverse kinematics, from files or as a ROS 2 node."""
    from robokit_ros.process import keep_freed_memory

    keep_freed_memory()


@commands.command()
@click.option("--plot", type=_OUTPUT, default="demo.png", show_default=True, help="Where to save the picture.")
def demo(plot: Path) -> None:
    """Start the node on loopback, and solve a graph and an IK batch through it."""
    from robokit_ros.ros import require_ros

    require_ros()
    from robokit_ros.cli.demo import run_demo

    sys.exit(0 if run_demo(plot) else NOT_SOLVED)


@commands.command(context_settings={"ignore_unknown_options": True})
@click.argument("ros_arguments", nargs=-1, type=click.UNPROCESSED)
def node(ros_arguments: tuple[str, ...]) -> None:
    """Run the solver node. Pass ROS its arguments after --ros-args."""
    from robokit_ros.ros import require_ros

    require_ros()
    from robokit_ros.ros.main import run_node

    run_node(ros_arguments)


@commands.command()
@click.argument("source", type=_INPUT)
@click.option("-o", "--output", type=_OUTPUT, help="The solved graph as .g2o, or its trajectory as .tum.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option(
    "--rotation-information",
    type=click.Choice(["radians", "quaternion"]),
    default="radians",
    help="What the file's 3D rotation weights are for; g2o itself reads quaternion.",
)
@click.option("--ignore-tag", multiple=True, help="Leave out the lines with this tag.")
@_PLOT
@solver_flags(GraphOptions)
def graph(
    source: Path,
    output: Path | None,
    as_json: bool,
    rotation_information: str,
    ignore_tag: tuple[str, ...],
    plot: Path | None,
    **flags: str | None,
) -> None:
    """Solve a g2o or TORO pose graph."""
    options = GraphOptions.parse(given(flags))
    refuse_overwriting([source], [output, plot])
    from robokit_ros.cli.graph import run_graph

    sys.exit(0 if run_graph(source, output, as_json, rotation_information, ignore_tag, plot, options) else NOT_SOLVED)


@commands.command()
@click.argument("urdf", type=_INPUT)
@click.argument("targets", type=_INPUT, required=False)
@click.option("--base", help="The targets' frame. [default: the root link]")
@click.option(
    "--tip", "tips", multiple=True, help="A link to place; repeat it for several. Without one, the links are listed."
)
@click.option("--free-axes", default="", help="Axes of the target left free, such as rz or rx,ry,rz.")
@click.option("--srdf", type=_INPUT, help="The links that may touch, and the groups.")
@click.option("--group", default="", help="A group of the SRDF, in place of --base and --tip.")
@click.option("--scene", type=_INPUT, help="A YAML file of obstacles.")
@click.option(
    "--package-dir",
    "package_dirs",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Where to look for meshes.",
)
@click.option("-o", "--output", type=_OUTPUT, help="The CSV to write. [default: standard output]")
@_PLOT
@solver_flags(IKOptions)
def ik(
    urdf: Path,
    targets: Path | None,
    base: str | None,
    tips: tuple[str, ...],
    free_axes: str,
    srdf: Path | None,
    group: str,
    scene: Path | None,
    package_dirs: tuple[str, ...],
    output: Path | None,
    plot: Path | None,
    **flags: str | None,
) -> None:
    """Solve IK for a CSV with the columns x y z qx qy qz qw.

    With several tips the columns are TIP.x and so on. Columns named after all the joints are seeds.
    """
    options = IKOptions.parse(given(flags))
    refuse_overwriting([urdf, targets, srdf, scene], [output, plot])
    from robokit_ros.cli.ik import list_links, load_solver, run_ik

    if not (tips or group):
        list_links(urdf)
    elif targets:
        solver = load_solver(urdf, srdf, scene, package_dirs, base, tips, group=group, free_axes=free_axes, **options)
        sys.exit(0 if run_ik(solver, targets, output, plot) else NOT_SOLVED)
    if tips or group or targets:
        raise click.UsageError("to solve, give both TARGETS and --tip or --group")


@commands.command()
@click.argument("recording", type=_INPUT)
@_PLOT
@solver_flags(IKOptions, GraphOptions)
def replay(recording: Path, plot: Path | None, **flags: str | None) -> None:
    """Solve a request that the node recorded, without ROS. Flags replace its recorded options."""
    refuse_overwriting([recording], [plot])
    from robokit_ros.cli.replay import run_replay

    sys.exit(0 if run_replay(recording, plot, given(flags)) else NOT_SOLVED)


@commands.command("check-backend")
@click.argument("name")
@click.option("--device", default="auto", help="cpu, cuda or cuda:N.")
def check_backend(name: str, device: str) -> None:
    """Run the conformance suite on a backend. A failed check ends with its traceback."""
    from robokit_ros.conformance import CHECKS

    for check in CHECKS:
        print(check.__name__.replace("_", " "), end=" ... ", flush=True)
        check(backend=name, device=device)
        print("ok")


def main() -> None:
    try:
        commands(prog_name="robokit-ros")
    except (RobokitError, OSError, MemoryError) as error:
        sys.exit(f"error: {error or 'out of memory'}")
