"""Runs a command against a second build of gradsmith, made with AddressSanitizer and UndefinedBehaviorSanitizer.

python tests/hardening/with_sanitizers.py python -m pytest tests/autograd
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from gradsmith import _C
from gradsmith.compiler.build.extensions import build_builtin
from gradsmith.compiler.build.toolchain import Toolchain

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "sanitized"
FLAGS = "-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
# Python itself never frees everything, so leaks are for test_failed_allocations.py to find.
OPTIONS = (
    "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=4096:quarantine_size_mb=32:abort_on_error=1"
)


def build():
    """The package is links to the source, around a library of its own with this machine's loops alone."""
    package = BUILD / "gradsmith"
    package.mkdir(parents=True, exist_ok=True)
    for link in package.iterdir():
        if link.is_symlink():
            link.unlink()
    for path in [*(ROOT / "runtime").iterdir(), ROOT / "compiler", ROOT / "templates"]:
        if path.name not in ("_native.abi3.so", "_ops.pyi", "_libs", "__pycache__"):
            (package / path.name).symlink_to(path)
    isa = ("baseline", "avx2", "avx512").index(_C.instruction_set())
    os.environ.update(CFLAGS=f"{FLAGS} -DGS_ONLY_ISA={isa}", GRADSMITH_OBJECT_CACHE=str(BUILD / "objects"))
    build_builtin(package)


def library(name):
    return subprocess.check_output([*Toolchain.find().command, f"-print-file-name={name}"], text=True).strip()


if __name__ == "__main__":
    environment = dict(os.environ)
    build()
    # With PYTHONMALLOC, tensors and Nodes are the sanitizer's too. It must find libstdc++ for PyTorch's exceptions.
    environment.update(
        CC=shlex.join(["env", "-u", "LD_PRELOAD", *Toolchain.find().command]),  # the compiler is slow under it
        CFLAGS=FLAGS,
        PYTHONPATH=str(BUILD),
        PYTHONMALLOC="malloc",
        LD_PRELOAD=f"{library('libasan.so')} {library('libstdc++.so')}",
        ASAN_OPTIONS=f"{OPTIONS}:malloc_context_size=0",
        UBSAN_OPTIONS="print_stacktrace=1",
    )
    probe = [sys.executable, "-c", "import gradsmith._native as native; print(native.__file__)"]
    if not subprocess.check_output(probe, env=environment, text=True).startswith(str(BUILD)):
        sys.exit("Python did not pick up the sanitized build")
    os.execvpe(sys.argv[1], sys.argv[1:], environment)
