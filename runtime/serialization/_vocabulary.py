"""The names that PyTorch's pickles use for tensors and their parts, and what each stands for here."""

from __future__ import annotations

import collections
import importlib
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import gradsmith
from gradsmith import _dtypes, _ops
from gradsmith._memory import LAYOUTS, layout
from gradsmith._tensor import Tensor, legacy_types
from gradsmith.nn.parameter import Parameter


class StorageType:
    """Stands for `torch.FloatStorage` and its like."""

    def __init__(self, dtype: gradsmith.dtype) -> None:
        self.dtype = dtype


class Storage(NamedTuple):
    """All of the memory under some tensors, as a vector."""

    values: Tensor


STORAGE_NAMES = {
    _dtypes.boolean: "BoolStorage",
    _dtypes.uint8: "ByteStorage",
    _dtypes.int8: "CharStorage",
    _dtypes.int16: "ShortStorage",
    _dtypes.complex64: "ComplexFloatStorage",
    _dtypes.complex128: "ComplexDoubleStorage",
    _dtypes.int32: "IntStorage",
    _dtypes.int64: "LongStorage",
    _dtypes.float16: "HalfStorage",
    _dtypes.bfloat16: "BFloat16Storage",
    _dtypes.float32: "FloatStorage",
    _dtypes.float64: "DoubleStorage",
}
_MEMORY_FORMATS = (
    gradsmith.contiguous_format,
    gradsmith.preserve_format,
    gradsmith.channels_last,
    gradsmith.channels_last_3d,
)
STORAGE_TYPES = {dtype: StorageType(dtype) for dtype in STORAGE_NAMES}


def are_counts(values: object) -> bool:
    return isinstance(values, tuple | list) and all(type(value) is int and 0 <= value < 2**63 for value in values)


def rebuild_tensor(
    storage: Storage,
    offset: int,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool = False,
    hooks: object = None,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    layout = f"sizes {sizes}, strides {strides} and offset {offset}"
    if not (isinstance(storage, Storage) and all(map(are_counts, (sizes, strides, [offset])))):
        raise pickle.UnpicklingError(f"a tensor needs a storage and whole numbers from 0 up, but has {layout}")
    if len(sizes) != len(strides):
        raise pickle.UnpicklingError(f"a tensor needs one stride for each size, but has {layout}")
    values = storage.values
    if 0 in sizes:
        result = values.new_empty(sizes)
    elif offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)) < len(values):
        result = values.as_strided(sizes, strides, values.storage_offset() + offset)
    else:
        raise RuntimeError(f"the file is damaged: a tensor with {layout} overruns its {len(values)} stored elements")
    if metadata and metadata.get("neg"):
        result = -result
    if metadata and metadata.get("conj"):
        result = result.conj()
    return Tensor._make_subclass(Tensor, result, bool(requires_grad))


def rebuild_tensor_from_bytes(
    storage: Storage,
    offset: int,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype: gradsmith.dtype,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    """For the dtypes that have no storage type."""
    if not (isinstance(storage, Storage) and isinstance(dtype, gradsmith.dtype)):
        raise pickle.UnpicklingError("a tensor needs a storage and a dtype")
    return rebuild_tensor(
        Storage(_ops._reinterpret(storage.values, dtype)), offset, sizes, strides, requires_grad, hooks, metadata
    )


def rebuild_meta_tensor(
    dtype: gradsmith.dtype, sizes: tuple[int, ...], strides: tuple[int, ...], requires_grad: bool
) -> Tensor:
    return gradsmith.empty_strided(sizes, strides, dtype=dtype, device="meta", requires_grad=bool(requires_grad))


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object, state: object = None) -> Parameter:
    return _with_state(Parameter(data, bool(requires_grad)), state)  # type: ignore[no-any-return]


