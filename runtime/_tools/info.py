"""What `gradsmith info` prints."""

import importlib.metadata
import os
import platform
import shutil

from .. import _C, cuda
from .._folders import cache_folder
from .._version import __version__


def report() -> str:
    nvcc = shutil.which("nvcc")
    facts = {
        "gradsmith": f"{__version__}, in {os.path.dirname(_C.__file__)}",
        "Python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in ("numpy", "cffi")},
        "BLAS": _C.blas_description(),
        "instruction set": _C.instruction_set(),
        "threads": _C.get_num_threads(),
        "CUDA": f"{cuda.device_count()} usable devices; source is generated, and "
        + (f"nvcc is {nvcc}" if nvcc else "there is no nvcc"),
        "cache folder": cache_folder(),
    }
    return "\n".join(f"{name + ':':17}{value}" for name, value in facts.items())
