"""The smallest workloads again, each as one jitted function. They draw the same data as their twins in steps.py."""

from collections.abc import Sequence
from typing import Any

from timing import Setting, Step


def _arrays(*tensors: Any) -> list[Any]:
    import jax

    return [jax.numpy.array(tensor.detach().numpy()) for tensor in tensors]


def pointwise_chain(on: Setting) -> Step:
    import jax

    arrays = _arrays(*(on.randn(16) for _ in range(4)))

    def chain(x: Any, scale: Any, shift: Any) -> Any:
        for _ in range(5):
            x = jax.numpy.tanh(x * scale + shift) - 0.5 * jax.nn.sigmoid(x)
        return x

    @jax.jit
    def both_ways(x: Any, scale: Any, shift: Any, upstream: Any) -> Sequence[Any]:
        result, pull_back = jax.vjp(chain, x, scale, shift)
        return result, *pull_back(upstream)

    def step() -> Sequence[Any]:
        results = both_ways(*arrays)
        results[0].block_until_ready()
        return results

    return step


def tiny_network(on: Setting) -> Step:
    import jax

    weights = _arrays(*on.torch.nn.Linear(2, 5).parameters(), *on.torch.nn.Linear(5, 1).parameters())
    data = _arrays(on.randn(4, 2), on.randn(4, 1))

    def loss_of(weights: Any, inputs: Any, targets: Any) -> Any:
        hidden = jax.nn.sigmoid(inputs @ weights[0].T + weights[1])
        return ((jax.nn.sigmoid(hidden @ weights[2].T + weights[3]) - targets) ** 2).mean()

    @jax.jit
    def update(weights: Any, inputs: Any, targets: Any) -> Any:
        loss, grads = jax.value_and_grad(loss_of)(weights, inputs, targets)
        return loss, [weight - 0.3 * grad for weight, grad in zip(weights, grads, strict=True)]

    def step() -> Sequence[Any]:
        nonlocal weights
        loss, weights = update(weights, *data)
        return [loss.block_until_ready()]

    return step
