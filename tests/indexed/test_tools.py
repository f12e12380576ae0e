"""What an author sees of an indexed entry: its mistakes, its schedule, its checks, and its wheel."""

import os
import subprocess
import sys
import textwrap

import pytest

from gradsmith.compiler import CompileError
from gradsmith.compiler.cli import main
from gradsmith.compiler.semantics.library import load_library

DECAY = """
- name: decay(Tensor a, Tensor x) -> Tensor
  outside: {result: 0}
  forward[t]: a[t] * result[t - 1] + x[t]
"""


@pytest.mark.parametrize(
    ("line", "marked", "cause", "fix"),
    [
        ("forward[i, k]: x[i + k] * x[i]", "k", "the index 'k' has no extent", "sizes: {k: ...}"),
        ("forward: sum(i, x[i]) + x[i]", "i", "the index 'i' is out of scope", "key"),
        ("forward[i]: x[i] * sum(j, x[i, j])", "x[i, j]", "'x' has ", "same number"),
        ("forward[i]: x[i] + result[i - 1] + result[i + 1]", "result[i", "there is no order", "earlier"),
        ("forward[i]: x[i] + result[i]", "result[i]", "there is no order", "earlier"),
        ("forward: max(j, x[j])", "max", "'max' is no fold", "amax"),
        ("forward[i, j]: x[i][j]", "j", "takes subscripts", "write 'x[i, j]'"),
        ("let: {s: 'x[i] * 2'}\n  forward[i]: s", "i", "the index 'i' is out of scope", "key"),
        ("x: grad\n  forward[i]: x[i]", "x", "'x' has 0 subscript(s) here", "same number"),
        ("forward[i]: x[i] * x[i / 2]", "i / 2", "may have a fraction", "write '//'"),
    ],
)
def test_a_mistake_gets_its_place_and_its_fix(op_file, line, marked, cause, fix):
    path = op_file(f"- name: f(Tensor x) -> Tensor\n  {line}\n")
    with pytest.raises(CompileError) as caught:
        load_library(str(path))
    message, source, carets = str(caught.value).splitlines()
    assert message.startswith(f"{path}:2:") and cause in message and fix in message
    assert source[carets.index("^") :].startswith(marked)


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


def test_show_prints_the_gradient_in_index_notation_and_the_schedule(run, op_file):
    shown = run("show", "decay", "--file", op_file(DECAY))
    assert "gradient of a[t]: " in shown and "for each t, upwards" in shown and "for each t, downwards" in shown


def test_the_gradient_of_a_band_keeps_to_the_band(run, op_file):
    path = op_file("""
        - name: band(Tensor q, Tensor k, Tensor v) -> Tensor
          let:
            score[i, j]: sum(c, q[i, c] * k[j, c])
          forward[i, d]: sum(j, softmax(j, score[i, j], where=j <= i and i - j < 64) * v[j, d])
    """)
    tiles = [line for line in run("show", "band", "--file", path).splitlines() if "holding score" in line]
    assert len(tiles) == 2 and all("bounded" in line for line in tiles)


def test_check_finds_a_wrong_gradient_and_bench_times_it(run, op_file):
    path = op_file(DECAY + "- name: wrong(Tensor x) -> Tensor\n  forward: sum(i, x[i] ** 2)\n  x[i]: grad * x[i]\n")
    report = run("check", path, status=1)
    assert "ok    decay: runs, inside PyTorch, first derivatives" in report
    assert f"{path}:6:9: the gradient of 'x' in 'wrong' is wrong" in report
    assert run("bench", path, "--elements", 1000).count(" ms  on [") == 2


def test_build_writes_its_stub_and_its_cuda(run, op_file, tmp_path):
    run("build", op_file(DECAY), "--out", tmp_path)
    assert "def decay(a: Tensor" in (tmp_path / "ops.pyi").read_text()
    assert "__global__" in (tmp_path / "op_decay.cu").read_text()


def test_a_wheel_serves_two_orders_with_no_compiler_and_any_with_one(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "ops.yaml").write_text(DECAY)
    build = """
        from gradsmith.build_step import BuildOps, OpFile
        from setuptools import setup
        setup(name="scans", ext_modules=[OpFile("scans", "scans/ops.yaml")], cmdclass={"build_ext": BuildOps})
    """
    use = """
        import gradsmith
        decay = gradsmith.load_ops("built/scans/ops.yaml").decay
        a = gradsmith.full((10_000, 4), 2.0, requires_grad=True)
        y = decay(a, gradsmith.ones(4))[0, -1]
        for order in range(4):
            print(y.item(), flush=True)
            y = gradsmith.autograd.grad(y, a, create_graph=True)[0].sum() if order < 3 else y
    """

    def python(program, *arguments, **settings):
        environment = os.environ | {"GRADSMITH_CACHE_DIR": str(tmp_path / "cache")} | settings
        command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert python(build, "build_ext", "--build-lib", "built").returncode == 0
    # 1 + a + a ** 2 + a ** 3 and its derivatives, at 2
    without = python(use, CC="none")
    assert without.stdout.split() == ["15.0", "17.0", "14.0"] and "needs a C compiler" in without.stderr
    assert python(use).stdout.split() == ["15.0", "17.0", "14.0", "6.0"]
