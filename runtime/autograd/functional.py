"""Jacobians, Hessians and their products with vectors, for functions of a tensor or a tuple of tensors.

With `create_graph` the results can be differentiated in turn. With `strict`, a result that is zero only because an
output does not depend on an input is an error.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _ops
from .._batching.levels import for_each_row
from .._tensor import Tensor
from ._passes import grad
from .forward_ad import dual_level, make_dual, unpack_dual
from .grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]


def _as_tuple(value: Any, what: str) -> _Tensors:
    tensors = value if isinstance(value, tuple) else (value,)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"the {what} must be a Tensor or a tuple of Tensors, but there is a {type(tensor).__name__}"
            )
    return tensors


def _like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


class _Call:
    """`func`, run on inputs that have Nodes of their own, so that no other use of those tensors is counted."""

    def __init__(self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.given, self.create_graph, self.strict = inputs, create_graph, strict
        self.inputs = tuple(
            _ops.alias(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _as_tuple(inputs, "inputs")
        )
        self.returned = func(*self.inputs)
        self.outputs = _as_tuple(self.returned, "outputs of the function")

    def pull_back(self, outputs: _Tensors, inputs: _Tensors, seeds: Sequence[Any], create_graph: bool) -> _Tensors:
        live = [i for i, output in enumerate(outputs) if output.requires_grad]
        if self.strict and len(live) < len(outputs):
            raise RuntimeError("An output of the function, or a gradient, is independent of the inputs (strict=True)")
        roots, grads = [outputs[i] for i in live], [seeds[i] for i in live]
        results = grad(roots, inputs, grads, retain_graph=True, create_graph=create_graph, allow_unused=True)
        for index, result in enumerate(results):
            if self.strict and result is None:
                raise RuntimeError(f"The function, or its gradient, is independent of input {index} (strict=True)")
            if self.strict and create_graph and not result.requires_grad:
                raise RuntimeError(f"The derivative is independent of input {index} (strict=True, with create_graph)")
        return tuple(
            _ops.zeros_like(x, requires_grad=create_graph) if result is None else result
            for x, result in zip(inputs, results, strict=True)
        )

    def push_forward(self, outputs: _Tensors, vectors: Sequence[Any]) -> _Tensors:
        """A pull-back is linear in its seeds, so its own pull-back is the product with the Jacobian."""
        seeds = tuple(_ops.zeros_like(output, requires_grad=True) for output in outputs)
        return self.pull_back(self.pull_back(outputs, self.inputs, seeds, True), seeds, vectors, self.create_graph)

    def gradient(self) -> _Tensors:
        if isinstance(self.returned, tuple) or self.returned.numel() != 1:
            raise RuntimeError("the function must return a single Tensor with a single element")
        return self.pull_back(self.outputs, self.inputs, (None,), True)

    def finish(self, model: Any, tensors: _Tensors) -> Any:
        return _like(model, tensors if self.create_graph else [tensor.detach() for tensor in tensors])

    def _row(self, output: Tensor, seed: Tensor) -> _Tensors:
        return self.pull_back((output,), self.inputs, (seed,), self.create_graph)

    def blocks(self, outputs: _Tensors, model: Any, vectorize: bool) -> Any:
        by_output = []
        for output in outputs:
            flat = output.reshape(-1)
            rows = _for_each_unit(functools.partial(self._row, flat), flat, vectorize)
            blocks = tuple(
                (rows[k] if rows else x.new_zeros(0)).reshape((*output.shape, *x.shape))
                for k, x in enumerate(self.inputs)
            )
            by_output.append(self.finish(self.given, blocks))
        return _like(model, by_output)


def _for_each_unit(function: Callable[[Tensor], Sequence[Tensor]], like: Tensor, vectorize: bool) -> list[Tensor]:
    """Each result, stacked over the unit vectors that have this tensor's form. Nothing, if it is empty."""
    count = like.numel()
    if vectorize and count:
        return for_each_row(function, _ops.eye(count, dtype=like.dtype, device=like.device).view(count, *like.shape))
    rows = []
    for position in range(count):
        unit = like.new_zeros(count)
        unit[position] = 1
        rows.append(function(unit.view(like.shape)))
    return [_ops.stack(results) for results in zip(*rows, strict=True)]


