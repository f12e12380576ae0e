"""Whatever the environment of a build, it changes no result and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time

import pytest
from child_process import run_python

from gradsmith.compiler import CompileError
from gradsmith.compiler.build.scratch import scratch_folder
from gradsmith.compiler.build.user_ops import build_user_ops

OPS = """
- name: f(Tensor x, Tensor y) -> (Tensor, Tensor, Tensor, Tensor, Tensor)
  forward: [(x + y) - y, x != x, x / 3, x * x - y, x * 0.1 + 0]
"""
PROGRAM = """
import sys, gradsmith, numpy
ops = gradsmith.load_ops(sys.argv[1])
assert sys.float_info.min / int("2") > 0, "denormals are flushed"
for dtype in ("float32", "float64"):
    x = numpy.array([1, numpy.nan, 1e-40, 1e-310, 1.1, 5, -0.0], dtype)
    y = numpy.array([1e30, 1, 0, 0, 1.21, 0, 1], dtype)
    expected = [(x + y) - y, x != x, x / 3, x * x - y, x * 0.1 + 0]
    for ours, theirs in zip(ops.f(gradsmith.tensor(x), gradsmith.tensor(y)), expected):
        numpy.testing.assert_array_equal(ours.numpy(), theirs)
"""


@pytest.mark.parametrize(
    "variables",
    [
        {"CFLAGS": "-O3 -ffast-math"},
        {"CFLAGS": "-Ofast -ffp-contract=fast -fsingle-precision-constant"},
        {"CFLAGS": "-funsafe-math-optimizations -ffinite-math-only -freciprocal-math"},
        {"LDFLAGS": "-Ofast -ffast-math"},
        {"CC": "cc -Ofast"},
        {"CFLAGS": "@FLAGS"},
    ],
    ids=str,
)
def test_fast_math_changes_neither_results_nor_the_process(op_file, tmp_path, variables):
    (tmp_path / "flags").write_text("-Ofast -ffast-math -funsafe-math-optimizations")
    variables = {name: value.replace("FLAGS", str(tmp_path / "flags")) for name, value in variables.items()}
    run_python(PROGRAM, str(op_file(OPS)), GRADSMITH_CACHE_DIR=str(tmp_path), **variables)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_a_compiler_that_has_the_last_word_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", script(tmp_path / "fast-cc", 'exec cc "$@" -ffast-math'))
    with pytest.raises(CompileError, match="insists on fast-math"):
        build_user_ops(OPS.encode(), "ops.yaml", "baseline")


def test_the_next_build_removes_what_a_killed_one_left(op_file, tmp_path):
    temporary, started = tmp_path / "tmp", tmp_path / "started"
    (temporary / "gradsmith-checkout").mkdir(parents=True)
    variables = {"TMPDIR": str(temporary), "GRADSMITH_CACHE_DIR": str(tmp_path / "cache")}
    slow = script(tmp_path / "slow-cc", f'mktemp && touch "{started}" && sleep 100')
    path = str(op_file(OPS))
    build = subprocess.Popen(
        [sys.executable, "-c", PROGRAM, path], env=os.environ | variables | {"CC": slow}, start_new_session=True
    )
    while not started.exists() and build.poll() is None:
        time.sleep(0.02)
    os.killpg(build.pid, signal.SIGKILL)
    build.wait()
    assert len(list(temporary.iterdir())) > 1
    run_python(PROGRAM, path, **variables)
    assert [each.name for each in temporary.iterdir()] == ["gradsmith-checkout"]


def test_a_folder_that_is_in_use_stays(tmp_path):
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert first.is_dir() and second.is_dir()
    assert not any(tmp_path.iterdir())
