"""The cache of compiled op files, and ops that a package ships compiled."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gradsmith

TRIPLE = "- name: f(Tensor x) -> Tensor\n  forward: 3 * x\n"
PROGRAM = """
import sys, gradsmith
print(gradsmith.load_ops(sys.argv[1]).f(gradsmith.ones(1)).item(), "gradsmith.compiler.emit.generate" in sys.modules)
"""


@pytest.fixture
def start(tmp_path, op_file):
    """Loads one op file in a new process, with this test's own cache."""
    path = op_file(TRIPLE)

    def start(**variables):
        environment = os.environ | {"GRADSMITH_CACHE_DIR": str(tmp_path / "cache")} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, "-c", PROGRAM, path], env=environment, text=True, **pipes)

    return start


def output(process):
    return process.communicate(timeout=120)[0].strip()


def entries(tmp_path):
    return list((tmp_path / "cache" / "ops").iterdir())


def test_a_second_load_needs_neither_our_compiler_nor_cs(start, tmp_path):
    assert output(start()) == "3.0 True"
    assert output(start()) == "3.0 False"
    assert output(start(PATH=str(tmp_path), CC="")) == "3.0 False"


def test_other_flags_or_another_instruction_set_get_an_entry_of_their_own(start, tmp_path):
    assert output(start()) == output(start(CFLAGS="-O1")) == "3.0 True"
    assert output(start(GRADSMITH_ISA="baseline")) == f"3.0 {gradsmith._C.instruction_set() != 'baseline'}"


def test_several_processes_can_load_one_file_at_once(start, tmp_path):
    assert all(output(process).startswith("3.0") for process in [start() for _ in range(3)])
    assert len(entries(tmp_path)) == 1


def test_a_damaged_entry_is_built_again(start, tmp_path):
    output(start())
    (entry,) = entries(tmp_path)
    whole = entry.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:5000] + bytes(2000) + whole[7000:]):
        entry.write_bytes(damaged)
        assert output(start()) == "3.0 True"


def test_a_killed_build_does_not_break_the_next(start, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\n[ -n "$DIE" ] && case "$*" in *-shared*) kill -9 $PPID;; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    killed = start(CC=str(compiler), DIE="1", TMPDIR=str(tmp_path))
    output(killed)
    assert killed.returncode == -signal.SIGKILL
    assert output(start(CC=str(compiler))) == "3.0 True"


def test_a_missing_c_compiler_is_said_plainly(start, tmp_path):
    assert "no C compiler was found" in output(start(PATH=str(tmp_path), CC="")).splitlines()[-1]


def test_ops_still_load_when_the_cache_cannot_be_written(start, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert output(start()) == "3.0 True"


def test_an_edited_file_loads_again_and_old_graphs_keep_working(op_file):
    path = op_file(TRIPLE, "my ops é.yaml")
    x = gradsmith.ones(1, requires_grad=True)
    old = gradsmith.load_ops(path).f(x)
    path.write_text(TRIPLE.replace("3", "5"))
    (old + gradsmith.load_ops(str(path)).f(x)).backward()
    assert x.grad.item() == 8


def test_a_pytorch_tensor_is_not_taken_for_a_number(op_file):
    import torch

    with pytest.raises(TypeError, match="must be a Tensor"):
        gradsmith.load_ops(op_file(TRIPLE)).f(torch.ones((), requires_grad=True))


def test_a_missing_file_raises_what_open_would(tmp_path):
    with pytest.raises(FileNotFoundError):
        gradsmith.load_ops(tmp_path / "nothing.yaml")


def test_a_package_ships_its_ops_compiled(tmp_path):
    source = shutil.copytree(Path(__file__).parents[2] / "examples" / "activations_package", tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*-abi3-*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    program = """
import activations, gradsmith, torch
for library, ops in ((gradsmith, activations), (torch, gradsmith.load_torch_ops(activations.OP_FILE))):
    x = library.tensor([-1.0, 3.0], requires_grad=True)
    ops.star_relu(x, 2.0, 1.0).sum().backward()
    print(x.grad.tolist())
"""
    nothing = str(tmp_path / "nothing")
    variables = {"PYTHONPATH": str(tmp_path / "site"), "PATH": nothing, "CC": "", "GRADSMITH_CACHE_DIR": nothing}
    result = subprocess.run([sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True)
    assert result.stdout == "[0.0, 12.0]\n" * 2, result.stderr


def test_a_process_that_forks_while_a_thread_builds_can_still_load(op_file):
    program = """
import os, signal, sys, threading, gradsmith
from gradsmith._op_files import op_cache
thread = threading.Thread(target=gradsmith.load_ops, args=sys.argv[1:])
thread.start()
while thread.is_alive() and not op_cache.loading.locked():
    pass
if os.fork() == 0:
    signal.alarm(30)
    print(gradsmith.load_ops(sys.argv[1]).f(gradsmith.ones(1)).item(), flush=True)
    os._exit(0)
os.wait()
"""
    path = op_file(TRIPLE.replace("3", "7"))
    assert subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True).stdout == "7.0\n"
