"""Finds cuBLAS, when the first matrix product needs it."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

from gradsmith._cuda.toolkit import find_nvcc

_MAJOR_VERSIONS = (13, 12)


def find_cublas() -> int:
    """A dlopen handle. The loader's own search comes first, then NVIDIA's wheels, then the toolkit."""
    import pycuda.driver

    wheels = [Path(site, "nvidia", package, "lib") for site in sys.path for package in ("cu13", "cublas")]
    toolkits = [Path(nvcc).resolve().parents[1] for nvcc in [find_nvcc()] if nvcc]
    toolkits += [Path(home) for home in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if home]
    # A library from a later major version of CUDA than the driver's loads, but cannot run.
    names = [
        f"libcublas.so.{major}" for major in _MAJOR_VERSIONS if major <= pycuda.driver.get_driver_version() // 1000
    ]
    for folder in ["", *map(str, wheels), *(f"{toolkit}/lib64" for toolkit in toolkits)]:
        for name in names:
            with contextlib.suppress(OSError):
                return int(ctypes.CDLL(os.path.join(folder, name))._handle)
    raise RuntimeError(
        f"matrix products on CUDA need cuBLAS ({' or '.join(names) or 'and a driver for CUDA 12 or later'}), which was "
        "not found: install gradsmith with its 'cuda' extra, or the CUDA toolkit's cuBLAS"
    )
