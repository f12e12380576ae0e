"""Changes of an image's size: padding, interpolation, and trading pixels for channels."""

import math
from collections.abc import Sequence

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.memory_formats import as_suggested
from gradsmith.nn.functional._arguments import Sizes, spread
from gradsmith.nn.functional._pooling import _adaptive_average_pool

# Each mode's filter, and the numbers of spatial dimensions that it serves.
_MODES = {
    "nearest": ("nearest", (1, 2, 3)),
    "nearest-exact": ("nearest", (1, 2, 3)),
    "area": ("area", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
    "lanczos": ("lanczos", (2,)),
}


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Adds slices before and after the last dimensions. `pad` has a pair for each, the last dimension's first."""
    dims = len(pad) // 2
    if len(pad) % 2 or dims > input.ndim:
        raise RuntimeError(f"pad must have two numbers for each of at most {input.ndim} dimensions, but it is {pad}")
    if mode == "constant":
        return _ops._pad(input, -1, pad, value or 0)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"Unrecognised padding mode {mode!r}")
    if value:
        raise RuntimeError(f'Padding mode "{mode}" doesn\'t take in value argument')
    if not 1 <= dims <= 3 or input.ndim - dims not in (1, 2):
        raise NotImplementedError(f"{mode} padding is for 1 to 3 dimensions that follow the batch and the channels")
    result = input
    for dim in range(dims):
        before, after = pad[2 * dim : 2 * dim + 2]
        if before or after:
            result = _ops._extend_along(result, -1 - dim, before, after, mode)
    return as_suggested(input.clone()) if result is input else result


def _sizes_and_ratios(
    lengths: tuple[int, ...], size: Sizes | None, scale_factor: float | Sequence[float] | None, recompute: bool | None
) -> tuple[Sequence[int], list[float]]:
    """The result's sizes, and how many of the input's pixels each of its own is wide."""
    if (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor should be defined")
    given = scale_factor if size is None else size
    if isinstance(given, Sequence) and len(given) != len(lengths):
        raise ValueError(f"the input has {len(lengths)} spatial dimensions, but the size or the scale is {given}")
    factors: Sequence[float] = ()
    if scale_factor is not None:
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(lengths)
        size = [math.floor(length * factor) for length, factor in zip(lengths, factors, strict=True)]
    elif recompute:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size")
    assert size is not None
    size = spread(size, len(lengths), "the output's size")
    if factors and not recompute:
        return size, [1 / factor for factor in factors]
    return size, [length / count for length, count in zip(lengths, size, strict=True)]


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resamples the dimensions after the batch and the channels, one at a time."""
    lengths = input.shape[2:]
    kind, served = _MODES.get(mode, ("", ()))
    if len(lengths) not in served:
        raise NotImplementedError(f"interpolate has no mode {mode!r} for a {input.ndim}D input")
    if kind in ("nearest", "area") and align_corners is not None:
        raise ValueError("align_corners can only be set with the modes linear, bilinear, bicubic and trilinear")
    if antialias and mode not in ("bilinear", "bicubic", "lanczos"):
        raise ValueError("antialias can only be set with the modes bilinear, bicubic and lanczos")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("the mode lanczos needs antialias=True, and cannot align corners")
    if 0 in lengths:
        raise RuntimeError(f"interpolate: the input's spatial sizes must be greater than 0: {list(input.shape)}")
    counts, ratios = _sizes_and_ratios(lengths, size, scale_factor, recompute_scale_factor)
    if kind == "area":
        return _adaptive_average_pool(len(lengths), input, counts)
    if input.dtype is _dtypes.uint8 and mode in ("linear", "trilinear"):
        raise NotImplementedError(f"{mode} interpolation is not implemented for uint8; convert the input to float")
    shift = 0 if align_corners or mode == "nearest" else 0.5
    result = input
    for dim in reversed(range(len(lengths))):
        length, count, ratio = lengths[dim], counts[dim], ratios[dim]
        if align_corners:
            ratio = (length - 1) / (count - 1) if count > 1 else 0
        if count == length and (ratio == 1 or kind == "linear" or antialias):
            continue
        if antialias:
            reach = math.ceil(max(ratio, 1) * {"linear": 1, "cubic": 2, "lanczos": 3}[kind])
            result = _ops._antialias_along(result, dim + 2, count, ratio, reach, kind == "cubic", kind == "lanczos")
        else:
            result = _ops._interpolate_along(result, dim + 2, count, ratio, shift, kind)
    return as_suggested(input.clone()) if result is input else result


def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The old name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """The old name of `interpolate` to the nearest pixel."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """The old name of bilinear `interpolate` with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", True)


def _rearranged(input: Tensor, parts: Sequence[int], order: Sequence[int], size: Sequence[int]) -> Tensor:
    """A copy in which the last three dimensions are split into `parts`, reordered, and merged to `size`."""
    batch = input.shape[:-3]
    split = input.reshape(math.prod(batch), *parts).permute(0, *order)
    return _ops._unsafe_view(_ops._pack(split), (*batch, *size))


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spreads each group of `upscale_factor ** 2` channels over a square of pixels."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise RuntimeError(f"pixel_shuffle: the channels of {list(input.shape)} must be divisible by the square of {r}")
    channels, height, width = input.shape[-3] // (r * r), *input.shape[-2:]
    return _rearranged(input, (channels, r, r, height, width), (1, 4, 2, 5, 3), (channels, height * r, width * r))


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(f"pixel_unshuffle: the height and width of {list(input.shape)} must be divisible by {r}")
    channels, height, width = input.shape[-3], input.shape[-2] // r, input.shape[-1] // r
    return _rearranged(input, (channels, height, r, width, r), (1, 3, 5, 2, 4), (channels * r * r, height, width))


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleaves `groups` runs of channels."""
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle: the channels of {list(input.shape)} must be divisible by {groups}")
    split = input.unflatten(1, (groups, input.shape[1] // groups))
    return _ops._unsafe_view(_ops._pack(split.transpose(1, 2)), input.shape)
