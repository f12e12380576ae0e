"""The hooks around a module's part of a backward pass. Identity Nodes on its inputs and outputs mark that part."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradsmith import _C
from gradsmith._tensor import Tensor
from gradsmith.autograd import Function
from gradsmith.nn.modules._global_hooks import EVERY_MODULE

_Grads = tuple[Tensor | None, ...]
_PARTIAL_GRADIENTS = (
    "register_backward_hook sees only the last op of this module's forward, so grad_input is not its inputs' gradient; "
    "use register_full_backward_hook"
)


class BackwardHookFunction(Function):
    @staticmethod
    def forward(ctx: Any, on_backward: Callable[[_Grads], _Grads], with_zeros: bool, *tensors: Tensor) -> Any:
        ctx.on_backward = on_backward
        ctx.set_materialize_grads(with_zeros)
        ctx.mark_non_differentiable(*(tensor for tensor in tensors if not tensor.requires_grad))
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, None, *ctx.on_backward(grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        return tangents[2:]


def _marked(
    values: tuple[Any, ...], on_backward: Callable[[_Grads], _Grads], with_zeros: bool
) -> tuple[Any, ...] | None:
    """`on_backward` sees, and returns, a gradient for each value. None if no gradient will come."""
    places = [i for i, value in enumerate(values) if isinstance(value, Tensor)]
    if not any(values[i].requires_grad for i in places) or not _C.is_grad_enabled():
        return None
    count = len(values)

    def spread(grads: _Grads) -> _Grads:
        by_place = dict(zip(places, grads, strict=True))
        results = on_backward(tuple(by_place.get(i) for i in range(count)))
        return tuple(results[i] for i in places)

    outputs = BackwardHookFunction.apply(spread, with_zeros, *(values[i] for i in places))
    marked = {i: output for i, output in zip(places, outputs, strict=True) if values[i].requires_grad}
    return tuple(marked.get(i, value) for i, value in enumerate(values))


def _replaced(grads: _Grads, returned: Sequence[Tensor | None] | None) -> _Grads:
    if returned is not None and len(returned) != len(grads):
        raise RuntimeError(f"a backward hook returned {len(returned)} gradients, but {len(grads)} were expected")
    return grads if returned is None else tuple(returned)


def _first_tensor(output: Any) -> Tensor:
    while not isinstance(output, Tensor):
        output = next(x for x in output.values() if isinstance(x, Tensor)) if isinstance(output, Mapping) else output[0]
    return output


class BackwardHooks:
    """For one call of a module."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._before = [*EVERY_MODULE._backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
        self._after: list[Callable[..., Any]] = []
        self._on_last_op: list[Callable[..., Any]] = []
        for owner in (EVERY_MODULE, module):
            hooks = self._on_last_op if owner._is_full_backward_hook is False else self._after
            hooks += owner._backward_hooks.values()
        self._input_count = 0
        self._input_nodes: set[object] = set()
        self._inputs_are_marked = False
        self._grad_output: _Grads | None = None

    @classmethod
    def of(cls, module: Any) -> BackwardHooks | None:
        has_any = any(owner._backward_hooks or owner._backward_pre_hooks for owner in (EVERY_MODULE, module))
        return cls(module) if has_any else None

    def mark_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        marked = _marked(args, self._leave, with_zeros=True) if self._before or self._after else None
        self._input_count, self._inputs_are_marked = len(args), marked is not None
        if self._on_last_op:
            self._input_nodes = {x.grad_fn for x in marked or args if isinstance(x, Tensor) and x.grad_fn}
        return marked or args

    def mark_output(self, output: Any) -> Any:
        if self._before or self._after:
            output = self._marked_output(output)
        if self._on_last_op and (node := _first_tensor(output).grad_fn):
            for hook in self._on_last_op:
                node.register_hook(functools.partial(hook, self._module))
            if not self._input_nodes <= {source for source, _ in node.next_functions}:
                warnings.warn(_PARTIAL_GRADIENTS, FutureWarning, stacklevel=4)
        return output

    def _marked_output(self, output: Any) -> Any:
        if not isinstance(output, Tensor | tuple):
            warnings.warn("full backward hooks run only for an output that is a Tensor or a tuple", stacklevel=5)
        marked = _marked(output if isinstance(output, tuple) else (output,), self._enter, with_zeros=False)
        if marked is None:
            return output
        if not isinstance(output, tuple):
            return marked[0]
        return type(output)(*marked) if hasattr(output, "_fields") else marked

    def _enter(self, grads: _Grads) -> _Grads:
        for hook in self._before:
            grads = _replaced(grads, hook(self._module, grads))
        self._grad_output = grads
        if not self._inputs_are_marked and any(x is not None for x in self._leave((None,) * self._input_count)):
            raise RuntimeError("a backward hook returned a gradient, but none of the module's inputs requires one")
        return grads

    def _leave(self, grads: _Grads) -> _Grads:
        grad_output, self._grad_output = self._grad_output, None
        # A second-order pass can reach the inputs without passing the outputs.
        for hook in self._after if grad_output is not None else ():
            grads = _replaced(grads, hook(self._module, grads, grad_output))
        return grads
