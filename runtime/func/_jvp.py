"""`jvp`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import _C, _ops
from .._tensor import Tensor
from .._tree import leaves, leaves_like, map_leaves, with_leaves
from ..autograd.forward_ad import dual_level, make_dual, unpack_dual


@contextmanager
def _outside_inference_mode() -> Iterator[None]:
    """A transform's result does not depend on the modes around it. Grad mode stays as it is."""
    outer = _C.swap_inference_mode(False)
    try:
        yield
    finally:
        _C.swap_inference_mode(outer)


def jvp(
    func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative along `tangents`, by forward mode; then any `aux`."""
    if not isinstance(primals, tuple):
        raise RuntimeError(
            f"jvp: Expected primals to be a tuple, as in jvp(f, (x,), (v,)), not {type(primals).__name__}"
        )
    inputs, directions = leaves(primals), leaves_like(primals, tangents, "the primals and the tangents")
    if not inputs or not all(isinstance(value, Tensor) for value in (*inputs, *directions)):
        raise RuntimeError("jvp: Expected the primals and the tangents to hold only Tensors, and at least one")
    with _outside_inference_mode(), dual_level():
        returned = func(*with_leaves(primals, map(make_dual, inputs, directions)))
        if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
            raise RuntimeError("jvp: with has_aux=True, the function must return a tuple (output, aux)")
        output, aux = returned if has_aux else (returned, None)
        if not leaves(output) or not all(isinstance(value, Tensor) for value in leaves(output)):
            raise RuntimeError("jvp: Expected the function to return only Tensors, and at least one")
        pairs = [unpack_dual(value) for value in leaves(output)]
        aux = map_leaves(lambda value: unpack_dual(value).primal if isinstance(value, Tensor) else value, aux)
    if strict and any(tangent is None for _, tangent in pairs):
        raise RuntimeError("jvp: an output is independent of the inputs, which strict=True does not allow")
    values = with_leaves(output, (primal for primal, _ in pairs))
    found = with_leaves(output, (_ops.zeros_like(primal) if tangent is None else tangent for primal, tangent in pairs))
    return (values, found, aux) if has_aux else (values, found)
