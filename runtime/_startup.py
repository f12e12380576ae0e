"""Introduces the Python front end and the C core to each other, and loads the built-in ops."""

import collections
import functools
import os
import sys
from typing import Any

from . import _C, _dtypes, _ops
from ._device import open_device
from ._folders import compiler_folder
from ._node import Node, adopt
from ._numpy import copy_of_array
from ._op_module import install
from ._size import Size
from ._tensor import Tensor
from .random import Generator, _cuda_generator, default_generator


def _rebuild_result(op: str, fields: tuple[str, ...], items: tuple[Tensor, ...]) -> object:
    return _named_tuple(op, fields)(*items)


@functools.cache
def _named_tuple(op: str, fields: tuple[str, ...]) -> type:
    name = op.partition(".")[0]

    def show(self: Any) -> str:
        items = ",\n".join(f"{field}={value!r}" for field, value in zip(fields, self, strict=True))
        return f"torch.return_types.{name}(\n{items})"

    base: Any = collections.namedtuple(name, fields)  # type: ignore[misc]
    members = {
        "__slots__": (),
        "__repr__": show,
        "__reduce__": lambda self: (_rebuild_result, (op, fields, tuple(self))),
    }
    return type(name, (base,), members)


def _load_blas() -> None:
    folder = os.path.join(os.path.dirname(__file__), "_libs")
    names = [
        name for name in (os.listdir(folder) if os.path.isdir(folder) else ()) if name.startswith("libscipy_openblas")
    ]
    if not names:
        raise ImportError(f"gradsmith's copy of OpenBLAS is missing from {folder}; install gradsmith again")
    _C.load_blas(os.fsencode(os.path.join(folder, names[0])))


_C.join_front_end(
    Tensor,
    _dtypes.BY_NAME,
    _dtypes.dtype,
    Size,
    Node,
    Generator,
    default_generator,
    _cuda_generator,
    open_device,
    copy_of_array,
    _named_tuple,
    adopt,
)
_load_blas()
install(_C.built_in_module, sys.modules[_ops.__name__], os.path.join(compiler_folder(), "derivatives.yaml"))
