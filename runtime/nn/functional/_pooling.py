"""Pooling. A table of each window's places lets one op serve every kind of window and number of dimensions."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gradsmith import _C, _ops
from gradsmith._device import device
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith.nn.functional._arguments import Sizes, is_batched, spread

_MOST_CACHED_PLACES = 1 << 16


class _Windows(NamedTuple):
    """Along one dimension. Adaptive windows have a kernel of 0."""

    length: int
    total: int
    kernel: int = 0
    stride: int = 0
    padding: int = 0
    dilation: int = 1

    def places(self, like: Tensor) -> Tensor:
        if not self.kernel:
            return _ops._adaptive_places(like, self.length, self.total)
        return _ops._window_places(like, self.total, self.kernel, self.stride, self.padding, self.dilation)


def _lengths(name: str, input: Tensor, dims: int) -> tuple[int, ...]:
    is_batched(name, input, dims)
    if 0 in input.shape[-dims:]:
        raise RuntimeError(f"{name}{dims}d: the input's pooled dimensions must not be empty: {list(input.shape)}")
    return input.shape[-dims:]


def _sliding(
    name: str,
    input: Tensor,
    dims: int,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[_Windows, ...]:
    kernel = spread(kernel, dims, "kernel_size")
    stride = kernel if stride is None or stride in ((), []) else spread(stride, dims, "stride")
    options = kernel, stride, spread(padding, dims, "padding", 0), spread(dilation, dims, "dilation")
    windows = []
    for length, size, step, pad, gap in zip(_lengths(name, input, dims), *options, strict=True):
        if pad > size // 2:
            raise RuntimeError(f"pad should be at most half of the kernel size, but got pad={pad}, kernel_size={size}")
        total = (length + 2 * pad - gap * (size - 1) - 1 + (step - 1) * ceil_mode) // step + 1
        if ceil_mode and (total - 1) * step >= length + pad:
            total -= 1  # no window starts in the padding at the end
        if total < 1:
            raise RuntimeError(f"{name}{dims}d: Output size is too small: no window fits in {list(input.shape)}")
        windows.append(_Windows(length, total, size, step, pad, gap))
    return tuple(windows)


def _adaptive(name: str, input: Tensor, dims: int, size: int | Sequence[int | None]) -> tuple[_Windows, ...]:
    lengths = _lengths(name, input, dims)
    if isinstance(size, Sequence):
        if len(size) != dims:
            raise RuntimeError(f"{name}{dims}d: output_size must be one number or {dims}, but it is {size}")
        size = [length if total is None else total for length, total in zip(lengths, size, strict=True)]
    totals = spread(size, dims, "output_size", 0)
    return tuple(map(_Windows, lengths, totals))


@functools.lru_cache(32)
def _make_table(windows: tuple[_Windows, ...], stride: int, where: device, _stream: int) -> Tensor:
    """Each CUDA stream keeps its own, since nothing would make it wait for another stream to fill one."""
    like, table = _ops.empty(0, device=where), None
    for each in windows:
        places = each.places(like)
        if each.kernel:
            places = _ops._inner_taps(places, each.length, each.dilation)
        else:
            places = _ops.maximum(places, places[:, :1])
        table = places if table is None else _ops._cross_windows(table, places, each.length)
    assert table is not None
    return table if stride == 1 else table * stride


def _table(windows: tuple[_Windows, ...], stride: int, where: device) -> Tensor:
    """Each window's places, if those of its last dimension are `stride` apart."""
    count = math.prod(each.total * each.kernel or 2 * each.length + each.total for each in windows)
    make = _make_table if count <= _MOST_CACHED_PLACES else _make_table.__wrapped__
    return make(windows, stride, where, _C.cuda_current_stream())


def _maxima(input: Tensor, windows: tuple[_Windows, ...], return_indices: bool) -> Any:
    dims = len(windows)
    size = (*input.shape[:-dims], *(each.total for each in windows))
    if 0 in size:
        values = input.flatten()[:0].reshape(size)
        return (values, _ops.zeros_like(values).long()) if return_indices else values
    planes, where = input.reshape(math.prod(size[:-dims]), -1), input.device
    if not input.dtype.is_floating_point:
        values, places = _ops._window_maxima_by_gathering(planes, _table(windows, 1, where))
    elif input.is_cuda and dims > 1:  # one table for all the dimensions may be many times the input's size
        starts = _table(windows[:-1], windows[-1].length, where)
        values, places = _ops._window_maxima(planes, _table(windows[-1:], 1, where), starts)
    else:
        values, places = _ops._window_maxima(planes, _table(windows, 1, where))
    values = _ops._unsafe_view(values, size)
    return (values, places.view(size).long()) if return_indices else values


