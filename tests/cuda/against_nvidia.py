"""Asks of NVIDIA's real headers and of the real NVRTC what they can answer with no card."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from compile_all import INCLUDE_DIR, OPTIONS, units
from with_device import find_toolkit

import gradsmith
from gradsmith._cuda.nvrtc import find_compiler
from gradsmith._deferral import plans
from gradsmith._deferral.words import ON_CARD
from gradsmith.compiler.build.steps import build_plan

sys.path.append(str(Path(__file__).parents[1] / "compiling"))
from random_programs import Program


def check_declarations(toolkit):
    folders = [INCLUDE_DIR.parent, toolkit / "include", *Path(sysconfig.get_path("purelib")).glob("nvidia/*/include")]
    source = Path(__file__).with_name("declarations.cpp")
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "-w", *(f"-I{each}" for each in folders), source], check=True)
    print("The core's declarations agree with NVIDIA's headers.")


def fused_steps():
    """Those of random programs, planned as if their tensors had been on the card."""
    structures = []
    with mock.patch.object(plans, "plan_of", structures.append):
        for seed in range(12):
            gradsmith.compiler.reset()
            gradsmith.explain(Program(seed).run)
    assert structures
    for steps, slots in structures:
        data, _ = build_plan(steps, [flags | ON_CARD for flags in slots], "baseline")
        yield from (("step", source) for source, _ in data["card_sources"])


def compile_as_at_run_time():
    compiler = find_compiler(sys.maxsize)

    def complaints(unit):
        image, log = compiler.compile(*unit, "sm_90", [*OPTIONS, f"-I{INCLUDE_DIR}"])
        return log or (f"{unit[0]} has no kernel" if b".text." not in image else "")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        problems = "".join(pool.map(complaints, [*units(), *fused_steps()]))
    print(problems or f"All CUDA compiles with no warnings under NVRTC {compiler.version}.")
    return bool(problems)


if __name__ == "__main__":
    if not (toolkit := find_toolkit()):
        print("Skipping the checks against NVIDIA's files, because nvcc is not on PATH.")
        sys.exit(os.environ.get("CI") == "true")
    check_declarations(toolkit)
    sys.exit(compile_as_at_run_time())
