"""Turns op files into C, CUDA, type stubs and docs. It imports nothing from the runtime, so it runs without one.

An entry passes through `syntax`, `semantics`, `lowering`, `emit` and `build`, and its formulas are graphs of `ir`.
The ways in are the `gradsmith` command, `gradsmith.load_ops` and `gradsmith.compile`. Public here are CompileError, and
the functions that PyTorch has in `torch.compiler`, which are the runtime's and load when they are first named.
"""

import importlib as _importlib
import typing as _typing

from .errors import CompileError

__all__ = ["CompileError"]


def __getattr__(name: str) -> _typing.Any:
    if name in ("compile", "disable", "is_compiling", "is_dynamo_compiling", "reset"):
        return getattr(_importlib.import_module("gradsmith._deferral.compiled"), name.replace("dynamo_", ""))
    # Under any other name, this package is building the runtime.
    placeholders = __name__ == "gradsmith.compiler" and _importlib.import_module("gradsmith._compat.placeholders")
    if found := placeholders and placeholders.find("compiler", name):
        return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
