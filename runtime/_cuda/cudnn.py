"""Finds cuDNN, when the first convolution needs it."""

import contextlib
import ctypes
import functools
import os
import sys
import warnings
from pathlib import Path

from gradsmith._cuda import card
from gradsmith._cuda.libraries import find_cublas

_NAME = "libcudnn.so.9"


@functools.cache
def _open() -> ctypes.CDLL | None:
    """The loader's own search comes first, and then NVIDIA's wheel.

    The loader's folders are tried by name too, since it answers with any cuDNN that another library has loaded.
    """
    import pycuda.driver

    wheels = [str(Path(site, "nvidia", "cudnn", "lib")) for site in sys.path]
    for folder in ["", *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *wheels]:
        with contextlib.suppress(OSError):
            library = ctypes.CDLL(os.path.join(folder, _NAME))
            library.cudnnGetVersion.restype = library.cudnnGetCudartVersion.restype = ctypes.c_size_t
            # One that is built for a later major version of CUDA than the driver's loads, but cannot run.
            if library.cudnnGetCudartVersion() // 1000 <= pycuda.driver.get_driver_version() // 1000:
                return library
    return None


def version() -> int | None:
    library = None if card.what_is_missing() else _open()
    return None if library is None else int(library.cudnnGetVersion())


@functools.cache
def handle() -> int:
    """A dlopen handle or, after a warning, 0."""
    if (library := _open()) is None:
        warnings.warn(
            f"no cuDNN ({_NAME}) was found that suits this driver, so convolutions on CUDA run on plain kernels: "
            "install gradsmith with its 'cuda' extra, or nvidia-cudnn-cu12 for a driver of CUDA 12",
            stacklevel=1,
        )
        return 0
    with contextlib.suppress(RuntimeError):
        find_cublas()  # cuDNN asks the loader for cuBLASLt by name, which finds it once it has been loaded
    return int(library._handle)
