"""Whole steps, each written once against PyTorch's API."""

from collections.abc import Callable, Sequence
from typing import Any

import jax_steps
from models import transformer_block
from timing import Setting, Step, Workload

ROWS, WIDTH = 4096, 1024


def training_step(optimizer: Any, loss_of: Callable[[], Any]) -> Step:
    def step() -> Sequence[Any]:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return [loss]

    # Adam's steps hardly depend on a gradient's scale, so the losses alone would not show a wrong one.
    step.weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.ndim > 1]
    return step


def gradient_step(on: Setting, function: Callable[..., Any], inputs: Sequence[Any]) -> Step:
    """Forward and backward, from a gradient of the result's own shape."""
    function, grad = on.compile(function), on.torch.autograd.grad
    trained = [x for x in inputs if x.requires_grad]
    upstream = on.randn(*function(*inputs).shape)

    def step() -> Sequence[Any]:
        result = function(*inputs)
        return [result, *grad(result, trained, upstream)]

    return step


def pointwise_chain(on: Setting) -> Step:
    torch = on.torch

    def chain(x: Any, scale: Any, shift: Any) -> Any:
        for _ in range(5):
            x = torch.tanh(x * scale + shift) - 0.5 * torch.sigmoid(x)
        return x

    return gradient_step(on, chain, [on.randn(16, grad=True) for _ in range(3)])


def tiny_network(on: Setting) -> Step:
    torch, nn = on.torch, on.torch.nn
    model = nn.Sequential(nn.Linear(2, 5), nn.Sigmoid(), nn.Linear(5, 1), nn.Sigmoid()).to(on.device)
    inputs, targets, criterion, forward = on.randn(4, 2), on.randn(4, 1), nn.MSELoss(), on.compile(model)
    return training_step(torch.optim.SGD(model.parameters(), lr=0.3), lambda: criterion(forward(inputs), targets))


def physics_informed(on: Setting) -> Step:
    """Burgers' equation at 64 points."""
    torch, nn = on.torch, on.torch.nn
    hidden = [layer for _ in range(2) for layer in (nn.Linear(20, 20), nn.Tanh())]
    model = nn.Sequential(nn.Linear(2, 20), nn.Tanh(), *hidden, nn.Linear(20, 1)).to(on.device)
    x, t = on.randn(64, 1, grad=True), on.randn(64, 1, grad=True)

    def loss() -> Any:
        u = model(torch.cat([x, t], 1))
        u_x, u_t = torch.autograd.grad(u, (x, t), torch.ones_like(u), create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x, x, torch.ones_like(u), create_graph=True)
        return ((u_t + u * u_x - 0.01 * u_xx) ** 2).mean()

    return training_step(torch.optim.Adam(model.parameters()), loss)


def unrolled_lstm(on: Setting, steps: int = 50) -> Step:
    torch, nn = on.torch, on.torch.nn
    cell = nn.LSTMCell(16, 32).to(on.device)
    inputs, target, forward = on.randn(steps, 8, 16), on.randn(8, 32), on.compile(cell)

    def loss() -> Any:
        state = None
        for row in inputs:
            state = forward(row, state)
        return nn.functional.mse_loss(state[0], target)

    return training_step(torch.optim.Adam(cell.parameters()), loss)


def classifier_step(on: Setting, model: Any, optimizer: Any, inputs: Any, labels: Any) -> Step:
    forward, cross_entropy = on.compile(model), on.torch.nn.functional.cross_entropy
    return training_step(optimizer, lambda: cross_entropy(forward(inputs), labels))


def mlp(on: Setting, batch: int = 128) -> Step:
    nn = on.torch.nn
    model = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = on.torch.optim.Adam(model.to(on.device).parameters(), 1e-4)
    return classifier_step(on, model, optimizer, on.randn(batch, 784), on.labels(10, batch))


def cnn(on: Setting, batch: int = 64) -> Step:
    nn = on.torch.nn
    layers = [
        layer
        for before, after in ((3, 32), (32, 64), (64, 128))
        for layer in (nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2))
    ]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))
    optimizer = on.torch.optim.SGD(model.to(on.device).parameters(), lr=0.001, momentum=0.9)
    return classifier_step(on, model, optimizer, on.randn(batch, 3, 32, 32), on.labels(10, batch))


def gpt(on: Setting, length: int = 128, batch: int = 8, width: int = 128, heads: int = 4, tokens: int = 512) -> Step:
    nn = on.torch.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.positions = nn.Embedding(tokens, width), nn.Parameter(on.torch.randn(length, width))
            blocks = [transformer_block(on.torch, width, heads) for _ in range(4)]
            self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, tokens))

        def forward(self, text: Any) -> Any:
            return self.body(self.embed(text) + self.positions).flatten(0, 1)

    model = Model().to(on.device)
    optimizer = on.torch.optim.AdamW(model.parameters(), 1e-4)
    return classifier_step(on, model, optimizer, on.labels(tokens, batch, length), on.labels(tokens, batch * length))


def broadcast_pointwise(on: Setting) -> Step:
    inputs = [on.randn(ROWS, WIDTH, grad=True), on.randn(WIDTH, grad=True), on.randn(ROWS, 1, grad=True)]
    return gradient_step(on, lambda x, scale, shift: on.torch.sigmoid(x * scale + shift) * x, inputs)


def softmax_with_layer_norm(on: Setting) -> Step:
    inputs = [on.randn(ROWS, WIDTH, grad=True), on.randn(WIDTH, grad=True), on.randn(WIDTH, grad=True)]
    layer_norm = on.torch.nn.functional.layer_norm
    return gradient_step(on, lambda x, weight, bias: layer_norm(x, (WIDTH,), weight, bias).softmax(-1), inputs)


TINY_NETWORK = Workload("2-5-1 network", tiny_network, True, jax_steps.tiny_network)
SMALL = [
    Workload("30 pointwise ops on 16 floats", pointwise_chain, True, jax_steps.pointwise_chain),
    TINY_NETWORK,
    Workload("physics-informed MLP", physics_informed),
    Workload("LSTM cell, 50 steps", unrolled_lstm, True),
]
LARGE = [
    Workload("784-512-256-10 MLP", mlp, True, flops=128 * (4 * 784 * 512 + 6 * 512 * 256 + 6 * 256 * 10)),
    Workload("CNN on 32x32 images", cnn, True, flops=64 * 9 * (4 * 1024 * 3 * 32 + 6 * 256 * 2048 + 6 * 64 * 8192)),
    Workload("small GPT", gpt, True, flops=6 * 1024 * (4 * (12 * 128 * 128 + 128 * 128) + 128 * 512)),
    # The bytes are those of running each op, and each op's backward, as one pass.
    Workload("broadcast pointwise, 4M", broadcast_pointwise, True, bytes=24 * 4 * ROWS * WIDTH),
    Workload("softmax of layer norm, 4M", softmax_with_layer_norm, True, bytes=10 * 4 * ROWS * WIDTH),
]
