"""The ways to load an op file."""

import os
import stat
from types import ModuleType

from ._op_module import OpDetails, install

# One byte more than the compiler's limit, so that it is the one to refuse a file.
_MOST_BYTES = 1_000_001


def read_op_file(path: str | os.PathLike[str]) -> tuple[bytes, str]:
    name = os.fsdecode(path)
    mode = os.stat(name).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise OSError(f"{name} is not a regular file")
    with open(name, "rb") as file:
        return file.read(_MOST_BYTES), name


def module_from(data: bytes, path: str) -> tuple[ModuleType, OpDetails]:
    from ._op_cache import load_library

    address = load_library(data, path)
    module = ModuleType(os.path.splitext(os.path.basename(path))[0], f"The ops of {path}.")
    module.__file__ = path
    install(address, module, path)
    return module, OpDetails(address, path)


def load_ops(path: str | os.PathLike[str]) -> ModuleType:
    """Compiles an op file, and returns a module with one function for each op.

    The build is cached, so only the first load of each version of the file needs a C compiler. A mistake in the file
    raises `gradsmith.compiler.CompileError`.
    """
    return module_from(*read_op_file(path))[0]


def load_torch_ops(path: str | os.PathLike[str]) -> ModuleType:
    """The same as `load_ops`, for functions of `torch.Tensor`. They are registered through `torch.library`."""
    from ._pytorch.module import torch_module

    return torch_module(*module_from(*read_op_file(path)))
