"""Training steps that fusion speeds up, and tiny ones. Each loss is written once, for PyTorch's API and for JAX's."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from timing import Setting, Step, Workload

Loss = Callable[..., Any]
Problem = tuple[Loss, Sequence[Any], Sequence[Any]]
"""A loss of the library, the weights and the data; then the weights, and the data."""


def pytorch_words(torch: Any) -> Any:
    def log_chances(logits: Any, actions: Any) -> tuple[Any, Any]:
        policy = torch.distributions.Categorical(logits=logits)
        return policy.log_prob(actions), policy.entropy()

    return SimpleNamespace(
        **{name: getattr(torch, name) for name in _SHARED},
        cat=torch.cat,
        relu=torch.relu,
        sigmoid=torch.sigmoid,
        softplus=torch.nn.functional.softplus,
        logsumexp=torch.logsumexp,
        linear=torch.nn.functional.linear,
        pad=lambda x: torch.nn.functional.pad(x, (1, 1, 1, 1)),
        add_rows=lambda count, rows, values: values.new_zeros(count, values.shape[1]).index_add(0, rows, values),
        log_chances=log_chances,
    )


def jax_words() -> Any:
    import jax

    def log_chances(logits: Any, actions: Any) -> tuple[Any, Any]:
        logs = jax.nn.log_softmax(logits)
        return jax.numpy.take_along_axis(logs, actions[:, None], 1)[:, 0], -(logs * jax.numpy.exp(logs)).sum(-1)

    return SimpleNamespace(
        **{name: getattr(jax.numpy, name) for name in _SHARED},
        cat=jax.numpy.concatenate,
        relu=jax.nn.relu,
        sigmoid=jax.nn.sigmoid,
        softplus=jax.nn.softplus,
        logsumexp=jax.nn.logsumexp,
        linear=lambda x, weight, bias: x @ weight.T + bias,
        pad=lambda x: jax.numpy.pad(x, 1),
        add_rows=lambda count, rows, values: jax.ops.segment_sum(values, rows, count),
        log_chances=log_chances,
    )


_SHARED = ("exp", "log", "sin", "cos", "tanh", "sqrt", "roll", "cumsum", "minimum", "maximum", "clip", "where")


def layers(on: Setting, *widths: int) -> list[Any]:
    pairs = itertools.pairwise(widths)
    return [each for before, after in pairs for each in (on.randn(after, before) / before**0.5, on.randn(after) * 0.1)]


def message_passing(on: Setting) -> Problem:
    nodes, edges, width = 10_000, 120_000, 32

    def loss(lib: Any, weights: Any, x: Any, senders: Any, receivers: Any, strengths: Any, targets: Any) -> Any:
        for at in range(0, 6, 2):
            sent = lib.linear(x, *weights[at : at + 2])
            x = lib.relu(x + 0.1 * lib.add_rows(nodes, receivers, sent[senders] * strengths[:, None]))
        return ((x - targets) ** 2).mean()

    data = [on.randn(nodes, width), on.labels(nodes, edges), on.labels(nodes, edges), on.randn(edges)]
    return loss, layers(on, *[width] * 4), [*data, on.randn(nodes, width)]


def particles(on: Setting) -> Problem:
    def loss(lib: Any, weights: Any, charges: Any) -> Any:
        (x,) = weights
        squared = ((x[:, None] - x[None]) ** 2).sum(-1) + 0.5
        near = 1 / squared**3
        return (near * near - near + charges[:, None] * charges[None] / lib.sqrt(squared)).sum() / len(x)

    return loss, [3 * on.randn(1500, 3)], [on.randn(1500)]


def stencil(on: Setting) -> Problem:
    """Finds a field of conductivities from ten steps of diffusion."""

    def loss(lib: Any, weights: Any, heat: Any, seen: Any) -> Any:
        rate = 0.2 * lib.sigmoid(weights[0])
        for _ in range(10):
            wide = lib.pad(heat)
            heat = heat + rate * (wide[2:, 1:-1] + wide[:-2, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2] - 4 * heat)
        return ((heat - seen) ** 2).mean()

    return loss, [on.randn(384, 384)], [on.randn(384, 384), on.randn(384, 384)]


def waves(on: Setting) -> Problem:
    """A batch of periodic Burgers' equations."""

    def loss(lib: Any, weights: Any, seen: Any) -> Any:
        u, viscosity = weights[0], lib.softplus(weights[1])
        for _ in range(8):
            left, right = lib.roll(u, 1, 1), lib.roll(u, -1, 1)
            u = u + 0.02 * (viscosity * (left - 2 * u + right) - 0.5 * u * (right - left))
        return ((u - seen) ** 2).mean()

    return loss, [on.randn(128, 1024), on.randn(128, 1)], [on.randn(128, 1024)]


