"""A sparse tensor is two dense ones, its entries' places and their values. Gradients flow through the values.

To the core it is a tensor on `meta`, so whatever goes round `__torch_function__` finds no elements, and raises.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from gradsmith import _memory, _ops
from gradsmith._memory import sparse_coo, sparse_csc, sparse_csr
from gradsmith._tensor import Tensor, overriding
from gradsmith._tensor.printing import format_sparse
from gradsmith.sparse import _entries

RULES: dict[str, Callable[..., Any]] = {}
"""What each function does with sparse tensors, by its name. `_rules.py` fills it."""
_OF_THE_FORM = ("element_size", "get_device", "is_complex", "is_floating_point", "is_signed", "numel")


def _refuse_gradient(grad: object) -> NoReturn:
    raise NotImplementedError("a Function cannot give a sparse tensor a gradient; pass it the tensor's values()")


def _of_the_values(name: str) -> Any:
    return property(lambda self: getattr(self._numbers, name))


def _for_layout(layout: _memory.layout, part: Callable[[SparseTensor], Any]) -> Callable[[SparseTensor], Any]:
    def method(self: SparseTensor) -> Any:
        if self.layout is not layout:
            raise RuntimeError(f"this method is for the layout {layout}, and the tensor has {self.layout}")
        return part(self)

    return method


class SparseTensor(Tensor):
    """A CSR tensor's entries are in order of their rows, and a CSC tensor's in order of their columns."""

    _places: Tensor
    _stored: Tensor
    _layout: _memory.layout
    _is_coalesced: bool
    _index_dtype: Any

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _OF_THE_FORM:
            return overriding.disabled(func, types, args, kwargs)
        if name not in RULES:
            raise NotImplementedError(f"gradsmith lacks {name} for sparse tensors; call to_dense() first")
        return RULES[name](*args, **(kwargs or {}))

    @property
    def _numbers(self) -> Tensor:
        """The values. `requires_grad_()` and `Parameter` mark the sparse tensor, and they follow it here."""
        if self.requires_grad != self._stored.requires_grad:
            self._stored = self._stored.detach().requires_grad_(self.requires_grad)
            if self.requires_grad:
                self._gradient_hooks()[-1] = _refuse_gradient
        return self._stored

    def _with(self, values: Tensor) -> SparseTensor:
        return make(self._places, values, self.shape, self._layout, self._is_coalesced, self._index_dtype)

    device, is_cpu, is_cuda, is_meta = map(_of_the_values, ("device", "is_cpu", "is_cuda", "is_meta"))
    grad_fn, is_leaf = map(_of_the_values, ("grad_fn", "is_leaf"))
    layout = property(lambda self: self._layout)
    is_sparse = property(lambda self: self._layout is sparse_coo)
    is_sparse_csr = property(lambda self: self._layout is sparse_csr)
    data = property(lambda self: self.detach())

    @property
    def grad(self) -> Tensor | None:
        """It has this tensor's places, once each."""
        if (found := self._numbers.grad) is None or self._is_coalesced:
            return None if found is None else self._with(found)
        places, groups = _entries.group(self._places, self.shape)
        each = found.new_empty((places.shape[1], *found.shape[1:])).index_copy(0, groups, found)
        return make(places, each, self.shape, is_coalesced=True)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            raise NotImplementedError("a sparse tensor's grad can only be set to None")
        self._numbers.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        self.requires_grad = requires_grad
        return self

    def retain_grad(self) -> None:
        self._numbers.retain_grad()

    def stride(self, dim: Any = None) -> NoReturn:
        raise RuntimeError("a sparse tensor has no strides")

    def is_contiguous(self, *, memory_format: Any = None) -> bool:
        return False

    # Parts

    def sparse_dim(self) -> int:
        return len(self._places)

    def dense_dim(self) -> int:
        return self._stored.ndim - 1

    def _nnz(self) -> int:
        return len(self._stored)

    def _values(self) -> Tensor:
        return self._numbers.detach()

    def _checked(self, part: Tensor) -> Tensor:
        if self.is_sparse and not self._is_coalesced:
            raise RuntimeError("Cannot get the indices or values of an uncoalesced tensor; call .coalesce() first")
        return part

    def values(self) -> Tensor:
        return self._checked(self._numbers)

    def _starts(self, dim: int) -> Tensor:
        return _entries.compress(self._places[dim], self.shape[dim]).to(self._index_dtype)

    _indices = _for_layout(sparse_coo, lambda self: self._places)
    indices = _for_layout(sparse_coo, lambda self: self._checked(self._places))
    is_coalesced = _for_layout(sparse_coo, lambda self: self._is_coalesced)
    crow_indices = _for_layout(sparse_csr, lambda self: self._starts(0))
    col_indices = _for_layout(sparse_csr, lambda self: self._places[1].to(self._index_dtype))
    ccol_indices = _for_layout(sparse_csc, lambda self: self._starts(1))
    row_indices = _for_layout(sparse_csc, lambda self: self._places[0].to(self._index_dtype))

    def _coalesced_(self, coalesced: bool) -> SparseTensor:
        self._is_coalesced = coalesced
        return self

    # Conversions

    def _summed(self) -> SparseTensor:
        """As a COO tensor with each place once, in order."""
        if self._is_coalesced and self._layout is not sparse_csc:
            return self if self.is_sparse else make(self._places, self._numbers, self.shape, is_coalesced=True)
        places, groups = _entries.group(self._places, self.shape)
        return make(places, _entries.add_up(self._numbers, groups, places.shape[1]), self.shape, is_coalesced=True)

    coalesce = _for_layout(sparse_coo, _summed)

    def _flipped(self) -> SparseTensor:
        """The transposed matrix, with the entries in the order that they have."""
        layout = {sparse_csr: sparse_csc, sparse_csc: sparse_csr}.get(self._layout, sparse_coo)
        shape = (self.shape[1], self.shape[0], *self.shape[2:])
        is_coalesced = self._is_coalesced and layout is not sparse_coo
        return make(self._places.flip(0), self._numbers, shape, layout, is_coalesced, self._index_dtype)

    def to_sparse(
        self, sparse_dim: int | None = None, *, layout: _memory.layout | None = None, dense_dim: int | None = None
    ) -> SparseTensor:
        if sparse_dim not in (None, self.sparse_dim()) or dense_dim not in (None, self.dense_dim()):
            raise RuntimeError("a sparse tensor cannot change its number of sparse dimensions")
        if (layout := layout or sparse_coo) is self._layout:
            return self
        if layout not in _memory.LAYOUTS[1:] or (layout is not sparse_coo and self.sparse_dim() != 2):
            raise NotImplementedError(f"gradsmith lacks {layout} for a tensor of {self.sparse_dim()} sparse dimensions")
        if layout is sparse_csc:
            return self._flipped().to_sparse(layout=sparse_csr)._flipped()
        summed = self._summed()
        return make(summed._places, summed._numbers, self.shape, layout, True)

    def to_sparse_coo(self) -> SparseTensor:
        return self.to_sparse()

    def to_sparse_csr(self, dense_dim: int | None = None) -> SparseTensor:
        return self.to_sparse(layout=sparse_csr, dense_dim=dense_dim)

    def to_sparse_csc(self, dense_dim: int | None = None) -> SparseTensor:
        return self.to_sparse(layout=sparse_csc, dense_dim=dense_dim)

    def to_dense(self, dtype: Any = None) -> Tensor:
        count = math.prod(self.shape[: self.sparse_dim()])
        return (
            _entries.add_up(self._numbers, _entries.ranks(self._places, self.shape), count).view(self.shape).to(dtype)
        )

    # Python's protocols

    def _index_parts(self) -> dict[str, Tensor]:
        names = {sparse_csr: ("crow_indices", "col_indices"), sparse_csc: ("ccol_indices", "row_indices")}
        return {name.lstrip("_"): getattr(self, name)() for name in names.get(self._layout, ("_indices",))}

    def __repr__(self) -> str:
        return format_sparse(self, self._index_parts() | {"values": self._values()})

    def __reduce_ex__(self, protocol: Any) -> Any:
        values = self._values().requires_grad_(self.requires_grad)
        return make, (self._places, values, tuple(self.shape), self._layout, self._is_coalesced, self._index_dtype)

    def __copy__(self) -> Any:
        return self._with(self._numbers)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        copied = self._with(self._values().clone().requires_grad_(self.requires_grad))
        vars(copied).update(copy.deepcopy({k: v for k, v in vars(self).items() if k != "_stored"}, memo))
        return copied


