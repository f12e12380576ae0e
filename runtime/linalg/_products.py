"""Products of several vectors or matrices, and powers of one."""

import functools
import math
from collections.abc import Sequence

from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import broadcast_tensors
from gradsmith._tensor.value_checks import count_or
from gradsmith.linalg._factorisations import check_matrices
from gradsmith.linalg._solving import inv


@like_an_op
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of vectors of three elements."""
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(f"linalg.cross: dimension {dim} of both {input.shape} and {other.shape} must have length 3")
    input, other = broadcast_tensors(input, other)
    return _ops._cross(input, other, dim)


@like_an_op
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """Dot products along `dim`."""
    return _ops._dots_along(x, y, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """For each element, a row of its powers from 0 to `N - 1`."""
    x = x if x.ndim else x.view(1)
    count = x.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError("N must be greater than 1.")
    return _ops._pad_along(x.unsqueeze(-1).expand(*x.shape, count - 1), -1, 1, 0, 1).cumprod(-1)


@like_an_op
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of a chain of matrices, in the order that costs least. Either end may be a vector."""
    if (
        len(tensors) < 2
        or any(each.ndim != 2 for each in tensors[1:-1])
        or {tensors[0].ndim, tensors[-1].ndim} - {1, 2}
    ):
        raise RuntimeError("multi_dot(): expected at least 2 tensors, all matrices except for vectors at the ends")
    sides = [math.prod(tensors[0].shape[:-1]), *(len(each) for each in tensors[1:]), math.prod(tensors[-1].shape[1:])]

    @functools.cache
    def best(start: int, end: int) -> tuple[int, int]:
        """The cost of a part of the chain, and where to cut it."""
        cuts = range(start + 1, end)
        costs = (best(start, at)[0] + best(at, end)[0] + sides[start] * sides[at] * sides[end] for at in cuts)
        return min(zip(costs, cuts, strict=True), default=(0, 0))

    def product(start: int, end: int) -> Tensor:
        cut = best(start, end)[1]
        return product(start, cut) @ product(cut, end) if cut else tensors[start]

    return product(0, len(tensors))


@like_an_op
def matrix_power(input: Tensor, n: int) -> Tensor:
    """A whole power of each matrix, by repeated squaring."""
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise RuntimeError(f"linalg.matrix_power: A must be batches of square matrices, not {list(input.shape)}")
    if n < 0:
        return matrix_power(inv(input), -n)
    if n < 2:
        return input.clone() if n else _ops._pack(_ops._identity_like(input))
    half = matrix_power(input, n // 2)
    return half @ half @ input if n % 2 else half @ half


def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix: a Taylor series of it scaled down, and then squared back up."""
    check_matrices("matrix_exp", input, square=True)
    if not input.numel():
        return input.clone()
    halvings = _ops._halvings(input)
    result = _ops._exponential_of_halved(input, halvings)
    for done in range(count_or(halvings.max(), 1)):
        result = _ops._square_if_halved(result, halvings, done)
    return result.to(input.dtype)
