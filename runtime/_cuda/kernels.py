"""Compiles a CUDA source when one of its kernels is first launched, for the card that is present."""

import contextlib
import threading
from pathlib import Path

from gradsmith import _C
from gradsmith._cuda.toolkit import OutOfMemoryError, find_nvcc
from gradsmith._disk import disk_cache
from gradsmith._disk.folders import cache_folder
from gradsmith._op_module import OpDetails

_CORE = Path(__file__).parent.parent / "core"
_HEADERS = _CORE / "include"
# With no fused multiply-add, a formula rounds as it is written, and as it does on the CPU.
OPTIONS = ("--std=c++17", "--fmad=false")


class Kernels:
    def __init__(self, architecture: str) -> None:
        self._architecture = architecture
        self._headers = disk_cache.digest_files([*_HEADERS.glob("*.h"), *_HEADERS.glob("*.cuh")])
        self._modules: dict[str, int] = {}
        self._loading = threading.RLock()

    def find(self, details: OpDetails | None, unit: str, loop_type: int, name: str) -> int:
        """The address of a kernel of the op called `unit` or, with no details, of that hand-written file."""
        if details is None:
            source, symbol = (_CORE / "cuda" / "kernels" / f"{unit}.cu").read_text(), f"gs_{name}"
        else:
            generated = details.cuda_source(unit)
            source, symbol = generated["source"], f"gs_{generated['name']}_{name}"
        return _C.cuda_find_function(self._module(unit, source, [*OPTIONS, f"-DGS_ONLY_TYPE={loop_type}"]), symbol)

    def find_in(self, source: str, unit: str, symbols: list[str]) -> list[int]:
        module = self._module(unit, source, list(OPTIONS))
        return [_C.cuda_find_function(module, symbol) for symbol in symbols]

    def _module(self, unit: str, source: str, options: list[str]) -> int:
        nvcc = find_nvcc() or "nvcc"
        key = disk_cache.digest(source, self._headers, options, self._architecture, nvcc)
        with self._loading:
            if key not in self._modules:
                entry = Path(cache_folder(), "cuda", f"{key}.cubin")
                self._modules[key] = self._load(entry, unit, source, nvcc, options)
            return self._modules[key]

    def _load(self, entry: Path, unit: str, source: str, nvcc: str, options: list[str]) -> int:
        if (image := disk_cache.read(entry)) is not None:
            with contextlib.suppress(RuntimeError):  # it may be from a toolkit that has since been replaced
                return _C.cuda_load_module(image)
        image = self._compile(unit, source, nvcc, options)
        disk_cache.write(entry, image)
        try:
            return _C.cuda_load_module(image)
        except OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise RuntimeError(
                f"the driver did not load '{unit}' ({error}). Check that the major version of {nvcc} is no later "
                "than the CUDA version that nvidia-smi shows"
            ) from None

    def _compile(self, unit: str, source: str, nvcc: str, options: list[str]) -> bytes:
        import pycuda.compiler
        import pycuda.driver

        try:
            image: bytes = pycuda.compiler.compile(
                source,
                nvcc,
                options,
                no_extern_c=True,
                arch=self._architecture,
                cache_dir=False,
                include_dirs=[str(_HEADERS)],
            )
        except (pycuda.driver.CompileError, OSError) as error:
            raise RuntimeError(f"nvcc could not compile '{unit}' for {self._architecture}: {error}") from None
        return image
