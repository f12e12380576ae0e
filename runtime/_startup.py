"""Introduces the Python front end and the C core to each other, and loads the built-in ops."""

import os
import sys

from gradsmith import _C, _dtypes, _ops
from gradsmith._device import open_device
from gradsmith._disk.folders import compiler_folder
from gradsmith._interop.numpy_arrays import copy_of_array, index_from_array
from gradsmith._node import Node, adopt
from gradsmith._op_module import install
from gradsmith._return_types import named_tuple
from gradsmith._size import Size
from gradsmith._tensor import Tensor
from gradsmith.random import Generator, _cuda_generator, default_generator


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
    index_from_array,
    named_tuple,
    adopt,
)
_load_blas()
install(_C.built_in_module, sys.modules[_ops.__name__], os.path.join(compiler_folder(), "derivatives.yaml"))
