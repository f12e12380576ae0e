"""Completes the top-level namespace and Tensor, once everything that they hold has loaded."""

import sys

from gradsmith import _C
from gradsmith._compat.absences import MissingModules, explain_absences, mark_absences
from gradsmith._compat.stored_paths import restore_paths
from gradsmith._functions._delegates import Delegates
from gradsmith._functions._methods import Methods
from gradsmith._tensor import Tensor, overriding
from gradsmith._tensor.legacy_types import LEGACY_TYPES

_LAZY_MODULES = (
    "__config__",
    "_tensor_str",
    "_utils",
    "accelerator",
    "amp",
    "backends",
    "compiler",
    "cpu",
    "distributed",
    "distributions",
    "func",
    "hub",
    "jit",
    "library",
    "multiprocessing",
    "nn",
    "optim",
    "overrides",
    "profiler",
    "return_types",
    "safetensors",
    "serialization",
    "signal",
    "sparse",
    "storage",
    "testing",
    "types",
    "utils",
    "version",
)
_LAZY_NAMES = {"GradScaler": "amp", "autocast": "amp", "load": "serialization", "save": "serialization", "vmap": "func"}
_LAZY_NAMES |= {"torch": "_for_libraries.settings", "capture": "_deferral.captured", "explain": "_deferral.explanation"}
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
_RARE_NAMES = {
    "_for_libraries.checks": "_assert _assert_async _check _check_* cond while_loop"
    " sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum",
    "_for_libraries.foreach": "_foreach_*",
    "_for_libraries.private_names": "_convert_* _shape_as_tensor _softmax_backward_data",
    "_for_libraries.settings": """
        get_autocast_cpu_dtype get_autocast_gpu_dtype get_device get_device_module get_num_interop_threads
        is_autocast_cpu_enabled is_storage legacy_contiguous_format set_default_tensor_type
        set_flush_denormal set_num_interop_threads typename
    """,
    "_functions._low_rank": "pca_lowrank svd_lowrank",
    "_functions._old_names": "frobenius_norm is_same_size is_signed nuclear_norm range vander",
    "_run": "replace_torch",
    "library._registry": "ops",
    "nn.functional": "adaptive_avg_pool1d avg_pool1d channel_shuffle max_pool1d max_pool2d max_pool3d pdist prelu",
    "nn.functional._top_level": """
        alpha_dropout batch_norm constant_pad_nd dropout dropout_ embedding feature_alpha_dropout feature_dropout
        grid_sampler grid_sampler_2d grid_sampler_3d group_norm instance_norm native_batch_norm native_group_norm
        native_layer_norm
    """,
    "sparse": """
        dsmm sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor spmm
    """,
    "storage": """
        BFloat16Storage BoolStorage ByteStorage CharStorage ComplexDoubleStorage ComplexFloatStorage DoubleStorage
        FloatStorage HalfStorage IntStorage LongStorage ShortStorage Storage TypedStorage
    """,
}
_LAZY_NAMES |= {name: home for home, names in _RARE_NAMES.items() for name in names.split()}
_OF_THE_CORE = dict.fromkeys(
    ("_TensorBase", "_TensorMeta", "_are_*", "_functorch", "_get_*", "_log_api_usage_once", "_nn"),
    "gradsmith._for_libraries.private_names",
) | dict.fromkeys(
    ("DispatchKey", "DispatchKeySet", "_AutoDispatchBelowAutograd", "_ExcludeDispatchKeyGuard"),
    "gradsmith.library._keys",
)
_RARE_IN_CUDA = ("device", "get_device_properties", *(name.removeprefix("torch.") for name in LEGACY_TYPES.values()))
_OF_STREAMS = "Event ExternalStream Stream StreamContext current_stream default_stream set_stream stream streams"
_LOADED_MODULES = (
    "autograd.forward_ad",
    "autograd.functional",
    "autograd.graph",
    "linalg",
    "random",
    "special",
)

for _name, _method in (vars(Methods) | vars(Delegates)).items():
    if not _name.startswith("__"):
        setattr(Tensor, _name, _method)
# Subclasses, such as torchvision's, take these from `torch._C`.
vars(_C).update(
    DisableTorchFunction=overriding.DisableTorchFunction,
    DisableTorchFunctionSubclass=overriding.DisableTorchFunctionSubclass,
    _disabled_torch_function_impl=staticmethod(overriding.disabled),
    __path__=[],
)
sys.meta_path.append(MissingModules)
explain_absences("gradsmith._C", _OF_THE_CORE)
mark_absences(Tensor, "torch.Tensor")
restore_paths()
for _name in _LOADED_MODULES:
    explain_absences(f"gradsmith.{_name}")
explain_absences("gradsmith.autograd", {"profiler": "profiler", "_profiler_enabled": "gradsmith.profiler._session"})
explain_absences(
    "gradsmith.cuda",
    {"amp": "amp", "random": "random"}
    | dict.fromkeys(_RARE_IN_CUDA, "_rare")
    | dict.fromkeys(_OF_STREAMS.split(), "streams"),
)
explain_absences("gradsmith", {name: name for name in _LAZY_MODULES} | _LAZY_NAMES)
