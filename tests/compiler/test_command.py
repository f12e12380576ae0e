"""The `gradsmith` command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gradsmith
from gradsmith.compiler.cli import main

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "ops.yaml"
SNAKE = "- name: snake(Tensor x, Tensor a) -> Tensor\n  forward: x + sin(a * x) ** 2\n"


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status, capsys.readouterr()
        captured = capsys.readouterr()
        return captured.out + captured.err

    return run


def test_show_prints_formulas_saves_and_both_sources(run):
    shown = run("show", "mul")
    assert (
        "gradient of self: grad * other" in shown and "MulBackward0 saves self (for other), other (for self)" in shown
    )
    assert run("show", "SumBackward1") == run("show", "sum.dim_IntList")
    assert "v_self * v_other" in run("show", "mul", "--c")
    assert "__global__" in run("show", "mul", "--cuda")
    assert "did you mean 'sigmoid'" in run("show", "sigmod", status=1)


@pytest.mark.parametrize(
    ("forward", "derived"),
    [
        ("x * x", "2 * grad * x"),
        ("3 * x + 1", "3 * grad"),
        ("x ** 3", "grad * (3 * x ** 2)"),
        ("exp(-x)", "-grad * result"),
        ("0.5 * (x - 1) ** 2", "grad * (x - 1)"),
        ("log(x) if x > 0 else 0", "grad / x if x > 0 else 0"),
        ("x * detach(x)", "grad * detach(x)"),
    ],
)
def test_derived_formulas_read_as_a_person_would_write_them(run, op_file, forward, derived):
    path = op_file(f"- name: f(Tensor x) -> Tensor\n  forward: {forward}\n")
    assert f"gradient of x: {derived}    # derived" in run("show", "f", "--file", path)


def test_ops_and_info(run):
    assert any(line.split()[:3] == ["mul", "pointwise", "MulBackward0"] for line in run("ops").splitlines())
    assert f"threads:         {gradsmith.get_num_threads()}" in run("info")


def test_the_op_reference_is_what_the_yaml_gives(run):
    assert (ROOT / "docs" / "ops.md").read_text() == run("ops", "--markdown"), "run `make docs`"


def test_build_keeps_sources_that_compile_on_their_own(run, op_file, tmp_path):
    run("build", op_file(SNAKE + "  doc: '*/ #error ??/'\n", "two words.yaml"), "--out", tmp_path)
    assert "def snake(x: Tensor" in (tmp_path / "two words.pyi").read_text()
    assert (tmp_path / "op_snake.cu").is_file()
    subprocess.run(
        [shutil.which("cc"), "-c", "-Wall", "-Wextra", "-Werror", *tmp_path.glob("*.c")], cwd=tmp_path, check=True
    )


def test_a_mistake_goes_to_standard_error_with_no_traceback(op_file):
    path = op_file(SNAKE.replace("sin", "sine"))
    result = subprocess.run([sys.executable, "-m", "gradsmith", "check", path], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"{path}:2:16: unknown function 'sine'") and "Traceback" not in result.stderr


def test_the_command_starts_when_the_runtime_cannot():
    def gradsmith_command(*arguments):
        environment = os.environ | {"GRADSMITH_ISA": "none"}
        return subprocess.run(
            [sys.executable, "-m", "gradsmith", *arguments], env=environment, capture_output=True, text=True
        )

    assert gradsmith_command("show", "exp").returncode == 0
    assert "GRADSMITH_ISA" in gradsmith_command("info").stderr


@pytest.mark.xdist_group("example ops")
def test_check_passes_the_examples_and_says_what_it_skips(run):
    assert "round_through has a surrogate gradient" in run("check", EXAMPLES)


def test_check_passes_every_built_in_op_with_forward_mode(run):
    from gradsmith.compiler.samples import takes_real_samples
    from gradsmith.compiler.semantics.library import built_ins

    lines = {line.split()[1].rstrip(":"): line for line in run("check").splitlines()}
    for op in filter(takes_real_samples, built_ins().ops.values()):
        if op.has_node and not op.is_random:
            # tests/ops/test_surrogates.py takes finite differences of these three, where they are true slopes.
            excused = op.name in ("_from_lower", "_cholesky_solve", "_shared_among_equals")
            assert "first derivatives" in lines[op.full_name] or excused
            assert "forward mode" in lines[op.full_name]


def test_check_finds_each_wrong_formula_and_no_right_one(run, op_file):
    path = op_file("""
        - name: one_percent(Tensor x, Tensor y) -> Tensor
          forward: sin(x) * y
          x: 1.01 * grad * cos(x) * y
        - name: rare_branch(Tensor x) -> Tensor
          forward: x * x if x < 9 else 2 * x
          x: 2 * grad * x if x < 9 else grad
        - name: row(Tensor x) -> Tensor
          kind: rowwise
          forward: x - mean(x)
          x: grad - 0.99 * mean(grad)
        - name: tangent(Tensor x) -> Tensor
          forward: x * x
          result: x * x_t
        - name: ignores_grad(Tensor x) -> Tensor
          forward: x * x
          x: 2 * x
        - name: nowhere(Tensor x) -> Tensor
          forward: sqrt(-1 - x * x)
        - name: held(Tensor x) -> Tensor
          forward: sin(x * detach(x * x))
        - name: calls_held(Tensor x) -> Tensor
          forward: held(x) * x
        - name: needs_a_domain(Tensor x) -> Tensor
          forward: acosh(x) + log(x)
        - name: kinks(Tensor x) -> Tensor
          forward: abs(x) + floor(20 * x) * x
        - name: product(Tensor x, Tensor w) -> Tensor
          kind: composite
          forward: tanh(x @ w)
          samples: [{x: [2, 3], w: [3, 4]}]
        - name: other_text(Tensor x, str how="plain") -> Tensor
          forward: 2 * x if how == "twice" else x
          x: grad
        - name: cancels(Tensor x) -> Tensor
          forward: log(1 - sigmoid(x)) + log(1 - tanh(x) ** 2)
        - name: no_samples(Tensor x, Tensor w) -> Tensor
          kind: composite
          forward: tanh(x @ w)
    """)
    report = run("check", path, status=1)
    verdicts = dict(
        line.rstrip(":").replace(":", " ").split()[1::-1]
        for line in report.splitlines()
        if line[:4] in ("ok  ", "FAIL")
    )
    assert [name for name, verdict in verdicts.items() if verdict == "ok"] == [
        "held",
        "calls_held",
        "needs_a_domain",
        "kinks",
        "product",
        "cancels",
        "no_samples",
    ]
    assert len(verdicts) == 14
    assert f"{path}:3:6: the gradient of 'x' in 'one_percent' is wrong" in report
    for part in ("at x = ", "written formula: ", "finite differences: ", "derived formula: grad * y * cos(x)"):
        assert part in report


@pytest.mark.xdist_group("example ops")
def test_bench_times_every_op_in_both_forms(run):
    rows = [line.split() for line in run("bench", EXAMPLES, "--elements", 2000).splitlines()[3:]]
    assert len(rows) == 13 and all(row[2::2] == ["ms", "ms"] for row in rows)


def test_the_op_reference_marks_what_reaches_the_host_through_another_op():
    sections = (ROOT / "docs" / "ops.md").read_text().split("\n## ")
    marked = {section.split()[0] for section in sections if "goes through the host" in section}
    assert {"randperm", "gcd"} <= marked and not {"softmax", "sort", "cumsum", "matmul"} & marked
