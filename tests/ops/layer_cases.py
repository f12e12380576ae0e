"""Calls of the layers' functions, in sizes that cross their kernels' tiles, panels and tasks.

A case is a function of a library and tensors, and the tensors' shapes.
"""

import numpy as np


def _conv(name, input, weight, **options):
    channels = weight[1] * options.get("groups", 1) if "transpose" in name else weight[0]
    return lambda t, *args: getattr(t.nn.functional, name)(*args, **options), input, weight, (channels,)


def _unary(name, shape, *args, **options):
    return lambda t, x: getattr(t.nn.functional, name)(x, *args, **options), shape


def _attention(query, key, value, mask=None, **options):
    def attend(t, *args):
        return t.nn.functional.scaled_dot_product_attention(*args, **options)

    return attend, *(shape for shape in (query, key, value, mask) if shape)


def _interleaved_heads(t, x):
    q, k, v = (part.unflatten(2, (3, 6)).transpose(1, 2) for part in x.split(18, 2))
    return t.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


def _padded_attention(t, q, k, v):
    lengths = t.tensor([0, 20], device=q.device).view(2, 1, 1, 1)
    return t.nn.functional.scaled_dot_product_attention(q, k, v, t.arange(37, device=q.device) < lengths)


def _batch_norm(training):
    def normalise(t, x, weight, bias):
        mean, variance = x.new_zeros(len(weight)) + 0.3, x.new_ones(len(weight)) * 1.7
        result = t.nn.functional.batch_norm(x, mean, variance, weight, bias, training)
        return result.relu_(), mean, variance

    return normalise


def _indices(t, like, count, shape):
    return t.tensor(np.random.default_rng(0).integers(count, size=shape), device=like.device)


def _heads(t, query, key, weight, bias, extra, out):
    padding = (t.arange(7, device=query.device) > 4).expand(2, 7)
    options = (8, 2, weight, bias, extra, extra * 2, True, 0.0, out, None)
    return t.nn.functional.multi_head_attention_forward(query, key, key, *options, key_padding_mask=padding)


SMALL = {
    "conv2d": _conv("conv2d", (2, 2, 5, 4), (4, 1, 3, 2), stride=(2, 1), padding=1, groups=2),
    "conv_transpose1d": _conv("conv_transpose1d", (2, 2, 4), (2, 3, 3), stride=2, dilation=3, output_padding=2),
    "max_pool2d": _unary("max_pool2d", (1, 2, 5, 5), 3, 2, 1),
    "avg_pool2d": _unary("avg_pool2d", (1, 2, 5, 5), 3, 2, 1, True, False),
    "bicubic": _unary("interpolate", (1, 1, 3, 4), (5, 3), mode="bicubic"),
    "reflection": _unary("pad", (1, 3, 4), (2, 1, 1, 0), "reflect"),
    "batch_norm": (_batch_norm(True), (3, 2, 4), (2,), (2,)),
    "group_norm": (lambda t, x, w, b: t.nn.functional.group_norm(x, 2, w, b), (2, 4, 3), (4,), (4,)),
    "instance_norm": (lambda t, x, w: t.nn.functional.instance_norm(x, weight=w), (2, 2, 4), (2,)),
    "attention": _attention((1, 2, 3, 2), (1, 2, 4, 2), (1, 2, 4, 3), (3, 4)),
    "causal_attention": _attention((2, 3, 2), (2, 3, 2), (2, 3, 2), is_causal=True),
    "warp": (
        lambda t, x, theta: t.nn.functional.grid_sample(
            x, t.nn.functional.affine_grid(theta, (1, 2, 2, 3), False), "bilinear", "reflection", False
        ),
        (1, 2, 3, 4),
        (1, 2, 3),
    ),
    "embedding": (lambda t, w: t.nn.functional.embedding(_indices(t, w, 4, (2, 5)), w), (4, 3)),
    "einsum": (lambda t, a, b, c: t.einsum("bij,bjk,k->bi", a, b, c), (2, 2, 3), (2, 3, 2), (2,)),
}

