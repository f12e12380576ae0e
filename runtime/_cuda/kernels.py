"""Compiles a CUDA source when one of its kernels is first launched, for the card that is present."""

import contextlib
import threading
from pathlib import Path

from gradsmith import _C
from gradsmith._cuda.nvrtc import Compiler
from gradsmith._disk import disk_cache
from gradsmith._disk.folders import cache_folder
from gradsmith._op_module import OpDetails

_CORE = Path(__file__).parent.parent / "core"
_HEADERS = _CORE / "include"
# With no fused multiply-add, a formula rounds as it is written, and as it does on the CPU.
OPTIONS = ("--std=c++17", "--fmad=false")


class Kernels:
    def __init__(self, architecture: str, compiler: Compiler) -> None:
        self._architecture, self._compiler = architecture, compiler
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
        options = [*OPTIONS, f"-DGS_ONLY_TYPE={loop_type}"]
        if "GS_HAS_LOOP" in source:
            options.append(f"-DGS_ONLY_LOOP={int(name.startswith('backward'))}")
        return _C.cuda_find_function(self._module(unit, source, options), symbol)

    def find_in(self, source: str, unit: str, symbols: list[str]) -> list[int]:
        module = self._module(unit, source, list(OPTIONS))
        return [_C.cuda_find_function(module, symbol) for symbol in symbols]

    def _module(self, unit: str, source: str, options: list[str]) -> int:
        key = disk_cache.digest(source, self._headers, options, self._architecture, self._compiler.version)
        with self._loading:
            if key not in self._modules:
                self._modules[key] = self._load(Path(cache_folder(), "cuda", f"{key}.cubin"), unit, source, options)
            return self._modules[key]

    def _load(self, entry: Path, unit: str, source: str, options: list[str]) -> int:
        if (image := disk_cache.read(entry)) is not None:
            with contextlib.suppress(RuntimeError):  # it may be from a compiler that has since been replaced
                return _C.cuda_load_module(image)
        image, _ = self._compiler.compile(unit, source, self._architecture, [*options, f"-I{_HEADERS}"])
        disk_cache.write(entry, image)
        return _C.cuda_load_module(image)
