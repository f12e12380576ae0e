"""`gradsmith run`. This folder goes first on PYTHONPATH, so that every Python below starts with its `sitecustomize`."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn


def run(arguments: Sequence[str]) -> NoReturn:
    """Becomes `python ARGUMENTS`, so that the script's `__main__`, signals and exit status are the usual ones."""
    search_path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    os.execve(sys.executable, [sys.executable, *arguments], os.environ | {"PYTHONPATH": search_path})
