"""The C core's types and functions. The core writes them into this module; `_C.pyi` describes them."""

import sys

from ._native import ffi, lib

if lib.gradsmith_start(ffi.cast("void *", id(sys.modules[__name__]))) != 0:
    raise globals()["failure"]

built_in_module = int(ffi.cast("uintptr_t", lib.gradsmith_module()))
