"""What libraries take from PyTorch's private modules, such as `torch._C`."""

from types import SimpleNamespace
from typing import Any

from gradsmith import _C, _device, _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith.func._level import open_levels

_TensorMeta = type(Tensor)
_TensorBase = _C.TensorBase


def _log_api_usage_once(event: str) -> None:
    """PyTorch's own does nothing either, unless a program in C++ asks to be told."""


def _get_tracing_state() -> None:
    """Nothing is ever being traced."""


def _get_default_device() -> str:
    return _device.get_default_device().type


def _get_accelerator() -> _device.device:
    from gradsmith import accelerator

    return accelerator.current_accelerator() or _device.CPU


def _get_privateuse1_backend_name() -> str:
    return "privateuseone"


def _are_functorch_transforms_active() -> bool:
    return bool(open_levels.get() or _C.batch_levels(None) or _C.visible_levels())


def _parse_to(*args: Any, **keywords: Any) -> tuple[Any, Any, bool, Any]:
    """The device, dtype, `non_blocking` and memory format in the arguments of `to`."""
    for value in args:
        if isinstance(value, Tensor):
            keywords.update(device=value.device, dtype=value.dtype)
        elif value is not None:
            kinds = ((_dtypes.dtype, "dtype"), (bool, "non_blocking"), (object, "device"))
            keywords.setdefault(next(name for kind, name in kinds if isinstance(value, kind)), value)
    if (other := keywords.pop("tensor", None)) is not None:
        keywords.update(device=other.device, dtype=other.dtype)
    where, dtype, non_blocking, layout = (
        keywords.pop(name, None) for name in ("device", "dtype", "non_blocking", "memory_format")
    )
    if keywords:
        raise TypeError(f"to() got an unexpected keyword argument {min(keywords)!r}")
    return None if where is None else _device.device(where), dtype, bool(non_blocking), layout


def _is_batched(tensor: Tensor) -> bool:
    return bool(_C.batch_levels(tensor))


_nn = SimpleNamespace(_parse_to=_parse_to)
# Only `vmap` wraps tensors here, so it is the only transform on this stack.
_functorch = SimpleNamespace(
    TransformType=SimpleNamespace(Vmap="Vmap"),
    get_interpreter_stack=lambda: [SimpleNamespace(key=lambda: "Vmap") for _ in _C.batch_levels(None)] or None,
    get_unwrapped=_ops._all_samples,
    is_batchedtensor=_is_batched,
    is_functorch_wrapped_tensor=_is_batched,
    is_legacy_batchedtensor=_is_batched,
)


def _shape_as_tensor(input: Tensor) -> Tensor:
    return _C.tensor_from_data(list(input.shape), _dtypes.int64)


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: _dtypes.dtype) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype).contiguous()


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    from gradsmith.sparse._entries import compress

    return compress(input, size).to(_dtypes.int32 if out_int32 else _dtypes.int64)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    from gradsmith.sparse._entries import decompress

    parts = [decompress(crow_indices), col_indices.long()]
    return _ops.stack(parts[::-1] if transpose else parts).to(_dtypes.int32 if out_int32 else _dtypes.int64)
