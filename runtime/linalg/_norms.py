"""Norms of vectors and matrices."""

import math
from collections.abc import Sequence

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import distinct_dims, movedim
from gradsmith._tensor.spellings import also_spelled
from gradsmith.linalg._factorisations import check_matrices, svdvals
from gradsmith.linalg._solving import inv_ex


def _widened(input: Tensor, dtype: _dtypes.dtype | None) -> Tensor:
    if dtype is not None and not (input.dtype._has_gradients and _ops.promote_types(input.dtype, dtype) is dtype):
        raise RuntimeError(f"a norm's input must be a float that converts to {dtype} without narrowing: {input.dtype}")
    return input if dtype is None else input.to(dtype)


@also_spelled
@like_an_op
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: _dtypes.dtype | None = None,
) -> Tensor:
    """The norm of all the elements, or of those along `dim`."""
    return _ops._vector_norm(_widened(x, dtype), ord, dim, keepdim)


@like_an_op
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: _dtypes.dtype | None = None,
) -> Tensor:
    """The Frobenius or nuclear norm, or the one that a vector norm induces. A negative `ord` takes the smallest."""
    check_matrices("matrix_norm", input)
    dims = distinct_dims(dim, input.ndim)
    if len(dims) != 2:
        raise RuntimeError(f"linalg.matrix_norm: dim must be a 2-tuple. Got {dim}")
    if ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm: Order {ord} not supported.")
    A = movedim(_widened(input, dtype), dims, (-2, -1))
    if isinstance(ord, str):
        result = _ops._vector_norm(A, 2, (-2, -1)) if ord == "fro" else svdvals(A).sum(-1)
    else:
        sizes = svdvals(A) if abs(ord) == 2 else A.abs().sum(-2 if abs(ord) == 1 else -1)
        result = sizes.amin(-1) if ord < 0 else sizes.amax(-1) if sizes.shape[-1] else sizes.sum(-1)
    return result.view(_ops._kept_sizes(input.shape, dims)) if keepdim else result


@like_an_op
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: _dtypes.dtype | None = None,
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With neither `ord` nor `dim`, the 2-norm of all."""
    dims = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else (dim,)
    if len(dims) not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(f"linalg.norm: a norm with an order or a dim is over 1 or 2 dimensions, not {len(dims)}")
    if ord is not None and (isinstance(ord, str) or len(dims) == 2):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@like_an_op
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number: a matrix's norm times its inverse's."""
    if p is None or p in (2, -2):
        values = svdvals(input)
        if not values.shape[-1]:
            return values.sum(-1)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = inv_ex(input)
    return (matrix_norm(input, p) * matrix_norm(inverse, p)).masked_fill(info != 0, math.inf)
