"""Jacobians and Hessians, as `vmap` of a product with each vector of a basis; and `linearize`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _ops
from .._tensor import Tensor
from .._tree import leaves, map_leaves, with_leaves
from ._grad import with_only
from ._jvp import jvp
from ._vjp import vjp
from ._vmap import vmap


def _basis(name: str, tree: Any) -> Any:
    """For each tensor, its part of every unit vector of them all together."""
    tensors = leaves(tree)
    if not tensors or not all(isinstance(each, Tensor) for each in tensors):
        raise RuntimeError(f"{name}: Expected only Tensors, and at least one")
    _refuse_complex(name, tensors)
    counts = [tensor.numel() for tensor in tensors]
    parts = _ops.eye(sum(counts), dtype=tensors[0].dtype, device=tensors[0].device).split(counts, 1)
    return with_leaves(tree, (part.view(sum(counts), *x.shape).to(x) for part, x in zip(parts, tensors, strict=True)))


def _refuse_complex(name: str, tensors: Sequence[Any]) -> None:
    if any(isinstance(each, Tensor) and each.is_complex() for each in tensors):
        raise RuntimeError(f"{name}: Expected all inputs and outputs to be real, but one is complex")


def jacrev(
    func: Callable[..., Any],
    argnums: int | tuple[int, ...] = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """The function that gives `func`'s Jacobian, by one batched backward pass. It suits few outputs."""
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size should be None or greater than 0, not {chunk_size}")

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call, primals = with_only(func, argnums, args, kwargs)
        _refuse_complex("jacrev", leaves(primals))
        output, pull_back, *aux = vjp(call, primals, has_aux=has_aux)
        (rows,) = vmap(pull_back, randomness="same", chunk_size=chunk_size)(_basis("jacrev", output))
        rows = rows if isinstance(argnums, tuple) else rows[0]
        blocks, start = [], 0
        for y in leaves(output):
            own = [each.narrow(0, start, y.numel()).view(y.shape + each.shape[1:]) for each in leaves(rows)]
            blocks.append(with_leaves(rows, own))
            start += y.numel()
        return (with_leaves(output, blocks), *aux) if has_aux else with_leaves(output, blocks)

    return transformed


def jacfwd(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Callable[..., Any]:
    """The function that gives `func`'s Jacobian, by one batched pass in forward mode. It suits few inputs."""

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call, primals = with_only(func, argnums, args, kwargs)
        counts = [x.numel() for x in leaves(primals) if isinstance(x, Tensor)]

        def push(direction: Any) -> Any:
            return jvp(call, (primals,), (direction,), has_aux=has_aux)[1:]

        def blocks(columns: Tensor) -> Any:
            _refuse_complex("jacfwd", [columns])
            pairs = zip(columns.split(counts, -1), leaves(primals), strict=True)
            found = with_leaves(primals, (part.reshape(part.shape[:-1] + x.shape) for part, x in pairs))
            return found if isinstance(argnums, tuple) else found[0]

        found, *aux = vmap(push, 0, -1, randomness)(_basis("jacfwd", primals))
        jacobian = map_leaves(blocks, found)
        return (jacobian, map_leaves(lambda each: each[..., 0], aux[0])) if has_aux else jacobian

    return transformed


def hessian(func: Callable[..., Any], argnums: int | tuple[int, ...] = 0) -> Callable[..., Any]:
    """The function that gives `func`'s second derivatives: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(func, argnums), argnums)


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and a function from tangents to its derivative along them, which does not run `func` again."""
    output, pull_back = vjp(func, *primals)
    _, transposed = vjp(pull_back, map_leaves(_ops.zeros_like, output))
    return output, lambda *tangents: transposed(tangents)[0]