def _averages(input: Tensor, windows: tuple[_Windows, ...], divisor: str) -> Tensor:
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"average pooling needs a floating point dtype, not {input.dtype}")
    for dim, each in enumerate(windows, -len(windows)):
        if each.total:
            input = _ops._average_along(input, dim, each.places(input), each.length + each.padding, divisor)
        else:
            input = input.narrow(dim, 0, 0)
    return input


def _average_pool(
    dims: int,
    input: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    windows = _sliding("avg_pool", input, dims, kernel, stride, padding, 1, ceil_mode)
    if divisor_override is None:
        return _averages(input, windows, "padded" if count_include_pad else "inside")
    if divisor_override == 0:
        raise RuntimeError("divisor must be not zero")
    return _averages(input, windows, "one") / divisor_override


def _adaptive_average_pool(dims: int, input: Tensor, size: int | Sequence[int | None]) -> Tensor:
    windows = _adaptive("adaptive_avg_pool", input, dims, size)
    if all(each.total == 1 for each in windows):
        return input.mean(tuple(range(-dims, 0)), keepdim=True)
    return _averages(input, windows, "inside")


def _power_pool(dims: int, input: Tensor, power: float, kernel: Sizes, stride: Sizes | None, ceil_mode: bool) -> Tensor:
    windows = _sliding("lp_pool", input, dims, kernel, stride, 0, 1, ceil_mode)
    if math.isinf(power):
        largest: Tensor = _maxima(input.abs() if power > 0 else -input.abs(), windows, False)
        return largest if power > 0 else -largest
    means = _averages(input**power, windows, "padded")
    return _ops._root_of_sum(means, math.prod(each.kernel for each in windows), 1 / power)


def _unpool(
    dims: int,
    input: Tensor,
    indices: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    size: Sequence[int] | None,
) -> Tensor:
    kernel = spread(kernel, dims, "kernel_size")
    stride = kernel if stride is None else spread(stride, dims, "stride")
    options = zip(_lengths("max_unpool", input, dims), kernel, stride, spread(padding, dims, "padding", 0), strict=True)
    usual = [(length - 1) * step + width - 2 * pad for length, width, step, pad in options]
    if size is not None and len(size) not in (dims, dims + 2):
        raise ValueError(f"output_size must have {dims} or {dims + 2} elements, but it is {size}")
    lengths = usual if size is None else size[-dims:]
    if any(abs(length - near) >= step for length, near, step in zip(lengths, usual, stride, strict=True)):
        raise ValueError(f"output_size {list(lengths)} must be within a stride of {usual}")
    if indices.shape != input.shape:
        raise RuntimeError(f"the indices have shape {list(indices.shape)}, and the input {list(input.shape)}")
    planes = input.new_zeros((*input.shape[:-dims], math.prod(lengths)))
    return planes.scatter_(-1, indices.flatten(-dims), input.flatten(-dims)).unflatten(-1, lengths)


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its place. The stride defaults to the kernel's size."""
    windows = _sliding("max_pool", input, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(input, windows, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. The stride defaults to the kernel's size."""
    return _average_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def adaptive_max_pool1d(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
    """Max pooling, with windows that are chosen to give `output_size`."""
    return _maxima(input, _adaptive("adaptive_max_pool", input, 1, output_size), return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average pooling, with windows that are chosen to give `output_size`."""
    return _adaptive_average_pool(1, input, output_size)


def lp_pool1d(
    input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """The root of each window's sum of powers."""
    return _power_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of `max_pool1d` back in their places, among zeros."""
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its place. The stride defaults to the kernel's size."""
    windows = _sliding("max_pool", input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(input, windows, return_indices)


@like_an_op
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window. The stride defaults to the kernel's size."""
    return _average_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_max_pool2d(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
    """Max pooling, with windows that are chosen to give `output_size`."""
    return _maxima(input, _adaptive("adaptive_max_pool", input, 2, output_size), return_indices)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average pooling, with windows that are chosen to give `output_size`."""
    return _adaptive_average_pool(2, input, output_size)


def lp_pool2d(
    input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """The root of each window's sum of powers."""
    return _power_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of `max_pool2d` back in their places, among zeros."""
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its place. The stride defaults to the kernel's size."""
    windows = _sliding("max_pool", input, 3, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(input, windows, return_indices)


@like_an_op
def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window. The stride defaults to the kernel's size."""
    return _average_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_max_pool3d(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
    """Max pooling, with windows that are chosen to give `output_size`."""
    return _maxima(input, _adaptive("adaptive_max_pool", input, 3, output_size), return_indices)


def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average pooling, with windows that are chosen to give `output_size`."""
    return _adaptive_average_pool(3, input, output_size)


def lp_pool3d(
    input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """The root of each window's sum of powers."""
    return _power_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of `max_pool3d` back in their places, among zeros."""
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)
