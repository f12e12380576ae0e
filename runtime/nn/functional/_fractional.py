"""Max pooling by a ratio that need not be whole, with windows at pseudo-random steps (Graham, 2014)."""

from collections.abc import Sequence
from typing import Any

from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith.nn.functional._arguments import Sizes, is_batched, spread


def _totals(lengths: Sequence[int], size: Sizes | None, ratio: float | Sequence[float] | None) -> tuple[int, ...]:
    if size is None:
        if ratio is None:
            raise ValueError("fractional max pooling needs either an output_size or an output_ratio")
        ratios = ratio if isinstance(ratio, Sequence) else [ratio] * len(lengths)
        size = [int(length * each) for length, each in zip(lengths, ratios, strict=True)]
    return spread(size, len(lengths), "output_size", 0)


def _pool(
    dims: int,
    input: Tensor,
    kernel: Sizes,
    size: Sizes | None,
    ratio: float | Sequence[float] | None,
    samples: Tensor | None,
) -> tuple[Tensor, Tensor]:
    batched = is_batched("fractional_max_pool", input, dims)
    planes = input if batched else input.unsqueeze(0)
    lengths, kernel = planes.shape[2:], spread(kernel, dims, "kernel_size")
    totals = _totals(lengths, size, ratio)
    if not input.is_floating_point():
        raise NotImplementedError(f"fractional max pooling needs a floating point dtype, not {input.dtype}")
    if any(max(total, 1) + width - 1 > length for total, width, length in zip(totals, kernel, lengths, strict=True)):
        raise RuntimeError(f"{list(totals)} windows of {list(kernel)} do not fit in {list(lengths)}")
    if samples is None:
        samples = _ops.rand(*planes.shape[:2], dims, dtype=input.dtype, device=input.device)
    samples = samples.detach()[: len(planes)]
    if samples.shape != (*planes.shape[:2], dims) or samples.dtype is not input.dtype:
        raise RuntimeError(f"_random_samples must be {input.dtype} {[*planes.shape[:2], dims]}")
    # As [batch, channel, window, tap]. In two dimensions, PyTorch's first sample is for the width.
    table = _ops.zeros(1, 1, 1, 1, device=input.device).long()
    for dim, phase in enumerate(samples.unbind(-1)[:: -1 if dims == 2 else 1]):
        places = _ops._fractional_places(phase, lengths[dim], totals[dim], kernel[dim])
        table = (table[..., None, :, None] * lengths[dim] + places[..., None, :, None, :]).flatten(4).flatten(2, 3)
    values, taps = planes.flatten(2).gather(2, table.flatten(2)).view(table.shape).max(-1, keepdim=True)
    shape = (*input.shape[:-dims], *totals)
    return _ops._unsafe_view(values, shape), table.gather(-1, taps).view(shape)


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The largest element of each window, and on request its place. Each channel draws its own windows."""
    found = _pool(2, input, kernel_size, output_size, output_ratio, _random_samples)
    return found if return_indices else found[0]


def fractional_max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`fractional_max_pool2d`, always with the places."""
    return _pool(2, input, kernel_size, output_size, output_ratio, _random_samples)


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The largest element of each window, and on request its place. Each channel draws its own windows."""
    found = _pool(3, input, kernel_size, output_size, output_ratio, _random_samples)
    return found if return_indices else found[0]


def fractional_max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`fractional_max_pool3d`, always with the places."""
    return _pool(3, input, kernel_size, output_size, output_ratio, _random_samples)
