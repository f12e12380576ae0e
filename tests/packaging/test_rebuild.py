"""A build in a checkout compiles what has changed and nothing else."""

import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("packaging")

BUILD = "from compiler.build.extensions import build_builtin; print(*build_builtin().compiled)"


@pytest.fixture
def checkout(run, copy_checkout):
    checkout = copy_checkout()
    shutil.copytree(Path(__file__).resolve().parents[2] / "runtime" / "_libs", checkout / "runtime" / "_libs")
    rebuild(run, checkout)
    return checkout


def rebuild(run, checkout):
    return set(run(sys.executable, "-c", BUILD, cwd=checkout).split())


def test_editing_one_entry_recompiles_only_what_it_changes(run, checkout):
    entries = checkout / "compiler" / "derivatives.yaml"
    before, name, rest = entries.read_text().partition("- name: cos(")
    assert name
    entries.write_text(before + name + rest.replace("forward: ", "forward: 2 * ", 1))
    # The gradients of sin and sinc inline cos, as the windows do, and the module carries every op's docstring.
    assert rebuild(run, checkout) == {"op_cos.c", "op_sin.c", "op_sinc.c", "op__raised_cosine.c", "module.c"}


def test_shifting_every_entry_down_recompiles_no_op(run, checkout):
    entries = checkout / "compiler" / "derivatives.yaml"
    entries.write_text("# One more line.\n" + entries.read_text())
    assert rebuild(run, checkout) <= {"module.c"}
