"""Products that come down to `matmul` or to broadcasting, and the old names of what is now in `linalg`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from gradsmith import _ops, linalg
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import distinct_dims
from gradsmith.linalg._factorisations import check_matrices
from gradsmith.linalg._solving import in_one_batch, solve_in_batches


def addmv_(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """The in-place form of `addmv`."""
    return _overwrite(_ops.addmv, input, mat, vec, beta, alpha)


def addr_(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """The in-place form of `addr`."""
    return _overwrite(_ops.addr, input, vec1, vec2, beta, alpha)


def baddbmm_(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """The in-place form of `baddbmm`."""
    return _overwrite(_ops.baddbmm, input, batch1, batch2, beta, alpha)


def _overwrite(
    function: Callable[..., Tensor], input: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float
) -> Tensor:
    result = function(input, a, b, beta=beta, alpha=alpha)
    if result.dtype is not input.dtype:
        raise RuntimeError(f"{function.__name__}_: the product is {result.dtype}, but the input is {input.dtype}")
    return input.copy_(result)


@like_an_op
def ger(input: Tensor, vec2: Tensor) -> Tensor:
    """The old name of `outer`."""
    return input.outer(vec2)


@like_an_op
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, with the conjugate of the input."""
    return input.conj().dot(other)


@like_an_op
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums products over the last dimension of both."""
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"inner() the last dimension must match, but got shapes {input.shape} and {other.shape}")
    return tensordot(input, other, ([-1], [-1]))


@like_an_op
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] | Tensor = 2) -> Tensor:
    """Sums products over two lists of dimensions, or over the last `dims` of `a` and the first of `b`."""
    pair: Any = (dims.item() if dims.numel() == 1 else dims.tolist()) if isinstance(dims, Tensor) else dims
    if not isinstance(pair, Sequence):
        if not 0 <= pair <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot expects dims from 0 to {min(a.ndim, b.ndim)}, but got dims={pair}")
        pair = range(-pair, 0), range(pair)
    left, right = distinct_dims(pair[0], a.ndim), distinct_dims(pair[1], b.ndim)
    if len(left) != len(right):
        raise RuntimeError("both dimension lists should have same length")
    for i, j in zip(left, right, strict=True):
        if 1 in (a.shape[i], b.shape[j]):
            a, b = a.sum(i, keepdim=True, dtype=a.dtype), b.sum(j, keepdim=True, dtype=b.dtype)
        elif a.shape[i] != b.shape[j]:
            raise RuntimeError(f"contracted dimensions need to match, but they are {a.shape[i]} and {b.shape[j]}")
    a = a.permute([dim for dim in range(a.ndim) if dim not in left] + left)
    b = b.permute(right + [dim for dim in range(b.ndim) if dim not in right])
    rows, depth, columns = a.shape[: a.ndim - len(left)], math.prod(b.shape[: len(left)]), b.shape[len(left) :]
    return (a.reshape(math.prod(rows), depth) @ b.reshape(depth, math.prod(columns))).view(rows + columns)


@like_an_op
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of the input, scaled by it."""
    ndim = max(input.ndim, other.ndim)
    coarse, fine = ((1,) * (ndim - each.ndim) + each.shape for each in (input, other))
    blocks = input.view([n for size in coarse for n in (size, 1)]) * other.view([n for size in fine for n in (1, size)])
    return blocks.reshape([outer * inner for outer, inner in zip(coarse, fine, strict=True)])


@like_an_op
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product, by default along the first dimension of size 3."""
    if dim is None and 3 not in input.shape:
        raise RuntimeError("cross: no dimension of size 3 in input")
    return linalg.cross(input, other, dim=input.shape.index(3) if dim is None else dim)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got a tensor with {input.ndim} dimension(s)")
    return input.diagonal().sum()


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]`, for each output feature `k`."""
    if input1.shape[:-1] != input2.shape[:-1] or weight.shape[1:] != (input1.size(-1), input2.size(-1)):
        raise RuntimeError(f"bilinear(): inputs {input1.shape} and {input2.shape} do not fit a weight {weight.shape}")
    return _ops._bilinear(input1, input2, weight, bias)


@like_an_op
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, which is NaN where that is negative."""
    check_matrices("slogdet", input, square=True)
    return _ops._real_log_determinant(input)


@like_an_op
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """The old name of `linalg.cholesky`."""
    return linalg.cholesky(input, upper=upper)


@like_an_op
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Solves `A @ X = input`, given the Cholesky factor of `A`."""
    check_matrices("cholesky_solve", input2, square=True)
    return solve_in_batches("cholesky_solve", _ops._cholesky_solve, input2.mH if upper else input2, input)


@like_an_op
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
    return cholesky_solve(_ops._identity_like(input), input, upper)


@like_an_op
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    """The old form of `linalg.solve_triangular`, which takes the right side first and also returns a copy of `A`."""
    check_matrices("triangular_solve", A, square=True)
    A, B = in_one_batch("triangular_solve", A, input)
    solution = _ops._solve_triangular(A.mT if transpose else A, B, upper != transpose, unitriangular)
    return named("triangular_solve", solution=solution, cloned_coefficient=A.clone())


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The old name of `linalg.pinv`."""
    return linalg.pinv(input, rcond)


@like_an_op
def qr(input: Tensor, some: bool = True) -> Any:
    """The old name of `linalg.qr`."""
    return linalg.qr(input, "reduced" if some else "complete")


@like_an_op
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> Any:
    """The old form of `linalg.svd`, which returns `V` in place of its transpose."""
    if not compute_uv:
        left, right = (input.new_zeros(*input.shape[:-2], side, side) for side in input.shape[-2:])
        return named("svd", U=left, S=linalg.svdvals(input), V=right)
    left, values, right = linalg.svd(input, not some)
    return named("svd", U=left, S=values, V=right.mH.contiguous())


@like_an_op
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> Any:
    """The old name of `linalg.lu_factor_ex`."""
    return linalg.lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]


@like_an_op
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """The old form of `linalg.lu_solve`, which takes the right side first."""
    return linalg.lu_solve(LU_data, LU_pivots, input)


@like_an_op
def chain_matmul(*matrices: Tensor) -> Tensor:
    """The old form of `linalg.multi_dot`."""
    if not matrices or any(each.ndim != 2 for each in matrices):
        raise RuntimeError("chain_matmul expects one or more matrices")
    return linalg.multi_dot(matrices) if len(matrices) > 1 else matrices[0].clone()


inverse, det, slogdet = linalg.inv, linalg.det, linalg.slogdet
matrix_exp, matrix_power = linalg.matrix_exp, linalg.matrix_power
