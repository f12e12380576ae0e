"""Sparse tensors from their parts. The indices are always checked, so `check_invariants` changes nothing."""

from collections.abc import Sequence
from typing import Any

from gradsmith import _dtypes, _memory, _ops
from gradsmith._device import DeviceName
from gradsmith._tensor import Tensor
from gradsmith._tensor.creation import as_tensor
from gradsmith.sparse import _entries
from gradsmith.sparse._tensor import SparseTensor, make


def _parts(indices: Sequence[Any], values: Any, dtype: Any, device: Any, requires_grad: bool) -> list[Tensor]:
    values = as_tensor(values, dtype, device)
    if values.requires_grad:
        values = values.view_as(values)  # the sparse tensor is no leaf, and `no_grad` applies to it
    if requires_grad and not values.requires_grad:
        values = values.detach().requires_grad_()
    return [*(as_tensor(each, device=values.device) for each in indices), values if values.ndim else values[None]]


def _shape(places: Tensor, values: Tensor, size: Sequence[int] | None) -> Sequence[int]:
    """The given size, once it is seen to hold the entries, or the smallest that does."""
    if places.ndim != 2 or places.shape[1] != len(values):
        raise RuntimeError(f"indices of shape {list(places.shape)} do not give the places of {len(values)} values")
    needed = (places.amax(1) + 1).tolist() if len(values) else [0] * len(places)
    if places.numel() and places.min() < 0:
        raise RuntimeError(f"found negative index {places.min().item()}")
    size = (*needed, *values.shape[1:]) if size is None else tuple(size)
    if len(size) != len(places) + values.ndim - 1 or size[len(places) :] != values.shape[1:]:
        raise RuntimeError(f"the size {list(size)} does not fit {len(places)} indices and values {list(values.shape)}")
    if any(length < bound for length, bound in zip(size, needed, strict=False)):
        raise RuntimeError(f"size is inconsistent with indices: they need {needed}, and the size is {list(size)}")
    return size


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: _dtypes.dtype | None = None,
    device: DeviceName = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """Each column of `indices` is the place of one value. Values at the same place add up."""
    if values is None:  # only a size
        size = indices if size is None else size
        indices, values = _ops.empty((len(size or ()), 0)), []
    places, values = _parts([indices], values, dtype, device, requires_grad)
    return make(places := places.long(), values, _shape(places, values, size), is_coalesced=bool(is_coalesced))


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    layout: _memory.layout,
    dtype: _dtypes.dtype | None = None,
    device: DeviceName = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> SparseTensor:
    """A CSR or a CSC matrix. `compressed_indices` says where each row, or column, starts among the entries."""
    if layout not in (_memory.sparse_csr, _memory.sparse_csc):
        raise RuntimeError(f"layout must be sparse_csr or sparse_csc, not {layout}")
    starts, plain, values = _parts([compressed_indices, plain_indices], values, dtype, device, requires_grad)
    if starts.ndim != 1 or plain.ndim != 1:
        raise NotImplementedError("gradsmith lacks batches of CSR and CSC matrices")
    if not len(starts) or starts[0] != 0 or starts[-1] != len(plain) or (starts.diff() < 0).any():
        raise RuntimeError(f"the compressed indices must rise from 0 to the number of entries, {len(plain)}")
    outer = int(layout is _memory.sparse_csc)
    places = _ops.stack([_entries.decompress(starts), plain.long()][:: 1 - 2 * outer])
    shape = list(_shape(places, values, size))
    if size is not None and shape[outer] != len(starts) - 1:
        raise RuntimeError(f"the size {shape} needs {shape[outer] + 1} compressed indices, not {len(starts)}")
    shape[outer] = len(starts) - 1
    in_order = _entries.ranks(places.flip(0), shape[1::-1]) if outer else _entries.ranks(places, shape)
    return make(places, values, shape, layout, bool((in_order.diff() > 0).all()), starts.dtype)


def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """A matrix whose row `i` has the entries from `crow_indices[i]` up to `crow_indices[i + 1]`."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, layout=_memory.sparse_csr, **options)


def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Any = None, **options: Any) -> Tensor:
    """A matrix whose column `j` has the entries from `ccol_indices[j]` up to `ccol_indices[j + 1]`."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, layout=_memory.sparse_csc, **options)


def spdiags(diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: _memory.layout | None = None) -> Tensor:
    """A matrix with element `j` of each row of `diagonals` in column `j`, on the diagonal of that row's offset."""
    diagonals, offsets = diagonals.reshape(-1, diagonals.shape[-1]), offsets.reshape(-1, 1)
    if len(diagonals) != len(offsets) or len(offsets.unique()) != len(offsets):
        raise RuntimeError(f"spdiags needs a different offset for each of its {len(diagonals)} diagonals")
    columns = _ops.arange(diagonals.shape[1], device=diagonals.device).expand(diagonals.shape)
    rows = columns - offsets
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return make(_ops.stack([rows[is_inside], columns[is_inside]]), diagonals[is_inside], shape).to_sparse(layout=layout)
