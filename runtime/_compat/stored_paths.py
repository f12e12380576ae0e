"""A pickle names a function or a class by the module that defines it, so a module that moves keeps its old path."""

import sys

from gradsmith import _ops

_MOVED = {
    "_call_forms": "_tensor.out_argument",
    "_compile": "_deferral.compiled",
    "_creation": "_tensor.creation",
    "_determinism": "_compat.determinism",
    "_dlpack": "_interop.dlpack",
    "_functions._shapes": "_tensor.reshaping",
    "_legacy_types": "_tensor.legacy_types",
    "_memory_format": "_tensor.memory_formats",
    "_numpy": "_interop.numpy_arrays",
    "_printing": "_tensor.printing",
    "_restriding": "_tensor.restriding",
    "_user_ops": "_op_files.loading",
    "utils.data._collate": "utils.data._utils.collate",
    "utils.data._worker": "utils.data._utils.worker",
}
_MOVED_FUNCTIONS = {
    ("_functions._elementwise", "_functions._complex"): ("angle", "conj", "isreal"),
    ("_functions._elementwise", "_functions._spectra"): ("hamming_window", "hann_window"),
}
# Functions that are now entries of derivatives.yaml.
_NOW_OPS = {
    "_functions._elementwise": ("ldexp",),
    "_functions._indexing": ("count_nonzero",),
    "_functions._products": ("addbmm", "addmv", "addr", "baddbmm"),
    "_functions._statistics": ("dist",),
}


def restore_paths() -> None:
    """For the modules that have loaded. A package that loads later calls this again."""
    for old, new in _MOVED.items():
        if module := sys.modules.get(f"gradsmith.{new}"):
            sys.modules[f"gradsmith.{old}"] = module
    for (old, new), names in _MOVED_FUNCTIONS.items():
        home = sys.modules[f"gradsmith.{new}"]
        vars(sys.modules[f"gradsmith.{old}"]).update({name: getattr(home, name) for name in names})
    for path, names in _NOW_OPS.items():
        vars(sys.modules[f"gradsmith.{path}"]).update({name: getattr(_ops, name) for name in names})
