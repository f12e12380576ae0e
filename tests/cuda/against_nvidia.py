"""Asks of NVIDIA's real headers and of the real NVRTC what they can answer with no card."""

import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int32, c_size_t, c_uint64, c_void_p, sizeof
from functools import partial
from pathlib import Path
from unittest import mock

from compile_all import INCLUDE_DIR, OPTIONS, units
from with_device import find_toolkit

import gradsmith
from gradsmith._cuda.nvrtc import find_compiler
from gradsmith._cuda.toolkit import find_library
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


def check_cublas():
    """The core finds cuBLASLt through cuBLAS, and sets attributes of these sizes. Descriptors need no card."""
    cublas, header = find_library("cublas", "cublas", sys.maxsize), (INCLUDE_DIR.parent / "driver/nvidia.h").read_text()
    symbols = re.findall(r"X\(\w+, (cublas\w+)", header)
    assert "cublasLtMatmul" in symbols and all(hasattr(cublas, symbol) for symbol in symbols)
    constant = {name: int(value) for name, value in re.findall(r"X\(GS_CUBLAS_(\w+), \w+, (\d+)\)", header)}
    product, limits = c_void_p(), c_void_p()
    assert not cublas.cublasLtMatmulDescCreate(byref(product), constant["IN_TF32"], constant["FLOAT32"])
    assert not cublas.cublasLtMatmulPreferenceCreate(byref(limits))
    of_product = partial(cublas.cublasLtMatmulDescSetAttribute, product)
    of_limits = partial(cublas.cublasLtMatmulPreferenceSetAttribute, limits)
    for set_attribute, name, value in [
        (of_product, "TURN_A", c_int32(constant["TURNED"])),
        (of_product, "TURN_B", c_int32(constant["TURNED"])),
        (of_product, "EPILOGUE", c_int32(constant["ADDS_BIAS"])),
        (of_product, "BIAS", c_void_p(256)),
        (of_limits, "MOST_WORKSPACE", c_uint64(32 << 20)),
        (of_limits, "SPLIT_SUMS", c_int32(constant["SPLITS_WIDELY"])),
    ]:
        assert not set_attribute(constant[name], byref(value), c_size_t(sizeof(value))), name
        assert set_attribute(constant[name], byref(value), c_size_t(2)), f"{name} took the wrong size"
    print("NVIDIA's cuBLAS has the core's functions, and takes its descriptors.")


def fused_steps():
    """Those of random programs, planned as if their tensors had been on the card."""
    structures = []
    with mock.patch.object(plans, "plan_of", structures.append):
        for seed in range(12):
            gradsmith.compiler.reset()
            gradsmith.explain(Program(seed).run)
        gradsmith.explain(lambda x: (x.sin().sum(0), x.cos().amax(0)), gradsmith.ones(4096, 48))  # blocks share these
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
    check_cublas()
    sys.exit(compile_as_at_run_time())
