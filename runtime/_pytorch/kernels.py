"""Runs an op's C kernels on the memory of PyTorch's tensors, and on PyTorch's threads. Nothing is copied."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _C, _dtypes
from .._numpy import to_numpy
from .._tensor import Tensor

DTYPES = {
    getattr(torch, name): _dtypes.BY_NAME[name] for name in ("bool", "uint8", "int32", "int64", "float32", "float64")
}


def _borrow(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    # PyTorch resolves these lazy forms for an operator's tensors, but not for those in a list, as gradients are.
    if value._is_zerotensor():
        value = torch.zeros((), dtype=value.dtype, device="cpu").expand(value.shape)
    elif value.is_neg():
        value = value.resolve_neg()
    return _C.wrap_memory(value, value.data_ptr(), DTYPES[value.dtype], value.shape, value.stride(), True)


def _hand_over(tensor: Tensor) -> torch.Tensor:
    """The result stays in memory from our caching allocator, which spares PyTorch's page faults."""
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=getattr(torch, tensor.dtype._name), device="cpu")
    if tensor._is_read_only() or not tensor.is_contiguous():  # an operator's result may not be one of its inputs
        tensor = _C.as_guest(tensor.new_empty(tensor.shape).copy_, (tensor,))
    return torch.from_numpy(to_numpy(tensor.view(tensor.shape)))


def forward(function: Callable[..., Any], overload: str, arguments: Sequence[Any]) -> Any:
    results = _C.as_guest(_C.call_overload, (function, overload, tuple(map(_borrow, arguments)), None))
    return _hand_over(results) if isinstance(results, Tensor) else tuple(map(_hand_over, results))


def backward(
    function: Callable[..., Any],
    overload: str,
    arguments: Sequence[Any],
    results: Sequence[torch.Tensor],
    grads: Sequence[torch.Tensor | None],
    wanted: Sequence[bool],
) -> list[torch.Tensor]:
    """Makes the Node that the forward pass would have made, and calls it."""
    ours, outputs = tuple(map(_borrow, arguments)), tuple(map(_borrow, results))
    for argument, want in zip(ours, wanted, strict=True):
        if want:
            argument.requires_grad = True
    _C.call_overload(function, overload, ours, outputs)
    node = next(output.grad_fn for output in outputs if output.grad_fn is not None)
    gradients = _C.as_guest(node, tuple(map(_borrow, grads)))
    return [
        _hand_over(gradient)
        for gradient in ((gradients,) if isinstance(gradients, Tensor) else gradients)
        if gradient is not None
    ]
