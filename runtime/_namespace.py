"""Completes the top-level namespace and Tensor, once everything that they hold has loaded."""

from gradsmith import _C
from gradsmith._compat.absences import explain_absences, mark_absences
from gradsmith._compat.stored_paths import restore_paths
from gradsmith._functions._delegates import Delegates
from gradsmith._functions._methods import Methods
from gradsmith._tensor import Tensor, overriding

_LAZY_MODULES = (
    "accelerator",
    "amp",
    "backends",
    "compiler",
    "distributed",
    "distributions",
    "func",
    "jit",
    "multiprocessing",
    "nn",
    "optim",
    "overrides",
    "profiler",
    "safetensors",
    "serialization",
    "testing",
    "utils",
    "version",
)
_LAZY_NAMES = {"GradScaler": "amp", "autocast": "amp", "load": "serialization", "save": "serialization", "vmap": "func"}
_LAZY_NAMES |= {"capture": "_deferral.captured", "explain": "_deferral.explanation"}
_FROM_FUNCTIONAL = (
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cosine_similarity",
    "pairwise_distance",
    "pixel_shuffle",
    "pixel_unshuffle",
)
_LAZY_NAMES |= dict.fromkeys(_FROM_FUNCTIONAL, "nn.functional")
_LOADED_MODULES = (
    "autograd.forward_ad",
    "autograd.functional",
    "autograd.graph",
    "linalg",
    "random",
    "special",
)

for _name, _method in (vars(Methods) | vars(Delegates)).items():
    if not _name.startswith("_"):
        setattr(Tensor, _name, _method)
# Subclasses, such as torchvision's, take these from `torch._C`.
vars(_C).update(
    DisableTorchFunction=overriding.DisableTorchFunction,
    DisableTorchFunctionSubclass=overriding.DisableTorchFunctionSubclass,
    _disabled_torch_function_impl=staticmethod(overriding.disabled),
)
mark_absences(Tensor, "torch.Tensor")
restore_paths()
for _name in _LOADED_MODULES:
    explain_absences(f"gradsmith.{_name}")
explain_absences("gradsmith.autograd", {"profiler": "profiler"})
explain_absences("gradsmith.cuda", {"amp": "amp"})
explain_absences("gradsmith", {name: name for name in _LAZY_MODULES} | _LAZY_NAMES)
