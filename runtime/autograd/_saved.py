"""Tensors that Python saves for a backward pass: a Function's, and any that saved-tensor hooks have packed."""

from _thread import _local
from collections.abc import Callable
from typing import Any

from .. import _C, _ops
from .._node import Node
from .._tensor import Tensor
from ._watching import listen, stop_listening

Hooks = tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]]


class _PerThread(_local):
    def __init__(self) -> None:
        self.hooks: list[Hooks] = []


_thread = _PerThread()


def push_hooks(hooks: Hooks) -> None:
    _thread.hooks.append(hooks)
    listen("pack", _pack_for_core)


def pop_hooks() -> None:
    _thread.hooks.pop()
    stop_listening("pack", _pack_for_core)


def with_history(tensor: Tensor, node: Node | None, index: int) -> Tensor:
    """The same memory and tangents, as output `index` of `node`."""
    result = _C.adopt_tangents(tensor.detach(), _C.tangents_of(tensor))
    if node is not None:
        _C.set_history(result, node, index, False)
    return result


def tensor_on_edge(node: Any, index: int) -> Tensor:
    """A tensor of no memory, in the place of output `index` of `node`."""
    shape, dtype, device = node._input_metadata[index]
    return with_history(_ops.zeros((), dtype=dtype, device=device).expand(shape), node, index)


class Kept:
    """A tensor as it is. Calling this gives it back, unless it has been changed in place."""

    __slots__ = ("name", "owner", "tensor", "version")

    def __init__(self, tensor: Tensor, owner: str, name: str) -> None:
        self.tensor, self.version, self.owner, self.name = tensor, tensor._version, owner, name

    def __call__(self) -> Tensor:
        _C.check_version(self.owner, self.name, self.tensor, self.version)
        return self.tensor


class Packed:
    """What a pack hook made of a tensor. Calling this unpacks it, and gives it the history that it had."""

    __slots__ = ("_edge", "_packed", "_tangents", "_unpack", "_version", "dtype", "shape")

    def __init__(self, tensor: Tensor, hooks: Hooks) -> None:
        pack, self._unpack = hooks
        self.shape, self.dtype, self._edge = tensor.shape, tensor.dtype, _C.gradient_edge(tensor)
        self._tangents = _C.tangents_of(tensor)
        version, grad_was_enabled = tensor._version, _C.swap_grad_mode(False)
        try:
            self._packed = pack(tensor)
        finally:
            _C.swap_grad_mode(grad_was_enabled)
        if tensor._version != version:
            raise RuntimeError("A saved tensor pack hook is modifying its input in place; it must leave it as it is.")
        self._version = self._packed._version if isinstance(self._packed, Tensor) else None

    def __call__(self) -> Tensor:
        if self._version is not None:
            _C.check_version("A pack hook", "its result", self._packed, self._version)
        tensor = self._unpack(self._packed)
        if not isinstance(tensor, Tensor):
            raise TypeError(f"an unpack hook must return a Tensor, not {type(tensor).__name__}")
        if tensor.shape != self.shape:
            raise RuntimeError(f"an unpack hook returned shape {list(tensor.shape)} for a saved {list(self.shape)}")
        return with_history(_C.adopt_tangents(tensor.detach().to(self.dtype), self._tangents), *self._edge)


class PackedList(tuple[Packed | None, ...]):
    def __call__(self) -> tuple[Tensor | None, ...]:
        return tuple(None if item is None else item() for item in self)


def save(tensor: Tensor, owner: str, name: str) -> Kept | Packed:
    hooks = _thread.hooks
    return Packed(tensor, hooks[-1]) if hooks else Kept(tensor, owner, name)


def _pack_for_core(value: Tensor | tuple[Tensor | None, ...]) -> Packed | PackedList | None:
    if not _thread.hooks:
        return None
    if isinstance(value, Tensor):
        return Packed(value, _thread.hooks[-1])
    return PackedList(None if item is None else Packed(item, _thread.hooks[-1]) for item in value)
