"""Prints the card and the versions as JSON, or exits with what keeps the kit from running."""

import json
import os
import platform
import shutil
import subprocess
import sys
import warnings
from importlib import metadata

NEEDED = ("torch", "numpy", "jinja2", "PyYAML", "pytest")


def line_with(word, *command):
    output = subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""
    return next((line.strip() for line in output.splitlines() if word in line), "unknown")


def facts():
    versions = {name: metadata.version(name) for name in ("gradsmith", "pycuda", "cffi", *NEEDED)}
    import torch

    import gradsmith

    card = gradsmith.cuda.get_device_name()
    import pycuda.driver

    with warnings.catch_warnings(action="ignore"):
        on_card = torch.cuda.is_available()
    return {
        "Card": card,
        "Compute capability": "{}.{}".format(*gradsmith.cuda.get_device_capability()),
        "Card's memory": f"{gradsmith.cuda.mem_get_info()[1] / 2**30:.1f} GiB",
        "Driver": line_with(".", "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"),
        "Driver's CUDA": "{}.{}".format(*divmod(pycuda.driver.get_driver_version() // 10, 100)),
        "NVRTC": gradsmith._cuda.card.compiler().version,
        "cuDNN": str(gradsmith.backends.cudnn.version()),
        "Host": f"{len(os.sched_getaffinity(0))} cores, {gradsmith._C.instruction_set()}, {platform.platform()}",
        "Python": platform.python_version(),
        **versions,
        "torch": torch.__version__,
        "PyTorch's tensors": "on the card" if on_card else "on the CPU: PyTorch cannot use this card",
    }


if __name__ == "__main__":
    try:
        print(json.dumps(facts()))
    except metadata.PackageNotFoundError as error:
        sys.exit(f"{error}. The kit relies on the machine for {', '.join(NEEDED)}.")
    except RuntimeError as error:
        sys.exit(str(error))
