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
from whole_steps import MODELS, ONLY_COUNTING, costs_of, parts_of


def row(name):
    with mock.patch.object(Compiler, "compile", autospec=True, side_effect=Compiler.compile) as compiling:
        _, optimizer, passes = parts_of(name, is_small=False)
        passes()
        optimizer.step()
    real, started = find_compiler(sys.maxsize), time.perf_counter()
    for call in compiling.call_args_list:
        real.compile(*call.args[1:3], "sm_90", *call.args[4:])
    seconds, costs = time.perf_counter() - started, costs_of(name)
    memory = f"{costs.moved / 1e9:.1f} GB | {costs.plain.bytes / 1e9:.2f} GB"
    calls = f"{costs.plain.calls} | {costs.compiled.calls}"
    return f"| {name} | {calls} | {memory} | {compiling.call_count}, in {seconds:.1f} s |"


if __name__ == "__main__":
    if sys.argv[1:]:
        print(row(sys.argv[1]))
    else:
        print(
            "| Model | Calls | Under `compile` | Moved | Held | NVRTC's runs |\n|---|--:|--:|--:|--:|--:|", flush=True
        )
        for name in MODELS:
            with tempfile.TemporaryDirectory() as cache:
                environment = os.environ | ONLY_COUNTING | {"GRADSMITH_CACHE_DIR": cache}
                subprocess.run([sys.executable, __file__, name], env=environment, check=True)
