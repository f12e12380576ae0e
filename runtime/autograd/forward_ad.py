"""Forward mode: inside `dual_level()`, a tensor can carry a tangent, which every op passes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .. import _C
from .._tensor import Tensor

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    primal: Tensor
    tangent: Tensor | None


def enter_dual_level() -> int:
    """Levels nest, and the innermost is the one that `make_dual` and `unpack_dual` use."""
    return _C.open_level()


def exit_dual_level(*, level: int | None = None) -> None:
    if level not in (None, _C.visible_levels() - 1):
        raise RuntimeError(f"level {level} is not the innermost forward AD level, so it cannot be exited")
    _C.close_level()


@contextmanager
def dual_level() -> Iterator[int]:
    """The tangents that are made inside it are forgotten when it ends."""
    level = enter_dual_level()
    try:
        yield level
    finally:
        exit_dual_level(level=level)


@contextmanager
def _only_levels_outside(level: int) -> Iterator[None]:
    visible = _C.show_levels(level)
    try:
        yield
    finally:
        _C.show_levels(visible)


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A copy of `tensor` that carries `tangent`."""
    level = _C.visible_levels() - 1 if level is None else level
    if level < 0:
        raise RuntimeError("Trying to create a dual Tensor for forward AD but no level exists; use dual_level()")
    for name, value in (("primal", tensor), ("tangent", tangent)):
        if not isinstance(value, Tensor):
            raise TypeError(f"the {name} must be a Tensor, not {type(value).__name__}")
        if not value.dtype._has_gradients:
            raise ValueError(f"Expected the {name} to be floating point, but got {value.dtype}")
    if _C.get_tangent(tensor, level) is not None or _C.get_tangent(tangent, level) is not None:
        raise RuntimeError("Making a dual Tensor from one that already has a tangent at this level is not supported")
    dual = tensor.clone()
    _C.set_tangent(dual, level, tangent.to(tensor.dtype), False)
    return dual


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A tensor's value without its tangent, and that tangent, which is None if it has none."""
    level = _C.visible_levels() - 1 if level is None else level
    tangent = _C.get_tangent(tensor, level) if level >= 0 and not _C.is_inference_mode_enabled() else None
    if tangent is None:
        return UnpackedDualTensor(tensor, None)
    # Both are copies, because tensors share their tangents and a change to one must not reach the others.
    with _only_levels_outside(level):
        return UnpackedDualTensor(tensor.clone(), tangent.clone())