def volume_rendering(on: Setting) -> Problem:
    rays, samples, cells = 4096, 64, 32**3

    def loss(lib: Any, weights: Any, visited: Any, gaps: Any, pixels: Any) -> Any:
        depth = lib.softplus(weights[0][visited]) * gaps
        share = lib.exp(depth - lib.cumsum(depth, 1)) * (1 - lib.exp(-depth))
        return (((share[..., None] * lib.sigmoid(weights[1][visited])).sum(1) - pixels) ** 2).mean()

    data = [on.labels(cells, rays, samples), 0.05 * on.randn(rays, samples).abs(), on.randn(rays, 3)]
    return loss, [on.randn(cells), on.randn(cells, 3)], data


def mixture(on: Setting) -> Problem:
    def loss(lib: Any, weights: Any, points: Any) -> Any:
        means, log_scales, logits = weights
        distances = (((points[:, None] - means) * lib.exp(-log_scales)) ** 2).sum(-1)
        return -lib.logsumexp(logits - lib.logsumexp(logits, 0) - 0.5 * distances - log_scales.sum(-1), 1).mean()

    return loss, [on.randn(32, 16), 0.1 * on.randn(32, 16), on.randn(32)], [on.randn(8192, 16)]


def factorisation(on: Setting) -> Problem:
    def loss(lib: Any, weights: Any, users: Any, liked: Any, others: Any) -> Any:
        who, good, bad = weights[0][users], weights[1][liked], weights[1][others]
        return lib.softplus((who * (bad - good)).sum(-1)).mean() + 1e-3 * (who**2 + good**2).mean()

    data = [on.labels(count, 32_768) for count in (6000, 4000, 4000)]
    return loss, [0.1 * on.randn(6000, 64), 0.1 * on.randn(4000, 64)], data


def splatting(on: Setting) -> Problem:
    """Fits a picture with Gaussian blobs."""

    def loss(lib: Any, weights: Any, pixels: Any, picture: Any) -> Any:
        centres, sharpness, brightness = weights
        blobs = lib.exp(-((pixels[:, None] - centres) ** 2).sum(-1) * lib.softplus(sharpness))
        return (((blobs * brightness).sum(1) - picture) ** 2).mean()

    return loss, [on.randn(256, 2), on.randn(256), 0.1 * on.randn(256)], [on.randn(96 * 96, 2), on.randn(96 * 96)]


def denoising(on: Setting) -> Problem:
    """Total variation."""

    def loss(lib: Any, weights: Any, noisy: Any) -> Any:
        (x,) = weights
        down, across = x[:, 1:, :-1] - x[:, :-1, :-1], x[:, :-1, 1:] - x[:, :-1, :-1]
        return ((x - noisy) ** 2).mean() + 0.2 * lib.sqrt(down**2 + across**2 + 1e-3).mean()

    return loss, [on.randn(3, 512, 512)], [on.randn(3, 512, 512)]


def tiny_network(on: Setting) -> Problem:
    def loss(lib: Any, weights: Any, inputs: Any, targets: Any) -> Any:
        hidden = lib.sigmoid(lib.linear(inputs, *weights[:2]))
        return ((lib.sigmoid(lib.linear(hidden, *weights[2:])) - targets) ** 2).mean()

    return loss, layers(on, 2, 5, 1), [on.randn(4, 2), on.randn(4, 1)]


def ode_solver(on: Setting) -> Problem:
    """Ten steps of the midpoint rule, through a small network."""

    def loss(lib: Any, weights: Any, state: Any, end: Any) -> Any:
        def slope(y: Any) -> Any:
            return lib.linear(lib.tanh(lib.linear(y, *weights[:2])), *weights[2:])

        for _ in range(10):
            state = state + 0.1 * slope(state + 0.05 * slope(state))
        return ((state - end) ** 2).mean()

    return loss, layers(on, 2, 16, 2), [on.randn(8, 2), on.randn(8, 2)]


