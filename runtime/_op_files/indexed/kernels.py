"""Finds or builds the compiled kernels of an indexed op, and loads them. The compiler is imported only to build.

A request is plain data, and names one kernel:
    op, bits, device, instruction_set
    extents, batches, fixed: the variant, as in the compiler's `variants.py`
    path: for each order of derivative, the inputs whose gradients are wanted and the outputs that have gradients
    keeps: whether the forward leaves some of its arrays for the first gradient
"""

import ctypes
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradsmith import _C
from gradsmith._disk import disk_cache
from gradsmith._disk.folders import cache_folder
from gradsmith._op_files import op_cache


@dataclass(frozen=True)
class Kernel:
    address: int
    details: Mapping[str, Any]
    functions: tuple[int, ...]
    """Those on the card."""


def name_of(request: Mapping[str, Any]) -> str:
    """Wheels in the wild rely on this name."""
    return f"{disk_cache.digest(json.dumps(request, sort_keys=True))}.so"


def prebuilt_folder(op_file: Path, data: bytes) -> Path:
    """Where a wheel keeps its kernels. They keep nothing for each other, so any may be followed by a newer one."""
    return op_cache.prebuilt_path(op_file, data).with_suffix(".kernels")


class Kernels:
    """Those of one op file."""

    def __init__(self, text: str, path: str, prebuilt: Path | None) -> None:
        self.text, self.path, self._prebuilt = text, os.path.basename(path), prebuilt
        self._loaded: dict[str, Kernel] = {}

    @property
    def is_in_a_wheel(self) -> bool:
        return self._prebuilt is not None

    def is_prebuilt(self, request: Mapping[str, Any]) -> bool:
        return self._prebuilt is not None and (self._prebuilt / name_of(request)).is_file()

    def is_at_hand(self, request: Mapping[str, Any], rule: Mapping[str, Any]) -> bool:
        """Whether it is cached or can be built. A wheel's `rule` must number the extents as this compiler does."""
        if self._prebuilt and op_cache.compiler_digest():
            from gradsmith.compiler.build.kernels import has_shape_rule

            with op_cache.loading:
                return has_shape_rule(self.text, self.path, request["op"], rule)
        return bool(op_cache.compiler_digest()) or name_of(request) in self._loaded or self._stored(request) is not None

    def find(self, request: Mapping[str, Any], next_needed: Sequence[Mapping[str, Any]] = ()) -> Kernel:
        """If it must be built, those that will be needed next are built beside it."""
        name = name_of(request)
        with op_cache.loading:
            if name not in self._loaded:
                self._loaded[name] = self._load(self._stored(request) or self._build([request, *next_needed]))
            return self._loaded[name]

    def _entry(self, request: Mapping[str, Any]) -> Path:
        content = op_cache.content_digest(self.path, self.text, name_of(request))
        return Path(cache_folder(), "kernels", f"{content}-{op_cache.compiler_digest()}.so")

    def _stored(self, request: Mapping[str, Any]) -> bytes | None:
        if self._prebuilt and self.is_prebuilt(request):
            return (self._prebuilt / name_of(request)).read_bytes()
        return next(filter(None, map(disk_cache.read, op_cache.candidates(self._entry(request)))), None)

    def _build(self, requests: Sequence[Mapping[str, Any]]) -> bytes:
        from gradsmith.compiler.build.kernels import build_kernels, generator_of

        requests = [requests[0], *(each for each in requests[1:] if self._stored(each) is None)]
        libraries = build_kernels(generator_of(self.text, self.path), requests)
        for request, library in zip(requests, libraries, strict=True):
            disk_cache.write(self._entry(request), library)
        return libraries[0]

    def _load(self, library: bytes) -> Kernel:
        address = op_cache.load_copy(library, Path(cache_folder(), "kernels"), _open)
        details = json.loads(_C.program_details(address))
        if not details["kernels"]:
            return Kernel(address, details, ())
        from gradsmith._cuda import card

        return Kernel(
            address, details, tuple(card.start(None).kernels.find_in(details["cuda"], self.path, details["kernels"]))
        )


def _open(library: Path) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(library)), "gradsmith_program"))
