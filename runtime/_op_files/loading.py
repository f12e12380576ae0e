"""The ways to load an op file."""

import functools
import os
import stat
from collections.abc import Callable
from types import ModuleType

from gradsmith._op_module import OpDetails, install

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
    from gradsmith._op_files.op_cache import load_library
    from gradsmith._op_files.recorded_gradients import recorded_gradients

    address = load_library(data, path)
    module = ModuleType(os.path.splitext(os.path.basename(path))[0], f"The ops of {path}.")
    module.__file__ = path
    details = install(address, module, path)
    details.recorded_gradients = functools.partial(recorded_gradients, module_from, details)
    if details.has("@indexed"):
        from gradsmith._op_files.indexed.calls import register

        register(module, details, data)
    return module, details


def load_ops(path: str | os.PathLike[str]) -> ModuleType:
    """Compiles an op file, and returns a module with one function for each op.

    The build is cached, so only the first load of each version of the file needs a C compiler. A mistake in the file
    raises `gradsmith.compiler.CompileError`.
    """
    return _copied_by_reference(module_from(*read_op_file(path))[0], load_ops, path)


def load_torch_ops(path: str | os.PathLike[str]) -> ModuleType:
    """The same as `load_ops`, for functions of `torch.Tensor`. They are registered through `torch.library`."""
    from gradsmith._op_files.pytorch.module import torch_module

    return _copied_by_reference(torch_module(*module_from(*read_op_file(path))), load_torch_ops, path)


def _copied_by_reference(
    module: ModuleType, load: Callable[[str], ModuleType], path: str | os.PathLike[str]
) -> ModuleType:
    """A model that holds the module can be copied and pickled. As for a class, a pickle says only where to find it."""
    recipe = load, (os.path.abspath(path),)
    vars(module).update(__reduce_ex__=lambda protocol: recipe, __deepcopy__=lambda memo: module)
    return module
