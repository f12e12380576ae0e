"""The kit for a GPU machine with no network, made for this Python and rehearsed on a little of each kind of stage."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = [
    pytest.mark.xdist_group("kit"),
    pytest.mark.skipif(not shutil.which("nvcc") and "CI" not in os.environ, reason="needs the CUDA toolkit"),
]


@pytest.fixture(scope="module")
def kit(run, tmp_path_factory):
    kit = tmp_path_factory.mktemp("machine") / "a kit"
    run(sys.executable, ROOT / "tests" / "cuda" / "make_kit.py", kit, "--python", sys.executable)
    return kit


def run_kit(kit, out, *arguments, **variables):
    command = [sys.executable, kit / "run.py", "--out", out, *arguments]
    environment = os.environ | {"PIP_NO_INDEX": "1"} | variables
    return subprocess.run(command, cwd=kit.parent, env=environment, capture_output=True, text=True)


def results_in(out):
    return json.loads((out / "report.json").read_text())["stages"]


def test_stages_add_up_to_one_report_and_leave_the_kit_as_it_was(kit, tmp_path):
    files = sorted(kit.rglob("*"))
    assert sum(path.stat().st_size for path in files) < 40e6
    for stage, only in (("tests", "out_of_memory"), ("pytorch", "loaded_twice"), ("benchmark", "2-5-1")):
        done = run_kit(kit, tmp_path, stage, "--stand-in", "--only", only)
        assert done.returncode == 0, done.stdout + done.stderr + (tmp_path / "log.txt").read_text()
    assert {stage: result["passed"] for stage, result in results_in(tmp_path).items()} == {
        "tests": 1,
        "pytorch": 1,
        "benchmark": 0,
    }
    report = (tmp_path / "report.md").read_text()
    for text in ("No GPU ran", "| Card | stand-in", "| torch | 2.", "| 2-5-1 network |", "| ops-1 | not run |"):
        assert text in report
    assert sorted(kit.rglob("*")) == files


@pytest.mark.parametrize(
    ("status", "arguments", "variables"),
    [
        ("out of time", ["--seconds", "0.5"], {}),
        ("failed", ["--only", "test_agrees_with_the_cpu[attention_long]"], {"STAND_IN_MEGABYTES": "1"}),
    ],
)
def test_a_stage_that_does_not_pass_says_so(kit, status, arguments, variables, tmp_path):
    done = run_kit(kit, tmp_path, "tests", "--stand-in", *arguments, **variables)
    assert (done.returncode, results_in(tmp_path)["tests"]["status"]) == (1, status)


def test_the_kit_never_falls_back_to_the_stand_in(kit, tmp_path):
    done = run_kit(kit, tmp_path, "tests", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and "cannot use 'cuda'" in done.stderr and not any(tmp_path.iterdir())
