"""`gradsmith run`. This folder goes first on PYTHONPATH, so that every Python below starts with its `sitecustomize`.

The folder also holds the metadata of a package named torch, which is what `importlib.metadata` and pip then find.
"""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

_FOLDER = os.path.dirname(__file__)
# What torchrun sets, and what MPICH's and Open MPI's launchers call the same things.
_RANK_VARIABLES = {
    "RANK": ("PMI_RANK", "OMPI_COMM_WORLD_RANK"),
    "WORLD_SIZE": ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"),
    "LOCAL_RANK": ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


def _ranks() -> dict[str, str]:
    """Scripts look for these to learn whether they are one of several."""
    return {
        name: os.environ[given] for name, sources in _RANK_VARIABLES.items() for given in sources if given in os.environ
    }


def _search_path() -> str:
    return os.pathsep.join(filter(None, [_FOLDER, os.environ.get("PYTHONPATH")]))


def replace_torch() -> None:
    """Does for a running process, such as a notebook's, what `gradsmith run` does: `import torch` gives gradsmith."""
    if _FOLDER in sys.path:
        return
    if "torch" in sys.modules:
        raise RuntimeError("PyTorch has already been imported; restart Python, and call replace_torch() first")
    from gradsmith._run.sitecustomize import Aliases

    sys.meta_path.insert(0, Aliases())
    sys.path.insert(0, _FOLDER)
    os.environ["PYTHONPATH"] = _search_path()


def run(arguments: Sequence[str], compiles: bool = False) -> NoReturn:
    """Becomes `python ARGUMENTS`, so that the script's `__main__`, signals and exit status are the usual ones."""
    settings = {"PYTHONPATH": _search_path()} | ({"GRADSMITH_COMPILE": "1"} if compiles else {})
    os.execve(sys.executable, [sys.executable, *arguments], _ranks() | os.environ | settings)
