"""The most used ops, one at a time, forward and backward, on square matrices of three sizes."""

import functools
from collections.abc import Callable
from typing import Any

from steps import gradient_step
from timing import Setting, Step, Workload

SIDES = (10, 100, 2048)

# Each case is a call, and how many whole matrices its forward and backward must read and write between them. In it,
# `x` and `y` are matrices, `p` is a positive one, `row` and `column` broadcast, and `labels` has a class for each row.
# `images` and `heads` have as many elements as `x`, in four dimensions.
CASES: dict[str, int] = {
    "x + y": 3,
    "x + row": 3,
    "x + y.t()": 3,
    "x - column": 3,
    "x * y": 8,
    "x * row": 5,
    "x * column": 5,
    "x.t() * y": 8,
    "x * 2.0": 4,
    "x / p": 8,
    "-x": 4,
    "x ** 2": 5,
    "p ** 1.7": 5,
    "x.abs()": 5,
    "x.exp()": 5,
    "p.log()": 5,
    "p.sqrt()": 5,
    "p.rsqrt()": 5,
    "x.sin()": 5,
    "x.tanh()": 5,
    "x.sigmoid()": 5,
    "x.relu()": 5,
    "x.t().relu()": 5,
    "F.leaky_relu(x)": 5,
    "F.gelu(x)": 5,
    "F.silu(x)": 5,
    "x.clamp(-1, 1)": 5,
    "torch.maximum(x, y)": 8,
    "torch.where(mask, x, y)": 6,
    "x.masked_fill(mask, 0)": 4,
    "x.sum()": 1,
    "x.sum(0)": 1,
    "x.sum(1)": 1,
    "x.mean(0)": 2,
    "x.mean(1)": 2,
    "x.var(0)": 3,
    "x.var(1)": 3,
    "x.max(0).values": 2,
    "x.max(1).values": 2,
    "x.norm()": 3,
    "x.cumsum(0)": 4,
    "x.cumsum(1)": 4,
    "x.softmax(0)": 5,
    "x.softmax(1)": 5,
    "x.log_softmax(1)": 5,
    "F.layer_norm(x, row.shape, row, row)": 5,
    "F.batch_norm(x, None, None, row, row, True)": 5,
    "F.batch_norm(images, None, None, training=True)": 5,
    "F.dropout(x, 0.1)": 4,
    "F.cross_entropy(x, labels)": 3,
    "F.mse_loss(x, y)": 6,
    "x @ y": 0,
    "x.t() @ y": 0,
    "x @ row": 3,
    "F.linear(x, y, row)": 0,
    "heads @ heads.transpose(2, 3)": 0,
    "F.scaled_dot_product_attention(heads, heads, heads)": 0,
    "F.conv2d(images, kernel, padding=1)": 0,
    "F.max_pool2d(images, 2)": 2,
    "F.embedding(labels, x)": 4,
    "x[labels]": 4,
    "x.gather(1, labels[:, None])": 1,
    "x[:, 1:]": 2,
    "torch.cat([x, y], 1)": 4,
    "torch.stack([x, y])": 4,
    "x.t().contiguous()": 2,
}
_PRODUCTS = ("x @ y", "x.t() @ y", "F.linear(x, y, row)")
_IMAGES = {10: (1, 4, 5, 5), 100: (4, 25, 10, 10), 2048: (64, 64, 32, 32)}
_HEADS = {10: (1, 2, 5, 10), 100: (2, 4, 50, 25), 2048: (64, 8, 128, 64)}


def is_random(workload: Workload) -> bool:
    return "dropout" in workload.title


def build(call: str, side: int, on: Setting) -> Step:
    torch, channels = on.torch, _IMAGES[side][1]
    makers: dict[str, Callable[[], Any]] = {
        "x": lambda: on.randn(side, side, grad=True),
        "y": lambda: on.randn(side, side, grad=True),
        "p": lambda: (on.randn(side, side).abs() + 0.5).requires_grad_(),
        "mask": lambda: torch.rand(side, side).to(on.device) > 0.5,
        "row": lambda: on.randn(side, grad=True),
        "column": lambda: on.randn(side, 1, grad=True),
        "labels": lambda: on.labels(side, side),
        "images": lambda: on.randn(*_IMAGES[side], grad=True),
        "kernel": lambda: on.randn(channels, channels, 3, 3, grad=True),
        "heads": lambda: on.randn(*_HEADS[side], grad=True),
    }
    names = [name for name in compile(call, call, "eval").co_names if name in makers]
    function = eval(f"lambda {', '.join(names)}: {call}", {"torch": torch, "F": torch.nn.functional})
    return gradient_step(on, function, [makers[name]() for name in names])


def workloads_of(call: str) -> list[Workload]:
    return [
        Workload(
            f"{call}, at {side}",
            functools.partial(build, call, side),
            bytes=CASES[call] * 4 * side**2,
            flops=6 * side**3 * (call in _PRODUCTS),
        )
        for side in SIDES
    ]
