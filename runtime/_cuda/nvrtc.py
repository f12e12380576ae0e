"""Compiles CUDA source in this process, with NVIDIA's NVRTC."""

import ctypes
import glob
import os
from collections.abc import Sequence
from typing import Any

from gradsmith._cuda.toolkit import find_library

# NVRTC has the functions of C's library that a kernel can call, but none of its headers, and none of gcc's built-ins.
_HEADERS = {
    "stdbool.h": "",
    "stddef.h": "",
    "string.h": "",
    "math.h": """
        #define INFINITY __int_as_float(0x7f800000)
        #define __builtin_inf() __longlong_as_double(0x7ff0000000000000)
        #define __builtin_nan(payload) __longlong_as_double(0x7ff8000000000000)
        #define NAN __int_as_float(0x7fc00000)
    """,
    "stdint.h": """
        #pragma once
        typedef signed char int8_t; typedef unsigned char uint8_t;
        typedef short int16_t; typedef unsigned short uint16_t;
        typedef int int32_t; typedef unsigned uint32_t;
        typedef long int64_t, intptr_t; typedef unsigned long uint64_t, uintptr_t;
        #define INT64_C(value) value##L
        #define UINT64_C(value) value##UL
    """
    + "".join(
        f"#define INT{bits}_MAX {2 ** (bits - 1) - 1}\n#define INT{bits}_MIN (-INT{bits}_MAX - 1)\n"
        f"#define UINT{bits}_MAX {2**bits - 1}{'U' * (bits > 16)}\n"
        for bits in (8, 16, 32, 64)
    ),
}


def _strings(texts: Sequence[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


class Compiler:
    def __init__(self, library: Any) -> None:
        self._library = library
        major, minor = ctypes.c_int(), ctypes.c_int()
        library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        self.version = f"{major.value}.{minor.value}"
        # It opens its other half by name, and the loader does not look in a wheel's folder.
        for path in glob.glob(
            f"{glob.escape(os.path.dirname(library._name) or '/')}/libnvrtc-builtins.so.{self.version}"
        ):
            ctypes.CDLL(path)

    def _read(self, program: object, part: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(self._library, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        getattr(self._library, f"nvrtcGet{part}")(program, room := ctypes.create_string_buffer(size.value))
        return room.raw

    def compile(self, unit: str, source: str, architecture: str, options: Sequence[str]) -> tuple[bytes, str]:
        """The machine code, and any warnings."""
        library, program = self._library, ctypes.c_void_p()
        headers = len(_HEADERS), _strings(list(_HEADERS.values())), _strings(list(_HEADERS))
        if status := library.nvrtcCreateProgram(
            ctypes.byref(program), source.encode(), f"{unit}.cu".encode(), *headers
        ):
            raise RuntimeError(f"NVRTC could not start on '{unit}': its status is {status}")
        try:
            flags = [
                f"--gpu-architecture={architecture}",
                "--device-as-default-execution-space",
                "--device-int128",
                *options,
            ]
            status = library.nvrtcCompileProgram(program, len(flags), _strings(flags))
            log = self._read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                raise RuntimeError(f"NVRTC {self.version} could not compile '{unit}' for {architecture}: {log}")
            return self._read(program, "CUBIN"), log
        finally:
            library.nvrtcDestroyProgram(ctypes.byref(program))


def find_compiler(driver_version: int) -> Compiler | None:
    library = find_library("nvrtc", "cuda_nvrtc", driver_version)
    return None if library is None else Compiler(library)