def make(
    places: Tensor,
    values: Tensor,
    shape: Sequence[int],
    layout: _memory.layout = sparse_coo,
    is_coalesced: bool = False,
    index_dtype: Any = None,
) -> SparseTensor:
    """The places are known to be in bounds. Pickles name this function, so it can only gain arguments."""
    form = _ops.empty((), dtype=values.dtype, device="meta").expand(tuple(shape))
    made = Tensor._make_subclass(SparseTensor, form, values.requires_grad)
    made._places, made._stored, made._layout = places, values, layout
    made._is_coalesced, made._index_dtype = is_coalesced or len(values) < 2, index_dtype or places.dtype
    if values.requires_grad:
        made._gradient_hooks()[-1] = _refuse_gradient
    return made


def from_dense(dense: Tensor, layout: _memory.layout, sparse_dim: int) -> SparseTensor:
    if not min(1, dense.ndim) <= sparse_dim <= dense.ndim:
        raise RuntimeError(f"a tensor of {dense.ndim} dimensions cannot have {sparse_dim} sparse ones")
    rows = dense.reshape(math.prod(dense.shape[:sparse_dim]), *dense.shape[sparse_dim:])
    is_stored = dense != 0 if sparse_dim == dense.ndim else (dense != 0).flatten(sparse_dim).any(-1)
    places = is_stored.nonzero().t().contiguous()
    return make(places, rows[is_stored.flatten()], dense.shape, is_coalesced=True).to_sparse(layout=layout)
