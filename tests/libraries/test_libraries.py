"""Each file of `uses/` gives PyTorch's numbers in an environment with no PyTorch. `make test-libraries` makes it."""

import importlib.util
import os
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ENVIRONMENT = Path(os.environ.get("LIBRARIES_VENV", HERE.parents[1] / "build" / "libraries")).absolute()
PACKAGES = Path(sysconfig.get_path("purelib", vars={"base": ENVIRONMENT}))
WITH_GRADSMITH = [ENVIRONMENT / "bin" / "python", "-m", "gradsmith", "run"]
NAMES = sorted(path.stem for path in HERE.glob("uses/use_*.py"))
# Relative to the largest element. Most results come after several steps of training in float32.
TOLERANCE = 2e-4


def differences(ours, theirs, path):
    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        yield f"{path} raised in {'PyTorch' if isinstance(theirs, Exception) else 'gradsmith'}:"
        yield str(theirs if isinstance(theirs, Exception) else ours)
    elif type(ours) is not type(theirs) or (isinstance(ours, dict | list) and len(ours) != len(theirs)):
        yield f"{path}: {ours!r:.300}, not {theirs!r:.300}"
    elif isinstance(ours, dict | list):
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            yield from differences(ours[key], theirs[key], f"{path}[{key!r}]")
    elif (np.shape(ours), np.asarray(ours).dtype.kind) != (np.shape(theirs), np.asarray(theirs).dtype.kind) or (
        isinstance(ours, np.ndarray) and ours.dtype != theirs.dtype
    ):
        yield f"{path}: {np.shape(ours)} {np.asarray(ours).dtype}, not {np.shape(theirs)} {np.asarray(theirs).dtype}"
    elif np.asarray(theirs).dtype.kind in "fc":
        scale = np.abs(np.asarray(theirs)[np.isfinite(theirs)]).max(initial=0)
        if not np.allclose(ours, theirs, 0, TOLERANCE * scale + 1e-6, equal_nan=True):
            yield f"{path}: off by {np.nanmax(np.abs(ours - theirs)):.3g}, in values up to {scale:.3g}"
    elif not np.array_equal(ours, theirs):
        yield f"{path}: {ours!r:.300}, not {theirs!r:.300}"


def test_the_environment_has_no_pytorch_and_pip_finds_nothing_missing():
    assert not list(PACKAGES.glob("torch-[0-9]*")) and not (PACKAGES / "torch").exists()
    done = subprocess.run([*WITH_GRADSMITH, "-m", "pip", "check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_they_also_load_where_distributed_training_is_available(tmp_path):
    (tmp_path / "mpi4py").symlink_to(importlib.util.find_spec("mpi4py").submodule_search_locations[0])
    imports = "; ".join(f"import uses.{name}" for name in NAMES)
    (script := tmp_path / "load.py").write_text(f"{imports}; import torch; assert torch.distributed.is_available()")
    done = subprocess.run(
        [*WITH_GRADSMITH, script], env=os.environ | {"PYTHONPATH": str(HERE)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_a_library_gives_pytorchs_numbers(name, tmp_path):
    # The reference has the same libraries, and then finds PyTorch among the packages of the tests.
    borrowed = {
        "PYTHONPATH": os.pathsep.join([str(PACKAGES), sysconfig.get_path("purelib")]),
        "TORCHDYNAMO_DISABLE": "1",
    }
    commands = {"ours": (WITH_GRADSMITH, {}), "theirs": ([sys.executable], borrowed)}
    processes = {}
    for side, (python, variables) in commands.items():
        with open(tmp_path / f"{side}.log", "w") as log:
            command = [*python, HERE / "report.py", name, tmp_path / side, *os.environ.get("USES", "").split()]
            environment = os.environ | variables | {"OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}
            processes[side] = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    for side, status in {side: process.wait(900) for side, process in processes.items()}.items():
        if status:
            pytest.fail((tmp_path / f"{side}.log").read_text()[-4000:], pytrace=False)
    ours, theirs = (pickle.loads((tmp_path / side).read_bytes()) for side in commands)
    assert "gradsmith" in ours.pop("version") and "gradsmith" not in theirs.pop("version")
    assert theirs and not any(result is None for result in theirs.values())
    if found := list(differences(ours, theirs, name)):
        pytest.fail("\n".join(found[:60]), pytrace=False)
