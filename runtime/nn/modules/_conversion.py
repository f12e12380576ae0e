"""What `Module.to` does to each tensor."""

from collections.abc import Callable
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.memory_formats import lay_out
from gradsmith.autograd.grad_mode import no_grad


def converter(
    device: Any, dtype: Any = None, non_blocking: bool = False, memory_format: Any = None
) -> Callable[[Tensor], Tensor]:
    """Reads the arguments of `Module.to`, in any of its forms."""
    if isinstance(device, Tensor | gradsmith.dtype):
        if isinstance(dtype, bool):
            non_blocking = dtype
        elif dtype is not None:
            raise TypeError("Module.to was given two dtypes")
        device, dtype = (device.device, device.dtype) if isinstance(device, Tensor) else (None, device)
    if dtype is not None and not (isinstance(dtype, gradsmith.dtype) and dtype._has_gradients):
        raise TypeError(f"Module.to takes only a floating-point or complex dtype, not {dtype!r}")

    def convert(tensor: Tensor) -> Tensor:
        wanted = dtype if tensor.dtype._has_gradients else None
        converted = tensor.to(device=device, dtype=wanted, non_blocking=non_blocking)
        return converted if memory_format is None or tensor.ndim not in (4, 5) else lay_out(converted, memory_format)

    return convert


def real_converter(dtype: Any) -> Callable[[Tensor], Tensor]:
    """For `Module.float` and its like, which leave complex tensors alone."""
    return lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor


@no_grad()
def convert_in_place(parameter: Tensor, convert: Callable[[Tensor], Tensor]) -> None:
    """The parameter and its gradient keep their identity."""
    for tensor in (parameter, parameter.grad):
        if tensor is not None and (converted := convert(tensor)) is not tensor:
            tensor.data = converted
