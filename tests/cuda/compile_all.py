"""Compiles all of the CUDA with the real nvcc, for an old card and a new one, with warnings as errors.

A kernel that spills registers to memory is an error too. It also checks our declarations of cuDNN against NVIDIA's.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import real_cudnn

from gradsmith._cuda.kernels import OPTIONS
from gradsmith.compiler.build.extensions import INCLUDE_DIR
from gradsmith.compiler.emit.generate import Generator
from gradsmith.compiler.semantics.library import load_library

ARCHITECTURES = ("sm_75", "sm_90")
ROOT = Path(__file__).resolve().parents[2]
OP_FILES = {"built_in": None, "examples": "examples/ops.yaml", "indexed": "tests/indexed/indexed.yaml"}
# Most of nvcc's time on a small file goes to its own headers, so the ops are compiled in batches.
BATCH = 24
FIGURES = re.compile(r"^(ptxas info|\s+\d+ bytes stack frame).*\n", re.MULTILINE)
SPILLS = re.compile(r"Function properties for (\w+)\n.* (\d+) bytes spill stores")


def units():
    for path in sorted((INCLUDE_DIR.parent / "cuda" / "kernels").glob("*.cu")):
        yield path.stem, path.read_text()
    for name, path in OP_FILES.items():
        library = load_library(path and str(ROOT / path))
        sources = list(filter(None, map(Generator(library).cuda_source, library.ops.values())))
        for start in range(0, len(sources), BATCH):
            yield f"{name}_{start}", "\n".join(sources[start : start + BATCH])


def complaints(source, architecture):
    output = source.with_suffix(f".{architecture}.cubin")
    command = ["nvcc", *OPTIONS, "--Werror=all-warnings", "--cubin", f"-arch={architecture}", f"-I{INCLUDE_DIR}"]
    done = subprocess.run([*command, "-Xptxas=-v", source, "-o", output], capture_output=True, text=True)
    spills = SPILLS.findall(done.stderr)
    said = FIGURES.sub("", done.stdout + done.stderr)
    said += "".join(f"{name} spills {size} bytes of registers\n" for name, size in spills if int(size))
    said += "" if spills else "ptxas reported on no kernel\n"
    return f"{source.name} for {architecture}:\n{said}" if done.returncode or said or not output.exists() else None


def main():
    if not shutil.which("nvcc"):
        print("Skipping the CUDA compilation, because nvcc is not on PATH.")
        return os.environ.get("CI") == "true"
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(real_cudnn.complaints, folder)]
        for name, text in units():
            (source := Path(folder, f"{name}.cu")).write_text(text)
            jobs += [pool.submit(complaints, source, architecture) for architecture in ARCHITECTURES]
        problems = [problem for job in jobs if (problem := job.result())]
    print("\n".join(problems) or f"All CUDA compiles with no warnings or spills for {' and '.join(ARCHITECTURES)}.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
