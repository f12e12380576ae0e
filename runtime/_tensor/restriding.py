"""Methods that give a tensor other sizes and strides, while it stays the same object."""

import math
from collections.abc import Sequence
from typing import Any

from gradsmith import _C
from gradsmith._memory import Storage, read_as
from gradsmith._tensor import Tensor
from gradsmith._tensor.memory_formats import as_suggested, lay_out, preserve_format


def sizes_of(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Numbers that were passed one by one, or as one sequence."""
    return tuple(given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given)


def _become(tensor: Tensor, view: Tensor) -> Tensor:
    _C.take_view(tensor, view)
    return tensor


def squeeze_(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """The in-place form of `squeeze`."""
    return _become(input, input.squeeze() if dim is None else input.squeeze(dim))


def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    """The in-place form of `unsqueeze`."""
    return _become(input, input.unsqueeze(dim))


def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """The in-place form of `transpose`."""
    return _become(input, input.transpose(dim0, dim1))


def t_(input: Tensor) -> Tensor:
    """The in-place form of `t`."""
    return _become(input, input.t())


def resize_(
    input: Tensor, *sizes: int | Sequence[int], size: Sequence[int] | None = None, memory_format: Any = None
) -> Tensor:
    """Reads the tensor's memory contiguously in a new shape. If that needs more, the extra elements are not set."""
    if size is not None and sizes:
        raise TypeError("resize_() got multiple values for argument 'size'")
    shape = sizes_of(sizes) if size is None else tuple(size)
    if memory_format is not None:
        strides = lay_out(input.new_empty(shape, device="meta"), memory_format).stride()
        return _become(input, resize_(input, shape).as_strided(shape, strides))
    if input.shape == shape:
        return input
    if input.requires_grad:
        raise RuntimeError("cannot resize variables that require grad")
    if min(shape, default=0) < 0:
        raise RuntimeError(f"resize_: sizes must not be negative, but they are {list(shape)}")
    memory, count = input._whole_storage()[input.storage_offset() :], math.prod(shape)
    if count > len(memory):
        if input.is_shared():
            raise RuntimeError("a tensor in shared memory cannot grow; clone() it, and share the result")
        larger = input.new_empty(shape)
        if len(memory):
            larger.view(-1)[: len(memory)] = memory
        _become(input, memory)
        input.data = larger
        return input
    return _become(input, memory[:count].view(shape))


def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """`resize_` to another tensor's shape."""
    if memory_format is preserve_format:
        return _become(
            input,
            resize_(input, the_template.shape).as_strided(
                the_template.shape, as_suggested(the_template.detach().to("meta")).stride()
            ),
        )
    return resize_(input, the_template.shape, memory_format=memory_format)


def as_strided_(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """The in-place form of `as_strided`."""
    return _become(input, input.as_strided(size, stride, storage_offset))


def set_(
    input: Tensor,
    source: Tensor | Storage | None = None,
    storage_offset: int | None = None,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Moves the tensor onto the memory of another, or onto a storage. With no argument it becomes empty."""
    if _C.is_grad_enabled() and (input.requires_grad or getattr(source, "requires_grad", False)):
        raise RuntimeError("set_ has no gradient; call it under no_grad()")
    values = read_as(source._memory, input.dtype) if isinstance(source, Storage) else source
    values = input.new_empty(0) if values is None else values.detach()
    if (values.dtype, values.device) != (input.dtype, input.device):
        raise RuntimeError(f"set_ needs {input.dtype} on {input.device}, not {values.dtype} on {values.device}")
    if size is not None:
        strides = stride or [math.prod(size[dim + 1 :]) for dim in range(len(size))]
        values = values.as_strided(size, strides, values.storage_offset() + (storage_offset or 0))
    input.data = values
    _C.mark_changed(input)
    return input


def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Whether the two are the very same elements, in the same shape."""
    first, second = ((each.device, each.data_ptr(), each.shape, each.stride()) for each in (input, tensor))
    return first == second
