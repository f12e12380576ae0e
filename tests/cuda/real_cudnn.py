"""Builds and runs cudnn_check.cpp against NVIDIA's own cuDNN. The first time, it downloads that wheel, of 500 MB."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from with_device import find_toolkit

WHEEL = "nvidia-cudnn-cu13==9.29.0.40"
ROOT = Path(__file__).resolve().parents[2]
# The rest of the wheel is kernels, which only a card needs.
PARTS = ("/include/", "/libcudnn.so", "/libcudnn_graph.so", "/libcudnn_ops.so", "/libcudnn_cnn.so")


def fetch():
    folder = ROOT / "build" / WHEEL
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            download = ["download", "--quiet", "--disable-pip-version-check", "--no-deps", "--dest", scratch, WHEEL]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(scratch, [name for name in wheel.namelist() if any(part in name for part in PARTS)])
            Path(scratch, "nvidia", "cudnn").rename(folder)
    return folder


def complaints(scratch):
    """What is wrong, or None."""
    cudnn, program = fetch(), Path(scratch, "cudnn_check")
    build = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations"]
    build += ["-isystem", cudnn / "include", "-isystem", find_toolkit() / "include", f"-I{ROOT / 'runtime' / 'core'}"]
    build += [Path(__file__).with_name("cudnn_check.cpp"), cudnn / "lib" / "libcudnn.so.9", "-o", program]
    for command in ([*build, f"-Wl,-rpath,{cudnn / 'lib'}"], [program]):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return f"the check against cuDNN ended with status {done.returncode}:\n{done.stdout}{done.stderr}"
    return None
