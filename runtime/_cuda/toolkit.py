"""Finds NVIDIA's libraries, and has the error for a full card."""

import contextlib
import os
import sys
from typing import Any

_MAJOR_VERSIONS = (13, 12)


class OutOfMemoryError(RuntimeError):
    """The card has no room, even with the cache emptied."""

    __module__ = "gradsmith.cuda"


def find_library(name: str, package: str, driver_version: int, behind: int = 0) -> Any:
    """A ctypes library, or None. The loader's own search comes first, then NVIDIA's wheels, then the toolkit.

    The number in its file's name is so far `behind` CUDA's major version.
    """
    import ctypes
    import shutil

    wheels = [os.path.join(site, "nvidia", folder, "lib") for site in sys.path for folder in ("cu13", package)]
    toolkits = [os.path.dirname(os.path.dirname(os.path.realpath(nvcc))) for nvcc in [shutil.which("nvcc")] if nvcc]
    toolkits += filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"))
    # A library from a later major version of CUDA than the driver's loads, but what it makes cannot run.
    names = [f"lib{name}.so.{major - behind}" for major in _MAJOR_VERSIONS if major <= driver_version // 1000]
    for folder in ["", *wheels, *(f"{toolkit}/lib64" for toolkit in toolkits)]:
        for each in names:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(os.path.join(folder, each))
    return None
