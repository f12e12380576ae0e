"""How each hand-written kernel takes a batch. Generated loops need no rule.

A rule runs below autograd, and only rearranges tensors around a call of the same kernel. Each of its tensors has one
leading dimension, of the batch's size or, if all samples share the tensor, of size 1. It returns the results' elements
in order, and they are given their shapes afterwards.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gradsmith import _C, _ops
from gradsmith._tree import as_tuple, leaves, map_leaves

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

_Op = Callable[..., Any]


def run_batched(name: str, sizes: Sequence[int], arguments: tuple[Any, ...], shapes: Sequence[Sequence[int]]) -> Any:
    """The core calls this, with a leading dimension for each level. NotImplemented has it loop over the samples."""
    count, depth = math.prod(sizes), len(sizes)
    if name not in _RULES:
        warnings.warn(f"vmap has no batching rule for {name}, so it runs once for each sample", stacklevel=2)
        return NotImplemented
    tensors = [value for value in leaves(arguments) if isinstance(value, _C.TensorBase)]
    if not all(tensor.numel() and (tensor.ndim > depth or name in _TAKE_NUMBERS) for tensor in tensors):
        return NotImplemented

    def flattened(value: Any) -> Any:
        if not isinstance(value, _C.TensorBase):
            return value
        own = value.shape[depth:]
        return (
            value.view(1, *own)
            if math.prod(value.shape[:depth]) == 1
            else value.expand(*sizes, *own).flatten(0, depth - 1)
        )

    given = map_leaves(flattened, arguments)
    results = as_tuple(_RULES[name](getattr(_ops, name.partition(".")[0]), count, *given))
    if name.endswith("_") and given[0]._address() != arguments[0]._address():
        arguments[0].copy_(given[0].view(arguments[0].shape))
    return [result.reshape(*sizes, *shape) for result, shape in zip(results, shapes, strict=True)]


def _full(tensor: Any, count: int) -> Any:
    return tensor.expand(count, *tensor.shape[1:]) if isinstance(tensor, _C.TensorBase) else tensor


def _shifted(dim: int) -> int:
    return dim if dim < 0 else dim + 1


def _as_it_is(op: _Op, count: int, *arguments: Any) -> Any:
    return op(*(_full(each, count) for each in arguments))


def _along_a_dim(op: _Op, count: int, tensor: Tensor, dim: int, *rest: Any) -> Any:
    return _as_it_is(op, count, tensor, _shifted(dim), *rest)


def _in_its_own_batch(op: _Op, count: int, *arguments: Any) -> Any:
    return op(*(_full(each, count).flatten(0, 1) if isinstance(each, _C.TensorBase) else each for each in arguments))


def _matrix_product(op: _Op, count: int, left: Tensor, right: Tensor) -> Tensor:
    if len(right) == 1:
        return _ops.mm(left.flatten(0, 1), right[0])
    if len(left) == 1:
        return _ops.mm(right.mT.flatten(0, 1), left[0].t()).unflatten(0, (count, -1)).mT
    return left * right if left.shape[-1] == 1 else _ops.bmm(left, right)


def _product_and_sum(op: _Op, count: int, addend: Tensor, left: Tensor, right: Tensor) -> Tensor:
    product = _matrix_product(op, count, left, right).reshape(-1, left.shape[1], right.shape[2])
    return product + _right_aligned(addend, 3)


def _right_aligned(tensor: Tensor, ndim: int) -> Tensor:
    return tensor[(slice(None), *[None] * (ndim - tensor.ndim))]


def _picking(tensor: Tensor, count: int, indices: Sequence[Tensor | None]) -> tuple[Tensor, list[Tensor], int]:
    """The tensor with its indexed dimensions first; their indices, after the samples'; and how many others lead."""
    chosen = {at + 1: index for at, index in enumerate(indices) if index is not None}
    order = [0, *chosen, *(dim for dim in range(1, tensor.ndim) if dim not in chosen)]
    ndim = max(index.ndim for index in chosen.values())
    positions = [_right_aligned(index, ndim) for index in (_ops.arange(count, device=tensor.device), *chosen.values())]
    are_adjacent = max(chosen) - min(chosen) == len(chosen) - 1
    return _full(tensor, count).permute(order), positions, (min(chosen) - 1) * are_adjacent


def _rotated(tensor: Tensor, first: int, second: int) -> Tensor:
    """After the batch's dimension, exchanges the next `first` with the `second` that follow them."""
    middle, end = 1 + first, 1 + first + second
    return tensor.permute([0, *range(middle, end), *range(1, middle), *range(end, tensor.ndim)])


def _index(op: _Op, count: int, tensor: Tensor, indices: Sequence[Tensor | None]) -> Any:
    tensor, positions, leading = _picking(tensor, count, indices)
    return _rotated(op(tensor, positions), positions[0].ndim - 1, leading)