def policy_update(on: Setting) -> Problem:
    def loss(lib: Any, weights: Any, states: Any, actions: Any, old: Any, advantages: Any) -> Any:
        chosen, entropy = lib.log_chances(lib.linear(lib.tanh(lib.linear(states, *weights[:2])), *weights[2:]), actions)
        ratio = lib.exp(chosen - old)
        return -lib.minimum(ratio * advantages, lib.clip(ratio, 0.8, 1.2) * advantages).mean() - 0.01 * entropy.mean()

    data = [on.randn(64, 8), on.labels(4, 64), 0.1 * on.randn(64) - math.log(4), on.randn(64)]
    return loss, layers(on, 8, 32, 4), data


_RATE, _MOST_NORM = 1e-4, 0.5


def step_of(problem: Callable[[Setting], Problem], uses_adam: bool, clips: bool, on: Setting) -> Step:
    torch, (loss_of, weights, data) = on.torch, problem(on)
    lib, weights = pytorch_words(torch), [weight.requires_grad_() for weight in weights]
    optimizer = (torch.optim.Adam if uses_adam else torch.optim.SGD)(weights, _RATE)

    def update(*batch: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(lib, weights, *batch)
        loss.backward()
        if clips:
            torch.nn.utils.clip_grad_norm_(weights, _MOST_NORM)
        optimizer.step()
        return loss.detach()

    compiled = on.whole_step(update)

    def step() -> Sequence[Any]:
        return [compiled(*data)]

    step.weights = weights
    return step


def jax_step_of(problem: Callable[[Setting], Problem], uses_adam: bool, clips: bool, on: Setting) -> Step:
    import jax

    loss_of, *tensors = problem(on)
    weights, data = ([jax.numpy.array(each.numpy()) for each in group] for group in tensors)
    zeros = [[jax.numpy.zeros_like(each) for each in weights] for _ in range(2)]
    state = (weights, *zeros, jax.numpy.zeros(())) if uses_adam else (weights,)

    # Letting a large step reuse its state's memory is faster. For a tiny one it is not.
    @functools.partial(jax.jit, donate_argnums=(0,) * (sum(each.size for each in weights) > 10_000))
    def update(state: Any, *batch: Any) -> Any:
        loss, grads = jax.value_and_grad(functools.partial(loss_of, jax_words()))(state[0], *batch)
        if clips:
            norm = jax.numpy.sqrt(sum((grad**2).sum() for grad in grads))
            grads = [grad * jax.numpy.minimum(_MOST_NORM / (norm + 1e-6), 1) for grad in grads]
        if not uses_adam:
            return loss, ([weight - _RATE * grad for weight, grad in zip(state[0], grads, strict=True)],)
        count = state[3] + 1
        means = [0.9 * mean + 0.1 * grad for mean, grad in zip(state[1], grads, strict=True)]
        squares = [0.999 * square + 0.001 * grad**2 for square, grad in zip(state[2], grads, strict=True)]
        moved = [
            weight - _RATE / (1 - 0.9**count) * mean / (jax.numpy.sqrt(square / (1 - 0.999**count)) + 1e-8)
            for weight, mean, square in zip(state[0], means, squares, strict=True)
        ]
        return loss, (moved, means, squares, count)

    def step() -> Sequence[Any]:
        nonlocal state
        loss, state = update(state, *data)
        return [loss.block_until_ready()]

    return step


def workload(
    title: str, problem: Callable[[Setting], Problem], uses_adam: bool = True, clips: bool = False
) -> Workload:
    given = problem, uses_adam, clips
    return Workload(title, functools.partial(step_of, *given), in_jax=functools.partial(jax_step_of, *given))


FUSABLE = [
    workload("Message passing, 120,000 edges", message_passing),
    workload("Energy of 1,500 particles", particles),
    workload("Diffusion stencil, 384x384", stencil),
    workload("Periodic waves, 128x1024", waves),
    workload("Volume rendering, 4,096 rays", volume_rendering),
    workload("Gaussian mixture, 8,192 points", mixture),
    workload("Matrix factorisation, with clipping", factorisation, clips=True),
    workload("Splatting 256 blobs", splatting),
    workload("Total variation, 3x512x512", denoising),
]
TINY = [
    workload("2-5-1 network", tiny_network, uses_adam=False),
    workload("Unrolled ODE solver", ode_solver),
    workload("Policy update, with clipping", policy_update, clips=True),
]
