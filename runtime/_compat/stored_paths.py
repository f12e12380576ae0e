"""A pickle names a function or a class by the module that defines it, so a module that moves keeps its old path."""

import sys

_MOVED = {
    "_compile": "_compat.compile",
    "_creation": "_tensor.creation",
    "_determinism": "_compat.determinism",
    "_dlpack": "_interop.dlpack",
    "_functions._shapes": "_tensor.reshaping",
    "_legacy_types": "_tensor.legacy_types",
    "_memory_format": "_tensor.memory_formats",
    "_numpy": "_interop.numpy_arrays",
    "_out": "_tensor.out_argument",
    "_printing": "_tensor.printing",
    "_restriding": "_tensor.restriding",
    "_user_ops": "_op_files.loading",
}


def restore_paths() -> None:
    """Each of these modules must have loaded."""
    for old, new in _MOVED.items():
        sys.modules[f"gradsmith.{old}"] = sys.modules[f"gradsmith.{new}"]
