"""`gradsmith run`. This folder goes first on PYTHONPATH, so that every Python below starts with its `sitecustomize`."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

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


def run(arguments: Sequence[str], compiles: bool = False) -> NoReturn:
    """Becomes `python ARGUMENTS`, so that the script's `__main__`, signals and exit status are the usual ones."""
    search_path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    settings = {"PYTHONPATH": search_path} | ({"GRADSMITH_COMPILE": "1"} if compiles else {})
    os.execve(sys.executable, [sys.executable, *arguments], _ranks() | os.environ | settings)
