"""Matrix products in which an operand is sparse."""

from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._autocast import get_autocast_dtype, is_autocast_enabled
from gradsmith._memory import sparse_csr
from gradsmith._tensor import Tensor
from gradsmith.sparse import _entries
from gradsmith.sparse._tensor import SparseTensor, make


def _check(left: Tensor, right: Tensor) -> None:
    is_hybrid = any(isinstance(each, SparseTensor) and each.dense_dim() for each in (left, right))
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0] or is_hybrid:
        raise RuntimeError(f"matrices of shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    if left.dtype is not right.dtype:
        raise RuntimeError(f"a product needs operands of one dtype, but got {left.dtype} and {right.dtype}")


def _autocast(operand: Tensor) -> Tensor:
    kind = operand.device.type
    is_eligible = operand.is_floating_point() and operand.dtype is not _dtypes.float64
    return operand.to(get_autocast_dtype(kind)) if is_eligible and is_autocast_enabled(kind) else operand


def _by_dense(sparse: SparseTensor, dense: Tensor, reduce: str) -> Tensor:
    rows, columns = sparse._places
    values, count = sparse._numbers, sparse.shape[0]
    if reduce in ("amax", "amin"):
        if not len(values):
            return dense.new_zeros((count, dense.shape[1]))
        terms = values[:, None] * dense[columns]
        index, position = rows[:, None].expand(terms.shape), _ops.arange(len(rows), device=rows.device)[:, None]
        best = terms.new_zeros((count, dense.shape[1])).scatter_reduce(
            0, index, terms.detach(), reduce, include_self=False
        )
        # The first of several that tie takes the whole gradient.
        candidates = _ops.where((terms == best[rows]) | terms.isnan(), position, len(rows))
        winners = _ops.full_like(best, len(rows), dtype=rows.dtype).scatter_reduce(0, index, candidates, "amin")
        return _ops.where(winners < len(rows), terms.gather(0, winners.clamp_max(len(rows) - 1)), 0)
    if not values.is_floating_point():
        return _entries.add_up(values[:, None] * dense[columns], rows, count)
    if sparse.layout is not sparse_csr and not (sparse.is_sparse and sparse._is_coalesced):
        rows, order = rows.sort()
        columns, values = columns[order], values[order]
    return _ops._reduce_bags(dense, columns, rows, count, values, reduce)


def _by_sparse(left: SparseTensor, right: SparseTensor) -> SparseTensor:
    layout, left, right = left.layout, left._summed(), right._summed()
    first, second = _entries.matches(left._places[1], right._places[0], right.shape[0])
    places = _ops.stack([left._places[0, first], right._places[1, second]])
    terms = make(places, left._numbers[first] * right._numbers[second], (left.shape[0], right.shape[1]))
    return terms._summed().to_sparse(layout=layout)


def mm(sparse: Tensor, dense: Tensor, reduce: str | None = None) -> Tensor:
    """A matrix product, which is sparse only if both operands are.

    For a CSR matrix times a dense one, `reduce` may be "sum", "mean", "amax" or "amin", over each row's stored entries.
    """
    sparse, dense = _autocast(sparse), _autocast(dense)
    _check(sparse, dense)
    mode = {None: "sum", "max": "amax", "min": "amin"}.get(reduce, reduce)
    if mode not in ("sum", "mean", "amax", "amin"):
        raise RuntimeError(f'reduce must be "sum", "mean", "amax" or "amin", not {reduce!r}')
    if reduce is not None and (sparse.layout is not sparse_csr or isinstance(dense, SparseTensor)):
        raise NotImplementedError("reduce is only for a CSR matrix times a dense one")
    if isinstance(sparse, SparseTensor):
        return _by_sparse(sparse, dense) if isinstance(dense, SparseTensor) else _by_dense(sparse, dense, mode)
    if isinstance(dense, SparseTensor):
        return _by_dense(dense._flipped(), sparse.t(), "sum").t().contiguous()
    return sparse @ dense


def matmul(input: Any, other: Any) -> Any:
    """The dense operand may also be a vector, or a batch of matrices."""
    if input.ndim == 2 == other.ndim or (isinstance(input, SparseTensor) and input.ndim != 2):
        return mm(input, other)
    if isinstance(other, SparseTensor):
        return mm(input.reshape(-1, input.shape[-1]), other).view(*input.shape[:-1], other.shape[-1])
    if other.ndim == 1:
        return mm(input, other[:, None])[:, 0]
    folded = other.movedim(-2, 0)
    return mm(input, folded.flatten(1)).view(len(input), *folded.shape[1:]).movedim(0, -2).contiguous()


def bmm(input: Any, mat2: Tensor) -> Tensor:
    """A batch of sparse matrices is one, with the batch down its diagonal."""
    if not isinstance(input, SparseTensor) or input.sparse_dim() != 3 or mat2.shape[:-1] != input.shape[::2]:
        raise RuntimeError(f"bmm takes sparse and then dense matrices, not {list(input.shape)} and {list(mat2.shape)}")
    (batch, rows, columns), (count, height, width) = input._places, input.shape
    places = _ops.stack([batch * height + rows, batch * width + columns])
    whole = make(places, input._numbers, (count * height, count * width), is_coalesced=input._is_coalesced)
    return mm(whole, mat2.flatten(0, 1)).view(count, height, mat2.shape[-1])


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`."""
    product = mm(mat1, mat2) * alpha
    return product if beta == 0 else input * beta + product


def sampled_addmm(input: Any, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    """`addmm` of two dense matrices, computed only at the places that `input` stores."""
    _check(mat1, mat2)
    if not isinstance(input, SparseTensor) or input.shape != (len(mat1), mat2.shape[1]):
        raise RuntimeError(f"sampled_addmm needs a sparse input of shape {[len(mat1), mat2.shape[1]]}")
    rows, columns = input._places
    return input._with(beta * input._numbers + alpha * (mat1[rows] * mat2.t()[columns]).sum(1))
