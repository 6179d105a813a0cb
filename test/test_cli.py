import csv
import json
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robokit_ros import PoseGraph
from robokit_ros.cli.main import main
from robokit_ros.examples.inputs import ARM_URDF, demo_arm, spiral_graph

CSV = "x,y,z,qx,qy,qz,qw\n0.4,0.1,0.3,0,1,0,0\n0.3,-0.2,0.5,0,0.707,0,0.707\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The exit status (or the error message), and the output."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["robokit-ros", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    spiral_graph(3, 10).save(tmp_path / "$in$.g2o")
    return command


def test_graph(run, tmp_path):
    status, output = run("graph", "$in$.g2o", "-o", "out.g2o", "--json", "--plot", "out.png", "--optimizer", "lbfgs")
    facts = json.loads(output)
    assert (status, facts["converged"], facts["optimizer"], facts["rotation_information"]) == (
        0,
        True,
        "lbfgs",
        "radians",
    )
    assert PoseGraph.load("out.g2o").optimize().summary.initial_cost == pytest.approx(facts["final_cost"])
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert "degrees of freedom" in run("graph", "out.g2o", "-o", "out.tum")[1]
    assert_allclose(np.loadtxt("out.tum")[:, 1:], PoseGraph.load("out.g2o").poses, atol=1e-3)
    assert run("graph", "$in$.g2o", "--max-iterations", "0")[0] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--damping-factor", "x"], "damping_factor = 'x' must be a number"),
        (["-o", "out.ply"], "must end in .g2o or .tum"),
        (["-o", "missing/out.g2o"], "missing/out.g2o"),
        (["--plot", "out.doc"], "must end in one of"),
    ],
)
def test_a_mistake_gets_a_message(run, arguments, message):
    assert message in run("graph", "$in$.g2o", *arguments)[0]


def solve(run, tmp_path, text, *arguments):
    (tmp_path / "in.csv").write_bytes(text.encode())
    return run("ik", ARM_URDF, "in.csv", "--tip", "tool", *arguments)


def test_ik(run, tmp_path):
    assert solve(run, tmp_path, CSV + "9,0,0,0,0,0,1\n,0,0,0,0,0,1\n", "-o", "out.csv", "--plot", "out.svg")[0] == 3
    rows, ik = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines())), demo_arm()
    assert [(row["success"], row["out_of_reach"]) for row in rows] == [("1", "0"), ("1", "0"), ("0", "1"), ("0", "0")]
    assert_allclose(
        ik.forward({name: float(rows[0][name]) for name in ik.joint_names})[0, 0, :3], [0.4, 0.1, 0.3], atol=1e-5
    )
    assert "would be lost" in solve(run, tmp_path, CSV, "-o", "in.csv")[0] and (tmp_path / "in.csv").read_text() == CSV
    assert "tool_mount" in run("ik", ARM_URDF)[1]
    assert solve(run, tmp_path, "x,y,z\n0.4,0,0.4\n", "--free-axes", "rx,ry,rz")[0] == 0


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").upper(),
        "Grasps of Tuesday\n\n" + CSV.replace(",", "\t") + "\t\t\n",
        "\n".join(",".join(["note", *reversed(line.split(","))]) for line in CSV.splitlines()),
        "label," + CSV.strip().replace("\n", "\n#1,") + "\n# old,1,2,3,0,0,0,1",
        CSV + "#1,2,3,0,0,0,1\n#done",
    ],
)
def test_targets_as_people_save_them(run, tmp_path, text):
    assert solve(run, tmp_path, text) == solve(run, tmp_path, CSV)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(".", ","), "line 2 has 10 cells"),
        (CSV.replace(",", ";").replace(".", ","), "line 2.*decimal point"),
        (CSV + "#DIV/0!,0,0,0,0,0,1", "line 4.*#DIV"),
        (CSV.replace("qw", "w"), "columns once: qw"),
        (CSV.partition("\n")[2], "no header"),
    ],
)
def test_unclear_targets_are_refused(run, tmp_path, text, message):
    assert re.search(message, solve(run, tmp_path, text)[0])


def test_no_output_replaces_an_input_or_another_output(run, tmp_path):
    before = (tmp_path / "$in$.g2o").read_text()
    (tmp_path / "link.png").symlink_to("$in$.g2o")
    for arguments in (["-o", "./$in$.g2o"], ["--plot", "link.png"]):
        assert "is an input, and would be lost" in run("graph", "$in$.g2o", *arguments)[0]
    assert "is an input" in run("replay", "link.png", "--plot", "link.png")[0]
    assert "is another output" in solve(run, tmp_path, CSV, "-o", "x.png", "--plot", tmp_path / "x.png")[0]
    assert (tmp_path / "$in$.g2o").read_text() == before and not (tmp_path / "x.png").exists()
