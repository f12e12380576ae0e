"""`vjp`."""

from collections.abc import Callable
from typing import Any

from .. import _C
from .._tensor import Tensor
from .._tree import leaves_like
from ._level import Level


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from its cotangents to a tuple of the primals' cotangents; then any `aux`."""
    level = Level("vjp", lambda own: func(*own), primals, has_aux)
    if not level.outputs or not all(isinstance(x, Tensor) and x.dtype._has_gradients for x in level.outputs):
        raise RuntimeError("vjp: Expected the function to return only floating-point Tensors, and at least one")

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = leaves_like(level.output, cotangents, "the cotangents and the function's output")
        if create_graph is None:
            tracked = level.is_nested or any(isinstance(seed, Tensor) and seed.requires_grad for seed in seeds)
            create_graph = tracked and _C.is_grad_enabled()
        return level.pull_back(seeds, retain_graph, create_graph)

    output = level.release(level.output)
    return (output, pull_back, level.release(level.aux)) if has_aux else (output, pull_back)