def rebuild_subclass(rebuild: Callable[..., Tensor], kind: type[Tensor], arguments: Any, state: object) -> Tensor:
    if rebuild not in (rebuild_tensor, rebuild_tensor_from_bytes, rebuild_meta_tensor) or not (
        isinstance(kind, type) and issubclass(kind, Tensor)
    ):
        raise pickle.UnpicklingError("a subclass of Tensor is not stored as a plain tensor and a class")
    data = rebuild(*arguments)
    return _with_state(Tensor._make_subclass(kind, data, data.requires_grad), state)  # type: ignore[no-any-return]


def _with_state(tensor: Any, state: Any) -> Any:
    if state and hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
    elif state:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(tensor).update(attributes or {})
        for name, value in slots.items():
            setattr(tensor, name, value)
    return tensor


def rebuild_parameter_with_state(data: Tensor, requires_grad: bool, hooks: object, state: object) -> Parameter:
    return rebuild_parameter(data, requires_grad, hooks, state)


def restore_older_tensor(tensor: Tensor, state: tuple[Any, ...]) -> None:
    """Before PyTorch 0.4, a tensor or a parameter was made first, and then given one of these states."""
    match state:
        case (Storage(), _, _, _):
            tensor.data = rebuild_tensor(*state)
        case (Tensor() as data, _, _, wants_grad, _):
            tensor.data, tensor.requires_grad = data, bool(wants_grad)
        case (wants_grad, _, _):
            tensor.requires_grad = bool(wants_grad)
        case _:
            raise pickle.UnpicklingError("a tensor is given a state that PyTorch has never written")


def layout_named(name: str) -> layout:
    if (found := next((each for each in LAYOUTS if repr(each) == name), None)) is None:
        raise RuntimeError(f"the file names the layout {name}, which gradsmith lacks")
    return found


def rebuild_sparse_tensor(kind: layout, parts: tuple[Any, ...]) -> Tensor:
    sparse = importlib.import_module("gradsmith.sparse")
    if kind is gradsmith.sparse_coo:
        return sparse.sparse_coo_tensor(*parts[:3], is_coalesced=len(parts) > 3 and parts[3])  # type: ignore[no-any-return]
    return sparse.sparse_compressed_tensor(*parts, layout=kind)  # type: ignore[no-any-return]


# Pickles name these as `module.name`, and loading any of them runs no code of the file's choosing.
KNOWN: dict[str, object] = {
    "collections.Counter": collections.Counter,
    "collections.OrderedDict": collections.OrderedDict,
    "torch.Size": gradsmith.Size,
    "torch.Tensor": Tensor,
    "torch.device": gradsmith.device,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.serialization._get_layout": layout_named,
    "torch._tensor._rebuild_from_type_v2": rebuild_subclass,
    "torch._utils._rebuild_meta_tensor_no_storage": rebuild_meta_tensor,
    "torch._utils._rebuild_parameter": rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": rebuild_parameter_with_state,
    "torch._utils._rebuild_sparse_tensor": rebuild_sparse_tensor,
    "torch._utils._rebuild_tensor_v2": rebuild_tensor,
    "torch._utils._rebuild_tensor_v3": rebuild_tensor_from_bytes,
    **{repr(kind): kind for kind in _MEMORY_FORMATS},
    **{f"torch.{name}": dtype for name, dtype in _dtypes.BY_NAME.items()},
    **{f"torch.{name}": STORAGE_TYPES[dtype] for dtype, name in STORAGE_NAMES.items()},
}

# These are read, and never written.
OLDER_TENSOR_TYPES = {
    name.replace("torch.", place): getattr(legacy_types, name.removeprefix("torch."))
    for name in legacy_types.LEGACY_TYPES.values()
    for place in ("torch.", "torch.cuda.")
}
OLDER: dict[str, object] = {
    **OLDER_TENSOR_TYPES,
    **{f"torch.cuda.{name}": STORAGE_TYPES[dtype] for dtype, name in STORAGE_NAMES.items()},
    "torch.storage.UntypedStorage": STORAGE_TYPES[_dtypes.uint8],
    "torch._utils._rebuild_tensor": rebuild_tensor,
    "torch.nn.backends.thnn._get_thnn_function_backend": lambda: None,
}
