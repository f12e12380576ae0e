"""The `ctx` of a Function, which is also its Node in the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from .. import _C, _ops
from .._device import device_of
from .._node import Node
from .._tensor import Tensor
from ._saved import Kept, Packed, save, with_history

if TYPE_CHECKING:
    from .function import Function


def _tensors(method: str, values: tuple[Any, ...], *, or_none: bool) -> tuple[Any, ...]:
    for index, value in enumerate(values):
        if not isinstance(value, Tensor) and not (or_none and value is None):
            raise TypeError(f"{method} can only take tensors, but argument {index} is of type {type(value).__name__}")
    return values


class FunctionCtx(Node):
    """Carries what a Function's `forward` wants its `backward` to know. Any attribute can be set on it."""

    __module__ = "gradsmith.autograd.function"

    needs_input_grad: tuple[bool, ...]
    """For each argument of `apply`, whether it is a tensor that requires grad."""

    _forward_cls: ClassVar[type[Function]]
    _input_is_tensor: tuple[bool, ...] = ()
    _output_is_tensor: tuple[bool, ...] = ()
    _to_save: tuple[Tensor | None, ...] = ()
    _to_save_for_forward: tuple[Tensor | None, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()
    _materializes_grads = True
    _in_jvp = False
    _in_selective_pass = False
    # Each saved tensor, with its place among the outputs if it is one. None once a backward pass has freed them.
    _kept: tuple[tuple[Kept | Packed | None, int | None], ...] | None = ()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. Unlike attributes, they are checked for in-place changes, and freed."""
        self._to_save = _tensors("save_for_backward", tensors, or_none=True)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` inside `jvp`."""
        self._to_save_for_forward = _tensors("save_for_forward", tensors, or_none=True)

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that `forward` changed in place. Each must also be returned."""
        self._dirty = _tensors("mark_dirty", tensors, or_none=False)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that have no gradient. `backward` still takes an argument for each."""
        self._non_differentiable = _tensors("mark_non_differentiable", tensors, or_none=False)

    def set_materialize_grads(self, value: bool) -> None:
        """Whether the gradient of an unused output arrives as zeros, which is the default, or as None."""
        self._materializes_grads = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors that `save_for_backward` was given."""
        if self._in_jvp:
            return self._to_save_for_forward
        kept = self._kept
        if kept is None:
            raise RuntimeError(
                f"Trying to backward through the graph a second time: {type(self).__name__} freed its saved tensors "
                "after the first pass. Pass retain_graph=True to the first backward() or grad() to keep them."
            )
        return tuple(
            [None if item is None else item() if at is None else with_history(item(), self, at) for item, at in kept]
        )

    def name(self) -> str:
        return type(self).__name__

    def _keep_saved(self, outputs: tuple[Any, ...]) -> None:
        """An output is saved without its history, or it would keep its own Node alive."""
        kept: list[tuple[Kept | Packed | None, int | None]] = []
        places = {id(output): index for index, output in enumerate(outputs)}
        for index, tensor in enumerate(self._to_save):
            if tensor is None:
                kept.append((None, None))
                continue
            place = places.get(id(tensor)) if tensor.requires_grad else None
            bare = tensor if place is None else with_history(tensor, None, 0)
            kept.append((save(bare, type(self).__name__, f"tensor {index}"), place))
        self._kept = tuple(kept)

    # The engine calls the next two.

    def _run_backward(self, grads: tuple[Tensor | None, ...], selective: bool) -> tuple[Any, ...]:
        if self._materializes_grads and any(grad is None for grad in grads):
            grads = tuple(
                _ops.zeros(shape, dtype=dtype, device=device_of(code)) if grad is None and is_tensor else grad
                for grad, is_tensor, (shape, dtype, code) in zip(
                    grads, self._output_is_tensor, self._output_forms(), strict=True
                )
            )
        self._in_selective_pass = selective
        returned = self._forward_cls._backward_method()(self, *grads)
        results, count = returned if isinstance(returned, tuple) else (returned,), len(self._input_is_tensor)
        if len(results) != count and (len(results) < count or any(extra is not None for extra in results[count:])):
            raise RuntimeError(
                f"function {type(self).__name__} returned an incorrect number of gradients (expected {count}, got "
                f"{len(results)}); backward returns one for each argument of forward"
            )
        of_tensors = []
        for index, is_tensor in enumerate(self._input_is_tensor):
            if is_tensor and not isinstance(results[index], Tensor | None):
                raise RuntimeError(
                    f"function {type(self).__name__} must return Tensors or None, not {type(results[index]).__name__}"
                )
            if is_tensor:
                of_tensors.append(results[index])
            elif results[index] is not None:
                raise RuntimeError(
                    f"function {type(self).__name__} returned a gradient different than None at position "
                    f"{index + 1}, but the corresponding forward input was not a Tensor"
                )
        return tuple(of_tensors)

    def _release_saved(self) -> None:
        if self._kept:
            self._kept = None

    # What a Node shows of itself

    def _stored(self) -> dict[str, Any]:
        if self._kept is None:
            return {"tensors": ...}
        return {
            f"tensor {index}": item.tensor if isinstance(item, Kept) else item
            for index, (item, _) in enumerate(self._kept)
            if item is not None
        }

    def _edge_names(self) -> list[str]:
        return [f"input {index}" for index, is_tensor in enumerate(self._input_is_tensor) if is_tensor]


class _UnlessSet:
    """A property that an instance's attribute overrides."""

    def __init__(self, read: Callable[[FunctionCtx], Any]) -> None:
        self._read = read

    def __get__(self, node: FunctionCtx | None, owner: type) -> Any:
        return self if node is None else self._read(node)


def _source_of(node: FunctionCtx) -> str | None:
    import inspect

    try:
        return inspect.getsource(node._forward_cls)
    except (OSError, TypeError):
        return None


def _code_of(node: FunctionCtx, field: str) -> Any:
    import inspect

    return getattr(getattr(inspect.unwrap(node._forward_cls._backward_method()), "__code__", None), field, None)


# Programs are free to set attributes of these names on ctx.
_SHOWN: dict[str, Callable[[FunctionCtx], Any]] = {
    "formula": lambda node: dict.fromkeys(node._edge_names(), f"{node._forward_cls.__name__}.backward"),
    "saved": lambda node: {f"tensor {index}": tensor for index, tensor in enumerate(node.saved_tensors)},
    "source": _source_of,
    "file": lambda node: _code_of(node, "co_filename"),
    "line": lambda node: _code_of(node, "co_firstlineno"),
    "metadata": lambda node: _C.table_of(node, "metadata"),
}
for _name, _read in _SHOWN.items():
    setattr(FunctionCtx, _name, _UnlessSet(_read))
