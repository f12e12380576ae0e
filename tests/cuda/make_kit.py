"""Makes a folder that tests and times gradsmith on a GPU machine with no network. `make cuda-kit` runs this."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from with_device import build_driver, find_toolkit, pycuda_wheel, run

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests"))

from installed_pythons import installed_pythons  # noqa: E402

# What gradsmith, pycuda and the tests import, less what the machine has: PyTorch, NumPy, Jinja, PyYAML and pytest.
BROUGHT = ["cffi", "pycparser", "pytools", "platformdirs", "siphash24", "typing-extensions", "pytest-xdist", "execnet"]
SOURCE = ["benchmarks", "examples", "tests"]
MOST_BYTES = 40 * 10**6


def find_python(wanted):
    """`wanted` is a version such as 3.12, or an interpreter."""
    by_version = {"{}.{}".format(*version): path for version, path in installed_pythons().items()}
    if python := by_version.get(wanted) or shutil.which(wanted):
        return python
    sys.exit(
        f"The kit's pycuda is compiled for the GPU machine's Python, and no Python {wanted} with its C headers was "
        f"found here (found: {', '.join(by_version)}). Name a version or an interpreter with KIT_PYTHON=..."
    )


def gather_wheels(python, toolkit, folder, scratch):
    # Not every Python has pip, but every virtual environment does.
    run(python, "-m", "venv", scratch / "environment")
    python = scratch / "environment" / "bin" / "python"
    run(python, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, *BROUGHT)
    build_driver(toolkit)
    shutil.copy(pycuda_wheel(toolkit, python), folder)
    # This wheel serves every Python, and this Python's objects are already compiled.
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)


def describe(python):
    ask = "import sys; print(*sys.version_info[:2], sep='.')"
    commit = subprocess.run("git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True, text=True)
    return {
        "python": run(python, "-c", ask, capture_output=True, text=True).stdout.strip(),
        "commit": commit.stdout.strip() or "unknown",
    }


def make(out, python, toolkit):
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        kit, made_by_runs = Path(scratch, "kit"), shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
        shutil.copytree(Path(__file__).with_name("kit"), kit, ignore=made_by_runs)
        for name in SOURCE:
            shutil.copytree(ROOT / name, kit / "source" / name, ignore=made_by_runs)
        shutil.copy(ROOT / "setup.cfg", kit / "source")  # for pytest's settings
        gather_wheels(python, toolkit, kit / "wheels", Path(scratch))
        (kit / "kit.json").write_text(json.dumps(about := describe(python)))
        size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
        if size >= MOST_BYTES:
            sys.exit(f"The kit has grown to {size / 1e6:.1f} MB, and has to stay under {MOST_BYTES / 1e6:.0f} MB.")
        if out.exists():
            shutil.rmtree(out)
        kit.rename(out)
    print(f"The kit is {size / 1e6:.1f} MB, for Python {about['python']}. Copy {out} to the GPU machine, and run:")
    print(f"    python3 {out.name}/run.py")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to make; an earlier kit there is replaced")
    parser.add_argument("--python", required=True, help="the GPU machine's version of Python, or an interpreter of it")
    options = parser.parse_args()
    if options.out.exists() and not (options.out / "kit.json").is_file():
        parser.error(f"{options.out} exists, and is not a kit")
    python = find_python(options.python)
    if not (toolkit := find_toolkit()):
        sys.exit("The kit's pycuda is compiled against the CUDA toolkit's headers, and nvcc is not on PATH.")
    make(options.out.absolute(), python, toolkit)


if __name__ == "__main__":
    main()
