"""A wheel serves every supported Python, whichever one built it. An unsupported Python is told so."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from installed_pythons import installed_pythons

ROOT = Path(__file__).resolve().parents[2]

# Each call returns a singleton from C. One that takes no reference drains its count, until 3.11 frees it and aborts.
COUNT_REFERENCES = """
import gc, sys
sys.path[:0] = sys.argv[1:]
import activations, gradsmith
assert gradsmith.__file__.startswith(sys.argv[1]) and activations.__file__.startswith(sys.argv[2])
x = gradsmith.ones(2, requires_grad=True)
singletons = (None, True, False, NotImplemented, ..., ())

def calls():
    gradsmith.set_num_threads(1), gradsmith.set_default_dtype(gradsmith.float32), gradsmith.is_grad_enabled()
    gradsmith.use_deterministic_algorithms(False), x.__add__("text"), x.__eq__("text"), x[..., None].is_contiguous()
    y = activations.star_relu(x, 2.0, 1.0)
    y.retain_grad(), y.sum().backward(), x.is_leaf, y.is_leaf, x.grad_fn, y.sum().shape, y.bool().tolist()
    with gradsmith.autograd.forward_ad.dual_level():
        gradsmith.autograd.forward_ad.unpack_dual(x)

def counts_after(times):
    for _ in range(times):
        calls()
    # Garbage from the imports holds None, and so does each empty entry of the interpreter's cache of methods.
    gc.collect(), sys._clear_type_cache()
    return [sys.getrefcount(each) for each in singletons]

before, after = counts_after(10), counts_after(1000)
assert all(abs(a - b) < 100 for a, b in zip(before, after)), (before, after)
"""


def python_symbols(run, library):
    return set(re.findall(r"\bU (_?Py\w+)", run("nm", "--dynamic", library)))


def test_what_the_newest_headers_compile_runs_on_the_oldest_python(run, copy_checkout, tmp_path):
    """The headers are all that a build takes from its Python. Ops do not include them, so their objects are reused."""
    pythons = installed_pythons()
    if sys.version_info[:2] != (3, 11) or max(pythons, default=(3, 11)) == (3, 11):
        pytest.skip("this needs to run on Python 3.11, with a later one installed")
    headers = run(pythons[max(pythons)], "-c", "import sysconfig; print(sysconfig.get_path('include'))").strip()
    (tmp_path / "cc").write_text(f'#!/bin/sh\nexec {os.environ.get("CC", "cc")} -isystem "{headers}" "$@" -O0\n')
    (tmp_path / "cc").chmod(0o755)
    shutil.copytree(ROOT / "build" / "objects", tmp_path / "objects", ignore=shutil.ignore_patterns("core.*", "cffi*"))
    python = ["env", f"CC={tmp_path / 'cc'}", f"GRADSMITH_OBJECT_CACHE={tmp_path / 'objects'}", sys.executable]

    checkout = copy_checkout()
    shutil.copytree(ROOT / "runtime" / "_libs", checkout / "runtime" / "_libs")
    run(*python, "-m", "compiler", "build", cwd=checkout)
    (ours := tmp_path / "ours").mkdir()
    (checkout / "runtime").rename(ours / "gradsmith")
    for name in ("compiler", "templates"):
        (checkout / name).rename(ours / "gradsmith" / name)
    package = shutil.copytree(ROOT / "examples" / "activations_package", tmp_path / "package")
    run(*python, "setup.py", "build", "--build-lib", tmp_path / "theirs", cwd=package)

    run("env", "CC=no-compiler", sys.executable, "-c", COUNT_REFERENCES, ours, tmp_path / "theirs")
    # A macro that the later headers changed shows as a call of another function.
    found, expected = (python_symbols(run, at / "_native.abi3.so") for at in (ours / "gradsmith", ROOT / "runtime"))
    assert found == expected != set()


def test_the_core_takes_pythons_headers_only_through_its_own():
    sources = [path for folder in ("runtime/core", "templates") for path in (ROOT / folder).rglob("*.*")]
    assert [path.name for path in sources if "<Python.h>" in path.read_text()] == ["limited_api.h"]


@pytest.mark.parametrize(
    "command",
    [
        ["{python}", "-c", "import gradsmith"],
        ["{python}", "setup.py", "--version"],
        ["make", "PYTHON={python}", "VENV={scratch}/venv", "{scratch}/venv/bin/pip"],
    ],
    ids=["import", "install", "make"],
)
def test_a_free_threaded_python_is_refused(command, tmp_path):
    """The Python that runs this is made to say that it is one."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "python"], check=True)
    (site,) = tmp_path.glob("python/lib/*/site-packages")
    (site / "gradsmith").symlink_to(ROOT / "runtime")
    paths = "\n".join(path for path in sys.path if path.endswith("site-packages"))
    (site / "pretend.pth").write_text(
        f"{paths}\nimport sys, sysconfig; sysconfig.get_config_vars(); sys.abiflags = 't'\n"
    )
    python = tmp_path / "python" / "bin" / "python"
    command = [word.format(python=python, scratch=tmp_path) for word in command]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode != 0 and "does not support free-threaded Python" in done.stderr, done.stderr
