"""Sparse tensors, in the layouts COO, CSR and CSC."""

import contextlib
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._compat.absences import explain_absences
from gradsmith._tensor import Tensor
from gradsmith._tensor.legacy_types import LEGACY_TYPES
from gradsmith.sparse import _entries
from gradsmith.sparse._creation import sparse_compressed_tensor as sparse_compressed_tensor
from gradsmith.sparse._creation import sparse_coo_tensor as sparse_coo_tensor
from gradsmith.sparse._creation import sparse_csc_tensor as sparse_csc_tensor
from gradsmith.sparse._creation import sparse_csr_tensor as sparse_csr_tensor
from gradsmith.sparse._creation import spdiags
from gradsmith.sparse._products import addmm, mm, sampled_addmm
from gradsmith.sparse._rules import sum
from gradsmith.sparse._tensor import SparseTensor

__all__ = [
    "Tensor",
    "addmm",
    "check_sparse_tensor_invariants",
    "log_softmax",
    "mm",
    "sampled_addmm",
    "softmax",
    "spdiags",
    "sum",
]

dsmm = spmm = mm


def log_softmax(input: Any, dim: int, *, dtype: _dtypes.dtype | None = None) -> Any:
    """Over the stored entries alone, as if the others were minus infinity."""
    input = input.coalesce().to(dtype)
    values, count, dim = input.values(), input.sparse_dim(), range(input.ndim)[dim]
    if dim >= count:
        return input._with(values.log_softmax(dim - count + 1))
    others = [each for each in range(count) if each != dim]
    distinct, groups = _entries.group(input._places[others], [input.shape[each] for each in others])
    index = groups.view(-1, *[1] * (values.ndim - 1)).expand(values.shape)
    largest = _ops.zeros_like(values).scatter_reduce(0, index, values.detach(), "amax", include_self=False)
    shifted = values - largest[groups]
    return input._with(shifted - _entries.add_up(shifted.exp(), groups, distinct.shape[1]).log()[groups])


def softmax(input: Any, dim: int, *, dtype: _dtypes.dtype | None = None) -> Any:
    """Over the stored entries alone, as if the others were minus infinity."""
    logarithms = log_softmax(input, dim, dtype=dtype)
    return logarithms._with(logarithms.values().exp())


class check_sparse_tensor_invariants(contextlib.nullcontext[None], contextlib.ContextDecorator):
    """Indices are always checked, whatever this is told."""

    def __init__(self, enable: bool = True) -> None:
        super().__init__()

    is_enabled = staticmethod(lambda: True)
    enable = disable = staticmethod(lambda: None)


class _LegacyType(type):
    """`sparse.FloatTensor` and its like."""

    dtype: _dtypes.dtype

    def __call__(cls, *args: Any, device: Any = None) -> SparseTensor:
        parts = [args] if all(isinstance(each, int) for each in args) else args
        return sparse_coo_tensor(*parts, dtype=cls.dtype, device=device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, SparseTensor) and instance.is_sparse and instance.dtype is cls.dtype


for _dtype, _name in LEGACY_TYPES.items():
    globals()[_name.removeprefix("torch.")] = _LegacyType(_name.removeprefix("torch."), (), {"dtype": _dtype})

explain_absences(__name__)
