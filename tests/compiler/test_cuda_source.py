"""The generated CUDA source compiles. No GPU is needed for that."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import gradsmith
from gradsmith.compiler.declaration import Kind
from gradsmith.compiler.generate import generate_builtin
from gradsmith.compiler.library import load_library

INCLUDE = Path(gradsmith.__file__).parent / "core" / "include"


def test_every_pointwise_kernel_compiles_without_warnings(tmp_path):
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no nvcc on PATH")
    sources = {name: text for name, text in generate_builtin().items() if name.endswith(".cu")}
    assert len(sources) == sum(op.kind is Kind.POINTWISE for op in load_library(None).ops.values())
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    # One translation unit, because most of nvcc's time on a small file goes to its own headers.
    (tmp_path / "all.cu").write_text("".join(f'#include "{name}"\n' for name in sources))
    command = [nvcc, "--std=c++17", "--Werror=all-warnings", "--cubin", f"-I{INCLUDE}", "all.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, (done.stdout + done.stderr)[:4000]) == (0, "")
    assert b"gs_mul_backward_f32" in (tmp_path / "all.cubin").read_bytes()
