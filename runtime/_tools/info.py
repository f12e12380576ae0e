"""What `gradsmith info` prints."""

import importlib.metadata
import os
import platform

from gradsmith import _C, cuda
from gradsmith._cuda.card import compiler, what_is_missing
from gradsmith._disk.folders import cache_folder
from gradsmith._version import __version__


def _cuda_status() -> str:
    if missing := what_is_missing():
        return "not available, because " + "; and ".join(missing)
    return ", ".join(map(cuda.get_device_name, range(cuda.device_count()))) + f"; NVRTC is {compiler().version}"


def report() -> str:
    facts = {
        "gradsmith": f"{__version__}, in {os.path.dirname(_C.__file__)}",
        "Python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in ("numpy", "cffi")},
        "BLAS": _C.blas_description(),
        "instruction set": _C.instruction_set(),
        "threads": _C.get_num_threads(),
        "CUDA": _cuda_status(),
        "cache folder": cache_folder(),
    }
    return "\n".join(f"{name + ':':17}{value}" for name, value in facts.items())
