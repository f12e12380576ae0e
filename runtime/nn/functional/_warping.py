"""Sampling images at any coordinates, which run from -1 to 1 across the image with x first."""

import itertools
from collections.abc import Sequence

from gradsmith import _ops
from gradsmith._autocast import is_autocast_enabled
from gradsmith._tensor import Tensor
from gradsmith._tensor.reshaping import meshgrid


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The coordinates at which `grid_sample` applies affine maps to images or volumes of this size."""
    dims = len(size) - 2
    if not theta.dtype.is_floating_point or dims not in (2, 3) or theta.shape[1:] != (dims, dims + 1) or min(size) < 1:
        raise ValueError(f"affine_grid: {theta.dtype} {list(theta.shape)} is no batch of maps for size {list(size)}")
    axes = []
    for count in size[2:]:
        end = (count - 1) / (max(count - 1, 1) if align_corners else count)
        axes.append(_ops.linspace(-end, end, count, dtype=theta.dtype, device=theta.device))
    grids = meshgrid(axes)
    points = _ops.stack([*reversed(grids), _ops.ones_like(grids[0])], -1).view(-1, dims + 1)
    return (points @ theta.mT).view(size[0], *size[2:], dims)


def _taps(
    coordinates: Tensor, length: int, mode: str, padding: str, align_corners: bool
) -> list[tuple[Tensor, Tensor]]:
    """Along one dimension, the pixels that each sample reads, with their weights."""
    at = _ops._to_pixels(coordinates, length, align_corners)
    if mode != "bicubic":
        at = _ops._bring_inside(at, length, padding, align_corners)
    steps = {"nearest": (0,), "bilinear": (0, 1), "bicubic": (-1, 0, 1, 2)}[mode]
    return [_ops._tap(at, step, length, mode, padding, align_corners) for step in steps]


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """The input, interpolated at each of the grid's coordinates."""
    if mode not in ("nearest", "bilinear", "bicubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample has no mode {mode!r} with padding_mode {padding_mode!r}")
    lengths = input.shape[2:]
    if (
        len(lengths) not in ((2,) if mode == "bicubic" else (2, 3))
        or 0 in lengths
        or not (grid.dtype is input.dtype or is_autocast_enabled(input.device.type))
        or grid.ndim != input.ndim
        or (len(grid), grid.shape[-1]) != (len(input), len(lengths))
    ):
        raise RuntimeError(
            f"grid_sample: a {mode} grid of {grid.dtype} {list(grid.shape)} does not fit "
            f"an input of {input.dtype} {list(input.shape)}"
        )
    points = reversed(_ops._wide(grid).flatten(1, -2).unsqueeze(1).unbind(-1))
    axes = [_taps(at, n, mode, padding_mode, bool(align_corners)) for at, n in zip(points, lengths, strict=True)]
    planes = _ops._pad(input, -1, (1, 0) * len(lengths), 0).flatten(2)  # a place of -1 reads this border
    total = None
    for corner in itertools.product(*axes):
        place, weight = corner[0][0] + 1, corner[0][1]
        for (inner, factor), length in zip(corner[1:], lengths[1:], strict=True):
            place, weight = place * (length + 1) + (inner + 1), weight * factor
        values = planes.gather(2, place.expand(-1, input.shape[1], -1))
        total = values * weight if total is None else total.addcmul(values, weight)
    assert total is not None
    return _ops._unsafe_view(_ops._narrowed(total, input).contiguous(), input.shape[:2] + grid.shape[1:-1])
