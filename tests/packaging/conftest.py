"""A private copy of the checkout, and an object cache that starts from the checkout's, so little is compiled twice."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ["compiler", "runtime", "templates", "setup.cfg", "setup.py", "pyproject.toml", "MANIFEST.in", "README.md"]


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a command away from the checkout and returns its output."""
    home = tmp_path_factory.mktemp("elsewhere")
    cache = home / "objects"
    if (ROOT / "build" / "objects").is_dir():
        shutil.copytree(ROOT / "build" / "objects", cache, ignore=shutil.ignore_patterns("gradsmith-scratch-*"))
    # Under a git hook, GIT_DIR and its like would point the tests' git commands at the real repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))}
    environment |= {"GRADSMITH_OBJECT_CACHE": str(cache), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

    def run(*command, cwd=home):
        process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run


@pytest.fixture(scope="session")
def copy_checkout(tmp_path_factory):
    """Copies the source, with nothing that a build makes."""

    def copy_checkout():
        checkout = tmp_path_factory.mktemp("checkout")
        built = shutil.ignore_patterns("__pycache__", "*.so", "_libs", "_ops.pyi")
        for name in SOURCE:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, checkout / name, ignore=built)
            else:
                shutil.copy(ROOT / name, checkout / name)
        return checkout

    return copy_checkout
