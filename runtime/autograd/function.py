"""Ops whose forward and backward are written in Python."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from .. import _C, _ops
from .._tensor import Tensor
from . import anomaly_mode
from ._context import FunctionCtx
from ._function_batches import apply_rule, innermost_level
from ._function_tangents import pass_tangents_on, tangents_by_level
from ._saved import tensor_on_edge

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class Function:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, *grads)` methods, and call `apply`.

    `backward` takes a gradient for each output and returns one for each argument, None where there is none. If
    `setup_context(ctx, inputs, output)` is defined, `forward` takes no `ctx`.
    """

    _backward_cls: ClassVar[type[FunctionCtx]]
    generate_vmap_rule: ClassVar[bool] = False
    """It need not be set: with no `vmap` method, `forward` and `backward` are batched op by op."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        doc = f"The Node of {cls.__name__}. Its gradients are what {cls.__name__}.backward returns."
        members = {"_forward_cls": cls, "__module__": cls.__module__, "__doc__": doc}
        cls._backward_cls = type(f"{cls.__name__}Backward", (FunctionCtx,), members)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called through an instance; use {type(self).__name__}.apply(...)")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the outputs. Nothing inside it is recorded."""
        raise NotImplementedError("You must implement the forward function for custom autograd.Function.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fills `ctx` after a `forward` that does not take it."""
        raise NotImplementedError("setup_context is not implemented.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Turns the outputs' gradients into the arguments' gradients."""
        raise NotImplementedError("You must implement either the backward or vjp method of an autograd.Function.")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Turns the arguments' tangents into the outputs' tangents, for forward mode."""
        raise NotImplementedError("You must implement the jvp function of an autograd.Function to use forward mode.")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> Any:
        """Takes whole batches, each along its entry of `in_dims`, and returns the outputs and their `out_dims`."""
        raise NotImplementedError("This Function has no vmap rule of its own.")

    @classmethod
    def _backward_method(cls) -> Callable[..., Any]:
        if cls.vjp is Function.vjp:
            return cls.backward
        if cls.backward is not Function.backward and cls.backward is not cls.vjp:
            raise RuntimeError(f"{cls.__name__} implements both 'backward' and 'vjp'; keep only one of them")
        return cls.vjp

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and records one Node that will run `backward`."""
        takes_context = cls.setup_context is Function.setup_context
        if kwargs or not takes_context:
            args = _by_position(cls.forward, takes_context, args, kwargs)
        if cls.vmap is not Function.vmap and (level := innermost_level(args)):
            return apply_rule(cls, level, args)
        ctx = _C.function_node(cls._backward_cls, tuple([value for value in args if isinstance(value, Tensor)]))
        ctx._input_is_tensor = tuple([isinstance(value, Tensor) for value in args])
        ctx.needs_input_grad = tuple([isinstance(value, Tensor) and value.requires_grad for value in args])

        levels = _C.visible_levels()
        tangents = tangents_by_level(args, levels) if levels and not _C.is_inference_mode_enabled() else []
        _C.show_levels(0)
        grad_was_enabled = _C.swap_grad_mode(False)
        records = grad_was_enabled and True in ctx.needs_input_grad
        try:
            if takes_context:
                returned = cls.forward(ctx, *args)
            else:
                returned = cls.forward(*args)
                cls.setup_context(ctx, args, returned)
            outputs = _own_outputs(ctx, args, returned if isinstance(returned, tuple) else (returned,))
        finally:
            _C.swap_grad_mode(grad_was_enabled)
            _C.show_levels(levels)

        if records:
            _record(ctx, outputs)
        if tangents:
            pass_tangents_on(ctx, args, tangents, outputs)
        if anomaly_mode.is_anomaly_enabled():
            anomaly_mode._note_function(ctx, args, outputs)
        ctx._to_save = ctx._to_save_for_forward = ctx._dirty = ctx._non_differentiable = ()
        return outputs if isinstance(returned, tuple) else outputs[0]


def _by_position(
    forward: Callable[..., Any], takes_context: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """Gradients are matched to arguments by position. `setup_context` is also shown the defaults."""
    import inspect

    bound = inspect.signature(forward).bind(*(None,) * takes_context, *args, **kwargs)
    if not takes_context or bound.kwargs:
        bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"apply cannot pass keyword-only arguments to forward: {', '.join(bound.kwargs)}")
    return bound.args[takes_context:]


def _is_among(value: object, values: tuple[Any, ...]) -> bool:
    return id(value) in map(id, values)


def _own_outputs(ctx: FunctionCtx, args: tuple[Any, ...], returned: tuple[Any, ...]) -> tuple[Any, ...]:
    """Puts a view in the place of each output whose history belongs to someone else."""
    for tensor in ctx._dirty:
        if not _is_among(tensor, returned):
            raise RuntimeError(
                "Some elements marked as dirty during the forward method were not returned as output. The inputs that "
                "are modified inplace must all be outputs of the Function."
            )
        _C.mark_changed(tensor)
    outputs = list(returned)
    for index, output in enumerate(returned):
        if not isinstance(output, Tensor) or _is_among(output, ctx._dirty):
            continue
        if _is_among(output, ctx._non_differentiable):
            if output.requires_grad or _is_among(output, args):
                outputs[index] = output.detach()
                ctx._non_differentiable += (outputs[index],)
        elif _is_among(output, args) or (output.requires_grad and not _was_made_by(ctx, output)):
            outputs[index] = _ops.alias(output)
    return tuple(outputs)


def _was_made_by(ctx: FunctionCtx, tensor: Tensor) -> bool:
    return tensor.grad_fn is not None and tensor.grad_fn._sequence_nr() > ctx._sequence_nr()


def _record(ctx: FunctionCtx, outputs: tuple[Any, ...]) -> None:
    _C.describe_outputs(ctx, outputs)
    ctx._output_is_tensor = tuple([isinstance(output, Tensor) for output in outputs])
    for index, output in enumerate(outputs):
        if not isinstance(output, Tensor) or not output.dtype._has_gradients:
            continue
        dirty = _is_among(output, ctx._dirty)
        if _is_among(output, ctx._non_differentiable):
            if dirty and output.requires_grad:
                output.detach_()
            continue
        if dirty and output._base is not None and len(outputs) > 1:
            raise RuntimeError("A Function that modifies a view inplace cannot return more than one output.")
        _C.set_history(output, ctx, index, dirty)
    if ctx._to_save:
        ctx._keep_saved(outputs)


class Error(Function):
    """Stands where a `once_differentiable` backward would have left its graph."""

    @staticmethod
    def forward(ctx: Any, results: tuple[Any, ...], *sources: Any) -> Any:
        return tuple(result.detach() if isinstance(result, Tensor) else result for result in results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that records no graph, so that a second derivative raises instead of being silently wrong."""

    @functools.wraps(backward)
    def wrapper(ctx: FunctionCtx, *grads: Any) -> Any:
        grad_was_enabled = _C.swap_grad_mode(False)
        try:
            returned = backward(ctx, *grads)
        finally:
            _C.swap_grad_mode(grad_was_enabled)
        if not grad_was_enabled:
            return returned
        # The results depend on the Function's inputs as well as on the gradients, so both lead to the error.
        edges = [(node, index) for node, index in ctx.next_functions if node is not None]
        inputs = [tensor_on_edge(node, index) for node, index in edges]
        results = Error.apply(returned if isinstance(returned, tuple) else (returned,), *grads, *inputs)
        return results if isinstance(returned, tuple) else results[0]

    return wrapper
