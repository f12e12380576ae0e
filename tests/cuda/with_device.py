"""Runs a command with a CUDA device: the real card if there is one, and otherwise the stand-in, which it builds.

    python tests/cuda/with_device.py python -m pytest tests/cuda

With no CUDA toolkit, it says so and runs nothing. In CI that is a failure.
"""

import ctypes
import hashlib
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "stand_in"
BUILD = SOURCE.parents[2] / "build" / "cuda-stand-in"
PYCUDA = "pycuda==2026.1"
# The tests compile several hundred kernels and run each briefly, so they are not optimised.
KERNEL_FLAGS = (
    "-std=c++17 -O0 -fPIC -fvisibility=hidden -fwrapv -fno-exceptions -fno-rtti -fno-strict-aliasing "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error"
)


def has_card():
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def find_toolkit():
    """The nvcc on PATH may be a wrapper, so it is asked where it lives."""
    if not (nvcc := shutil.which("nvcc")):
        return None
    plan = subprocess.run([nvcc, "--dryrun", "--cubin", "-x", "cu", os.devnull], capture_output=True, text=True)
    top = re.search(r"^#\$ TOP=(.*)$", plan.stderr, re.MULTILINE)
    return Path(top[1]).resolve() if top and Path(top[1], "include", "cuda.h").is_file() else None


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


def write_stubs(include, path):
    """pycuda links against the whole driver API, so whatever the stand-in lacks must exist and say so."""
    headers = "#include <cuda.h>\n#include <cudaProfiler.h>\n"
    text = run("gcc", "-E", "-P", include, "-", input=headers, capture_output=True, text=True).stdout
    names = sorted(set(re.findall(r"CUresult\s+(cu\w+)", text)))
    path.write_text("".join(f"__attribute__((weak)) int {name}(void) {{ return 801; }}\n" for name in names))


def build_driver(toolkit):
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [Path(__file__), *sorted(SOURCE.iterdir())]))
    stamp = BUILD / "bin" / digest.hexdigest()
    if stamp.exists():
        return
    for folder in ("bin", "include", "lib"):
        shutil.rmtree(BUILD / folder, ignore_errors=True)
        (BUILD / folder).mkdir(parents=True)
    include, lib = f"-I{toolkit / 'include'}", BUILD / "lib"
    write_stubs(include, lib / "stubs.c")
    run("gcc", "-fPIC", "-c", lib / "stubs.c", "-o", lib / "stubs.o")
    library = ["g++", "-std=c++17", "-O3", "-Wall", "-Wextra", "-Werror", "-fPIC", "-shared", include]
    driver = [SOURCE / name for name in ("driver.cpp", "device_memory.cpp", "blocks.cpp", "queues.cpp")]
    run(*library, *driver, lib / "stubs.o", "-Wl,-soname,libcuda.so.1", "-o", lib / "libcuda.so.1")
    (lib / "libcuda.so").symlink_to("libcuda.so.1")
    run(*library, SOURCE / "cublas.cpp", f"-L{lib}", "-lcuda", "-o", lib / "libcublas.so.12")
    run(*library, SOURCE / "cufft.cpp", f"-L{lib}", "-lcuda", "-o", lib / "libcufft.so.11")
    run(*library, SOURCE / "nvrtc.cpp", "-o", lib / "libnvrtc.so.12")
    run(*library, SOURCE / "cudnn.cpp", f"-L{lib}", "-lcuda", "-o", lib / "libcudnn.so.9")
    for name in ("language.h", "kernel_abi.h"):
        shutil.copy(SOURCE / name, BUILD / "include")
    (BUILD / "include" / "blank").mkdir()  # listing a file's kernels is quicker without the system's headers
    for name in ("math.h", "stdbool.h", "stddef.h", "stdint.h", "string.h"):
        (BUILD / "include" / "blank" / name).touch()
    (BUILD / "include" / "flags").write_text(KERNEL_FLAGS)
    run("g++", *KERNEL_FLAGS.split(), "-w", "-x", "c++-header", BUILD / "include" / "language.h")
    shutil.copy(SOURCE / "nvcc", BUILD / "bin")
    (BUILD / "bin" / "nvcc").chmod(0o755)
    stamp.touch()


def pycuda_wheel(toolkit, python):
    """It comes as source only. The stand-in has the driver's names, so a wheel linked against it serves a card too."""
    tag = run(python, "-c", "import sys; print(sys.implementation.cache_tag)", capture_output=True, text=True).stdout
    folder = BUILD / "wheels" / f"{PYCUDA}-{tag.strip()}"
    if not folder.is_dir():
        print(f"Building {PYCUDA} against the stand-in, which takes two or three minutes.", flush=True)
        settings = {
            "CUDA_ROOT": str(toolkit),
            "CUDA_ENABLE_CURAND": False,
            "CUDADRV_LIB_DIR": [str(BUILD / "lib")],
            "CXXFLAGS": ["-O0", "-g0", "-w"],  # no launch goes through it
        }
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as home:
            # pycuda reads its settings from the home folder. pip's own, if it has any there, go along.
            Path(home, ".aksetup-defaults.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
            for name in (".config", ".pip", ".netrc"):
                Path(home, name).symlink_to(Path.home() / name)
            build = ["wheel", "--quiet", "--no-cache-dir", "--no-deps", "--wheel-dir", Path(home, "made")]
            run(python, "-m", "pip", *build, PYCUDA, env=os.environ | {"HOME": home})
            Path(home, "made").rename(folder)
    (wheel,) = folder.iterdir()
    return wheel


def install_pycuda(toolkit):
    """It is kept out of the environment, where it would be of no use without the stand-in."""
    site = BUILD / f"{PYCUDA}-{sys.implementation.cache_tag}"
    if not site.is_dir():
        wheel = pycuda_wheel(toolkit, sys.executable)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            run(
                sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", Path(scratch, "site"), wheel
            )
            Path(scratch, "site").rename(site)
    return site


def prepend(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def use_stand_in(toolkit):
    """The processes that this one starts then find the stand-in's driver and libraries."""
    build_driver(toolkit)
    os.environ["TEST_CACHE_DIR"] = str(BUILD / "lib" / "cache")  # it goes when the stand-in is rebuilt
    prepend("PATH", BUILD / "bin")
    prepend("LD_LIBRARY_PATH", BUILD / "lib")


def prepare():
    """Sets up the environment, or returns why it cannot."""
    if not (toolkit := find_toolkit()):
        return "there is no CUDA toolkit: nvcc is not on PATH"
    if has_card():
        if not importlib.util.find_spec("pycuda"):
            run(sys.executable, "-m", "pip", "install", "--quiet", "--editable", f"{SOURCE.parents[2]}[cuda]")
        return None
    if platform.machine() != "x86_64":
        return "there is no card, and the stand-in runs only on x86-64"
    use_stand_in(toolkit)
    prepend("PYTHONPATH", install_pycuda(toolkit))
    return None


if __name__ == "__main__":
    if reason := prepare():
        print(f"Skipping the CUDA tests, because {reason}.")
        sys.exit(os.environ.get("CI") == "true")
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | {"DEVICE": "cuda"})