LARGE = {
    "conv_many_tiles": _conv("conv2d", (3, 5, 37, 41), (19, 5, 3, 3), padding=1),
    "conv_deep": _conv("conv2d", (2, 70, 6, 6), (37, 70, 3, 3), stride=2, padding=2),
    "conv_one_tap": _conv("conv2d", (5, 33, 9, 7), (17, 33, 1, 1), stride=2),
    "conv_same_even": _conv("conv2d", (2, 3, 11, 12), (5, 3, 4, 2), padding="same", dilation=(1, 3)),
    "conv_depthwise": _conv("conv2d", (3, 21, 19, 18), (21, 1, 3, 3), padding=1, groups=21),
    "conv_depthwise_strided": _conv("conv2d", (2, 9, 23, 40), (9, 1, 5, 3), stride=2, dilation=(1, 2), groups=9),
    "conv_depthwise_volume": _conv(
        "conv3d", (5, 4, 3, 6, 7), (4, 1, 2, 3, 2), padding=(1, 0, 2), stride=(1, 2, 3), groups=4
    ),
    "conv_long": _conv("conv1d", (2, 6, 1000), (8, 3, 7), stride=3, dilation=2, padding=9, groups=2),
    "conv_volume": _conv("conv3d", (1, 3, 9, 10, 11), (4, 3, 2, 3, 2), stride=(2, 1, 2), padding=1),
    "conv_transposed": _conv("conv_transpose2d", (2, 18, 13, 12), (18, 7, 4, 4), stride=2, padding=1),
    "max_pool": _unary("max_pool2d", (7, 9, 31, 30), 3, 2, 1, ceil_mode=True, return_indices=True),
    "max_pool_halving": _unary("max_pool2d", (7, 9, 32, 37), 2),
    "adaptive_max_pool": _unary("adaptive_max_pool2d", (3, 7, 19, 23), (5, 7)),
    "avg_pool": _unary("avg_pool2d", (7, 9, 31, 30), 3, 2, 1),
    "adaptive_avg_pool": _unary("adaptive_avg_pool2d", (3, 7, 19, 23), (5, 30)),
    "nearest": _unary("interpolate", (3, 5, 17, 19), scale_factor=2.5),
    "bilinear": _unary("interpolate", (3, 5, 17, 19), (40, 11), mode="bilinear", align_corners=True),
    "batch_norm_images": (_batch_norm(True), (9, 7, 23, 25), (7,), (7,)),
    "batch_norm_features": (_batch_norm(True), (300, 70), (70,), (70,)),
    "batch_norm_evaluating": (_batch_norm(False), (9, 7, 5, 5), (7,), (7,)),
    "group_norm_images": (lambda t, x, w, b: t.nn.functional.group_norm(x, 3, w, b), (5, 12, 9, 11), (12,), (12,)),
    "attention_long": _attention((1, 2, 300, 20), (1, 2, 310, 20), (1, 2, 310, 9), (300, 310)),
    "attention_causal": _attention((2, 1, 270, 33), (2, 1, 270, 33), (2, 1, 270, 33), is_causal=True),
    "attention_grouped": _attention((2, 4, 19, 8), (2, 2, 45, 8), (2, 2, 45, 8), enable_gqa=True, scale=0.2),
    "attention_many_batches": _attention((2, 3, 2, 5, 4), (3, 2, 6, 4), (3, 2, 6, 4), (3, 1, 5, 6)),
    "attention_interleaved": (_interleaved_heads, (2, 41, 54)),
    "attention_padded": (_padded_attention, (2, 2, 5, 4), (2, 2, 37, 4), (2, 2, 37, 4)),
    "multi_head": (_heads, (5, 2, 8), (7, 2, 8), (24, 8), (24,), (1, 1, 8), (8, 8)),
    "embedding_wide": (lambda t, w: t.nn.functional.embedding(_indices(t, w, 50, (30, 20)), w, 3), (50, 130)),
    "ctc": (
        lambda t, x: t.nn.functional.ctc_loss(x.log_softmax(2), _indices(t, x, 2, (3, 6)) + 1, (20, 14, 3), (6, 4, 0)),
        (20, 3, 4),
    ),
    "gather": (lambda t, x: x.gather(0, _indices(t, x, 90, (400, 130))), (90, 130)),
    "cumsum": (lambda t, x: (x.cumsum(0), x.cumsum(1)), (300, 270)),
    "sort": (lambda t, x: (*x.sort(dim=1, stable=True), *x.topk(5, 0)), (70, 700)),
}


def results_and_gradients(library, case, dtype="float64", device="cpu"):
    function, *shapes = case
    rng = np.random.default_rng(0)
    arrays = (rng.normal(size=shape).astype("float32").astype(dtype) for shape in shapes)
    inputs = [library.tensor(array, device=device, requires_grad=True) for array in arrays]
    results = function(library, *inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    live = [result for result in results if result.requires_grad]
    upstream = [library.tensor(rng.normal(size=result.shape).astype(dtype), device=device) for result in live]
    return [*results, *library.autograd.grad(live, inputs, upstream)]