def _index_put(
    op: _Op, count: int, tensor: Tensor, indices: Sequence[Tensor | None], values: Tensor, adds: bool
) -> Any:
    target, positions, leading = _picking(tensor, count, indices)
    ndim = positions[0].ndim + tensor.ndim - len(positions)
    values = _right_aligned(values.view(values.shape[:1] + values.shape[1 + max(values.ndim - ndim, 0) :]), ndim)
    op(target, positions, _rotated(values.to(tensor.dtype), leading, positions[0].ndim - 1), adds)
    return tensor


def _restride(op: _Op, count: int, tensor: Tensor, *windows: Sequence[int] | None) -> Any:
    """A window is an offset, sizes and strides. The samples are laid one after another."""
    parts = [(w[0], w[1 : 1 + len(w) // 2], w[1 + len(w) // 2 :]) if w else None for w in windows]
    span = 1 + max(
        offset + sum(max(size - 1, 0) * stride for size, stride in zip(sizes, strides, strict=True))
        for offset, sizes, strides in filter(None, parts)
    )
    return op(tensor, *(part and [part[0], count, *part[1], span, *part[2]] for part in parts))


def _in_channels(tensor: Tensor, count: int) -> Tensor:
    return _ops.transpose(_full(tensor, count), 0, 1).flatten(1, 2)


def _convolution(op: _Op, count: int, images: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    if len(weight) == 1 and (bias is None or len(bias) == 1):
        return op(images.flatten(0, 1), weight[0], None if bias is None else bias[0], *settings)
    weight, bias = (None if each is None else _full(each, count).flatten(0, 1) for each in (weight, bias))  # type: ignore[assignment]
    result = op(_in_channels(images, count), weight, bias, *settings[:-1], settings[-1] * count)
    return result.unflatten(1, (count, -1)).transpose(0, 1)


def _convolution_input(op: _Op, count: int, grad: Tensor, weight: Tensor, size: Sequence[int], *settings: Any) -> Any:
    if len(weight) == 1:
        return op(grad.flatten(0, 1), weight[0], [count * size[0], *size[1:]], *settings)
    size = [size[0], count * size[1], *size[2:]]
    result = op(_in_channels(grad, count), weight.flatten(0, 1), size, *settings[:-1], settings[-1] * count)
    return result.unflatten(1, (count, -1)).transpose(0, 1)


def _convolution_weight(op: _Op, count: int, images: Tensor, grad: Tensor, size: Sequence[int], *settings: Any) -> Any:
    operands = _in_channels(images, count), _in_channels(grad, count)
    return op(*operands, [count * size[0], *size[1:]], *settings[:-1], settings[-1] * count)


def _window_maxima(op: _Op, count: int, rows: Tensor, table: Tensor, starts: Tensor | None = None) -> Any:
    return op(rows.flatten(0, 1), table[0], None if starts is None else starts[0])


def _mix(op: _Op, count: int, tensor: Tensor, dim: int, index: Tensor, weight: Tensor, *rest: Any) -> Any:
    return op(tensor, _shifted(dim), index[0], weight[0], *rest)


def _attention(first: int, op: _Op, count: int, *arguments: Any) -> Any:
    """`first` is where the query stands. The mask comes three later, and may be shared by a sample's own batch."""
    given, mask = list(arguments), arguments[first + 3]
    if mask is not None:
        given[first + 3] = mask.expand(-1, arguments[first].shape[1], *mask.shape[2:])
    return _in_its_own_batch(op, count, *given)


def _special(op: _Op, count: int, first: Tensor, second: Tensor, third: Tensor, function: str) -> Any:
    ndim = max(first.ndim, second.ndim, third.ndim)
    return op(*(_right_aligned(each, ndim) for each in (first, second, third)), function)


def _library(op: _Op, count: int, tensor: Tensor, routine: str, option: int, reals: int, *shapes: Sequence[int]) -> Any:
    return op(tensor, routine, option, reals, *([count, *shape] for shape in shapes))


_TAKE_NUMBERS = ("_add_product", "_index", "_index_put_", "_restride", "_special")
"""Their rules take samples of no dimensions. With those, or with empty ones, any other kernel loops."""
_ALONG_A_DIM = "_carry _cumprod _cumsum _gather _order _records _reverse _scatter_ _scatter_reduce_ max.dim min.dim"
_RULES: dict[str, _Op] = {
    **dict.fromkeys(_ALONG_A_DIM.split(), _along_a_dim),
    **dict.fromkeys(("_cholesky", "_eigh", "_lu", "_qr", "_search", "_solve", "_solve_triangular", "_svd"), _as_it_is),
    **dict.fromkeys(("_lapack", "_ldl_solve", "_pivot_order", "_spectrum"), _as_it_is),
    "_add_product": _product_and_sum,
    "_attention": functools.partial(_attention, 0),
    "_attention_gradients": functools.partial(_attention, 1),
    "_convolution": _convolution,
    "_convolution_input": _convolution_input,
    "_convolution_weight": _convolution_weight,
    "_index": _index,
    "_index_put_": _index_put,
    "_library": _library,
    "_mix": _mix,
    "_restride": _restride,
    "_special": _special,
    "_unmix": _mix,
    "_window_maxima": _window_maxima,
    "bmm": _in_its_own_batch,
    "mm": _matrix_product,
}
