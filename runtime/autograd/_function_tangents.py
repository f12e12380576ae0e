"""Forward mode through a Function: its `jvp`, called once for each level at which an argument has a tangent."""

from collections.abc import Sequence
from typing import Any

from .. import _C, _ops
from .._tensor import Tensor
from ._context import FunctionCtx
from .forward_ad import _only_levels_outside


def tangents_by_level(args: Sequence[Any], levels: int) -> list[list[Tensor | None]]:
    return [[_C.get_tangent(x, level) if isinstance(x, Tensor) else None for x in args] for level in range(levels)]


def pass_tangents_on(
    ctx: FunctionCtx, args: Sequence[Any], given: list[list[Tensor | None]], outputs: Sequence[Any]
) -> None:
    for level, tangents in enumerate(given):
        if any(tangent is not None for tangent in tangents):
            with _only_levels_outside(level):
                _pass_on(ctx, args, tangents, outputs, level)


def _pass_on(
    ctx: FunctionCtx, args: Sequence[Any], tangents: Sequence[Tensor | None], outputs: Sequence[Any], level: int
) -> None:
    # `jvp` may write into what it is given, and other tensors share these tangents.
    own = [
        tangent.clone()
        if tangent is not None
        else _ops.zeros_like(x)
        if isinstance(x, Tensor) and ctx._materializes_grads
        else None
        for x, tangent in zip(args, tangents, strict=True)
    ]
    ctx._in_jvp = True
    try:
        returned = ctx._forward_cls.jvp(ctx, *own)
    finally:
        ctx._in_jvp = False
    found = returned if isinstance(returned, tuple) else (returned,)
    if len(found) != len(outputs):
        name = ctx._forward_cls.__name__
        raise RuntimeError(
            f"{name}.jvp returned an invalid number of tangents (expected {len(outputs)}, got {len(found)})"
        )
    for output, tangent in zip(outputs, found, strict=True):
        if (
            not isinstance(output, Tensor)
            or not output.dtype._has_gradients
            or id(output) in map(id, ctx._non_differentiable)
        ):
            continue
        tangent = _ops.zeros_like(output) if tangent is None else tangent
        converted = tangent.to(output.dtype) if isinstance(tangent, Tensor) else tangent
        _C.set_tangent(output, level, converted, id(output) in map(id, ctx._dirty))
