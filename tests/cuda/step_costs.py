"""Prints the table of a training step's costs that docs/cuda.md has. It needs NVIDIA's NVRTC, and no card.

python tests/cuda/with_device.py python tests/cuda/step_costs.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from gradsmith._cuda.nvrtc import Compiler, find_compiler

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("", "ops")]
from test_launch_counts import MODELS, calls_of_a_step


def row(name):
    with mock.patch.object(Compiler, "compile", autospec=True, side_effect=Compiler.compile) as compiling:
        plain = calls_of_a_step(name)
    real, started = find_compiler(sys.maxsize), time.perf_counter()
    for call in compiling.call_args_list:
        real.compile(*call.args[1:3], "sm_90", *call.args[4:])
    seconds = time.perf_counter() - started
    return f"| {name} | {plain} | {calls_of_a_step(name, compiled=True)} | {compiling.call_count}, in {seconds:.1f} s |"


if __name__ == "__main__":
    if sys.argv[1:]:
        print(row(sys.argv[1]))
    else:
        print("| Model | Calls | Under `compile` | NVRTC's runs in the first step |\n|---|---|---|---|", flush=True)
        for name in MODELS:
            with tempfile.TemporaryDirectory() as cache:
                subprocess.run(
                    [sys.executable, __file__, name], env=os.environ | {"GRADSMITH_CACHE_DIR": cache}, check=True
                )
