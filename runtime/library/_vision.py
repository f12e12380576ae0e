"""torchvision's compiled operators for detection. Their loops are the entries of `vision.yaml`."""

import functools
import os
from types import ModuleType

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.library._builtin import provide


@functools.cache
def _loops() -> ModuleType:
    return gradsmith.load_ops(os.path.join(os.path.dirname(__file__), "vision.yaml"))


def _check_floats(op: str, *tensors: Tensor) -> None:
    if len(kinds := {each.dtype for each in tensors}) > 1 or not tensors[0].is_floating_point():
        raise RuntimeError(f"{op} needs tensors of one floating point dtype, but got {sorted(map(str, kinds))}")


def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    if dets.ndim != 2 or dets.shape[1] != 4 or scores.shape != dets.shape[:1]:
        raise RuntimeError(
            f"nms needs boxes of shape [N, 4] and N scores, not {list(dets.shape)} and {list(scores.shape)}"
        )
    _check_floats("nms", dets, scores)
    order = scores.detach().argsort(descending=True, stable=True)
    corners = dets.detach()[order].t().contiguous()
    return order[_loops().survivors(*corners, float(iou_threshold)) > 0]


def roi_align(
    input: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    if input.ndim != 4 or rois.ndim != 2 or rois.shape[1] != 5:
        raise RuntimeError(f"roi_align needs images and [K, 5] regions, not {list(input.shape)} and {list(rois.shape)}")
    _check_floats("roi_align", input, rois)
    rois = rois.detach().to(gradsmith.promote_types(rois.dtype, gradsmith.float32))
    edges, axes = rois[:, 1:] * spatial_scale - 0.5 * aligned, []
    for axis, bins, length in ((1, pooled_height, input.shape[2]), (0, pooled_width, input.shape[3])):
        extent = edges[:, axis + 2] - edges[:, axis]
        step = (extent if aligned else extent.clamp_min(1)) / bins
        samples = gradsmith.full_like(step, sampling_ratio) if sampling_ratio > 0 else step.ceil().clamp_min(0)
        most = sampling_ratio if sampling_ratio > 0 else int(samples.max()) if len(rois) else 0
        pixel, share = _loops().taps(edges[:, axis], step, samples, bins, most, length)
        axes += [pixel.long(), share]
    pooled: Tensor = _loops().pool_taps(input.permute(0, 2, 3, 1).contiguous(), rois[:, 0].long(), *axes)
    return pooled.permute(0, 3, 1, 2).contiguous().to(input.dtype)


def deform_conv2d(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Tensor:
    (batch, channels, *lengths), (filters, _, *window) = input.shape, weight.shape
    strides, pads, dilations = (stride_h, stride_w), (pad_h, pad_w), (dilation_h, dilation_w)
    places = []  # of each tap of each window, before its offset
    for length, taps, stride, pad, dilation in zip(lengths, window, strides, pads, dilations, strict=True):
        starts = gradsmith.arange(-pad, length + pad - dilation * (taps - 1), stride, device=input.device)
        places.append(dilation * gradsmith.arange(taps, device=input.device)[:, None] + starts)
    rows, columns = places[0][:, None, :, None], places[1][None, :, None, :]
    size, taps = (rows.shape[2], columns.shape[3]), window[0] * window[1]
    for name, given, depth in (("offset", offset, 2), ("mask", mask, 1))[: 1 + use_mask]:
        if given.shape != (wanted := (batch, depth * offset_groups * taps, *size)):
            raise RuntimeError(f"deform_conv2d: {name} must have the shape {list(wanted)}, not {list(given.shape)}")
    if channels != groups * weight.shape[1] or channels % offset_groups or filters % groups:
        raise RuntimeError(
            f"deform_conv2d: {channels} channels do not fit the weight {list(weight.shape)} and its groups"
        )
    down, across = offset.unflatten(1, (offset_groups, *window, 2)).unbind(4)
    planes = input.unflatten(1, (offset_groups, -1)).permute(0, 1, 3, 4, 2).contiguous()
    read = _loops().sample_planes(planes, (down + rows).flatten(2), (across + columns).flatten(2))
    if use_mask:
        read = read * mask.reshape(*read.shape[:3], 1)
    read = read.transpose(2, 3).reshape(batch, groups, weight.shape[1] * taps, size[0] * size[1])
    result: Tensor = weight.reshape(groups, filters // groups, -1) @ read
    return result.view(batch, filters, *size) + bias[:, None, None]


provide(
    "torchvision",
    {"nms": nms, "roi_align": roi_align, "deform_conv2d": deform_conv2d, "_cuda_version": lambda: -1},
    """
    _deform_conv2d_backward _ps_roi_align_backward _ps_roi_pool_backward _roi_align_backward _roi_pool_backward
    box_iou_rotated ps_roi_align ps_roi_pool qnms qroi_align roi_pool
    """,
)