def _forward_jacobian(func: Callable[..., Any], given: Any, vectorize: bool) -> Any:
    """As in PyTorch, the result keeps any graph that it has."""
    inputs = _as_tuple(given, "inputs")
    returned: Any = None

    def push(k: int, direction: Tensor) -> list[Tensor]:
        nonlocal returned
        with dual_level():
            returned = func(*inputs[:k], make_dual(inputs[k], direction), *inputs[k + 1 :])
            pairs = map(unpack_dual, _as_tuple(returned, "outputs of the function"))
            return [_ops.zeros_like(primal) if found is None else found for primal, found in pairs]

    columns = [_for_each_unit(functools.partial(push, k), x, vectorize) for k, x in enumerate(inputs)]
    if returned is None:
        returned = func(*inputs)
    by_output = []
    for i, output in enumerate(_as_tuple(returned, "outputs of the function")):
        blocks = [
            (own[i].movedim(0, -1) if own else output.new_zeros(0)).reshape((*output.shape, *x.shape))
            for x, own in zip(inputs, columns, strict=True)
        ]
        by_output.append(_like(given, blocks))
    return _like(returned, by_output)


def _vectors(v: Any, partners: _Tensors) -> _Tensors:
    if v is None:
        if len(partners) != 1 or partners[0].numel() != 1:
            raise RuntimeError("The vector v can only be None where it would be a single Tensor with a single element")
        return (_ops.ones_like(partners[0]),)
    vectors = _as_tuple(v, "vector v")
    if len(vectors) != len(partners):
        raise RuntimeError(f"v is a tuple of invalid length: should be {len(partners)} but got {len(vectors)}")
    for vector, partner in zip(vectors, partners, strict=True):
        if vector.shape != partner.shape:
            raise RuntimeError(f"v has invalid size: should be {list(partner.shape)} but got {list(vector.shape)}")
    return vectors


def _check_strategy(strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(f'the strategy must be "reverse-mode" or "forward-mode", not {strategy!r}')
    if strategy == "forward-mode" and strict:
        raise RuntimeError('`strict=True` and the "forward-mode" strategy are not supported together')
    if vectorize and strict:
        raise RuntimeError("`strict=True` and `vectorize=True` are not supported together")


@enable_grad()
def vjp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `v` times its Jacobian."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.pull_back(call.outputs, call.inputs, _vectors(v, call.outputs), create_graph)
    return call.finish(call.returned, call.outputs), call.finish(inputs, product)


@enable_grad()
def jvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Jacobian times `v`. It takes two backward passes; `func.jvp` takes none."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.push_forward(call.outputs, _vectors(v, call.inputs))
    return call.finish(call.returned, call.outputs), call.finish(call.returned, product)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and each input, a tensor of shape `output.shape + input.shape`.

    It takes a backward pass for each element of the outputs or, with `strategy="forward-mode"`, a forward pass for each
    element of the inputs. With `vectorize`, the passes for one tensor run as one batch.
    """
    _check_strategy(strategy, vectorize, strict)
    if strategy == "forward-mode":
        return _forward_jacobian(func, inputs, vectorize)
    call = _Call(func, inputs, create_graph, strict)
    return call.blocks(call.outputs, call.returned, vectorize)


@enable_grad()
def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of the gradient of a function with a one-element result."""
    _check_strategy(outer_jacobian_strategy, vectorize, strict)
    if outer_jacobian_strategy == "forward-mode":

        def gradient(*duals: Tensor) -> Any:
            # Detaching would drop the tangents, so inputs that need no gradient are cloned into new leaves.
            own = tuple(x if x.requires_grad else x.clone().requires_grad_() for x in duals)
            return _like(inputs, _Call(func, own, True, False).gradient())

        return _forward_jacobian(gradient, inputs, vectorize)
    call = _Call(func, inputs, create_graph, strict)
    return call.blocks(call.gradient(), inputs, vectorize)


@enable_grad()
def vhp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `v` times its Hessian. For a smooth function this is `hvp`, with one pass fewer."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.pull_back(call.gradient(), call.inputs, _vectors(v, call.inputs), create_graph)
    return call.finish(call.returned, call.outputs), call.finish(inputs, product)


@enable_grad()
def hvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Hessian times `v`."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.push_forward(call.gradient(), _vectors(v, call.inputs))
    return call.finish(call.returned, call.outputs), call.finish(inputs, product)
