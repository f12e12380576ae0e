"""A sparse tensor is two dense ones, its entries' places and their values. Gradients flow through the values.

To the core it is a tensor on `meta`, so whatever goes round `__torch_function__` finds no elements, and raises.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import gradsmith
from gradsmith import _C, _dtypes, _memory, _ops
from gradsmith._memory import sparse_coo, sparse_csc, sparse_csr
from gradsmith._tensor import Tensor, overriding
from gradsmith._tensor.printing import format_sparse
from gradsmith.sparse import _entries

RULES: dict[str, Callable[..., Any]] = {}
"""What each function does with sparse tensors, by its name. `_rules.py` fills it."""
_OF_THE_FORM = ("element_size", "get_device", "is_complex", "is_floating_point", "is_signed", "numel")


def _refuse_gradient(grad: object) -> NoReturn:
    raise NotImplementedError("a Function cannot give a sparse tensor a gradient; pass it the tensor's values()")


def _form(shape: Sequence[int], dtype: _dtypes.dtype) -> Tensor:
    return _ops.empty((), dtype=dtype, device="meta").expand(tuple(shape))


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
    _gradient_of: SparseTensor | None = None
    """A `grad` is made each time it is asked for, so a change to it is handed back to this tensor."""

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

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, SparseTensor) or (value.layout, value.shape) != (self.layout, self.shape):
            raise RuntimeError("a sparse tensor's data can only be set to a tensor of its layout and shape")
        grad = self.grad
        with overriding.DisableTorchFunctionSubclass():
            _C.TensorBase.data.__set__(self, _form(self.shape, value.dtype))  # type: ignore[attr-defined]
        self._places, self._stored = value._places, value._values()
        self._is_coalesced, self._index_dtype = value._is_coalesced, value._index_dtype
        self.grad = None if grad is None else grad.to(value.device, value.dtype)

    # Gradients

    def _read(self, other: Tensor) -> Tensor:
        """Another tensor's elements at this one's places."""
        if other.shape != self.shape:
            raise RuntimeError(f"a tensor of shape {list(other.shape)} does not fit one of {list(self.shape)}")
        if not isinstance(other, SparseTensor):
            return other[tuple(self._places)]
        other = other._summed()
        return _entries.look_up(other._numbers, *(_entries.ranks(each._places, self.shape) for each in (other, self)))

    def _covers(self, other: SparseTensor) -> bool:
        return bool(gradsmith.isin(*(_entries.ranks(each._places, self.shape) for each in (other, self))).all())

    def _as_gradient(self, of_values: Tensor | None) -> SparseTensor | None:
        """The gradient of this tensor, from that of its values. It has this tensor's places, once each."""
        if of_values is None or self._is_coalesced:
            return None if of_values is None else self._with(of_values)
        places, groups = _entries.group(self._places, self.shape)
        each = of_values.new_empty((places.shape[1], *of_values.shape[1:])).index_copy(0, groups, of_values)
        return make(places, each, self.shape, is_coalesced=True).to_sparse(layout=self._layout)

    @property
    def grad(self) -> Tensor | None:
        if (made := self._as_gradient(self._numbers.grad)) is not None:
            made._gradient_of = self
        return made

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is None:
            self._numbers.grad = None
        elif isinstance(value, SparseTensor) and self._covers(value):
            self._numbers.grad = self._read(value)
        else:
            raise NotImplementedError("a sparse tensor's grad must be sparse, with no places but the tensor's own")

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        self.requires_grad = requires_grad
        return self

    def retain_grad(self) -> None:
        self._numbers.retain_grad()

    def data_ptr(self) -> NoReturn:
        raise RuntimeError("a sparse tensor has no memory of its own; ask its values()")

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
        self,
        sparse_dim: int | None = None,
        *,
        layout: _memory.layout | None = None,
        blocksize: None = None,
        dense_dim: int | None = None,
    ) -> SparseTensor:
        if blocksize is not None:
            raise NotImplementedError("gradsmith lacks sparse tensors of blocks")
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

    def to_dense(self, dtype: Any = None, *, masked_grad: bool | None = None) -> Tensor:
        if masked_grad is False and self.requires_grad:
            raise NotImplementedError("a sparse tensor has a gradient only at its own places; leave out masked_grad")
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
        others = {name: value for name, value in vars(self).items() if name not in ("_stored", "_gradient_of")}
        vars(copied).update(copy.deepcopy(others, memo))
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
    made = Tensor._make_subclass(SparseTensor, _form(shape, values.dtype), values.requires_grad)
    made._places, made._stored, made._layout = places, values, layout
    made._is_coalesced, made._index_dtype = is_coalesced or len(values) < 2, index_dtype or places.dtype
    if values.requires_grad:
        made._gradient_hooks()[-1] = _refuse_gradient
    return made


def from_dense(dense: Tensor, sparse_dim: int) -> SparseTensor:
    if not min(1, dense.ndim) <= sparse_dim <= dense.ndim:
        raise RuntimeError(f"a tensor of {dense.ndim} dimensions cannot have {sparse_dim} sparse ones")
    rows = dense.reshape(math.prod(dense.shape[:sparse_dim]), *dense.shape[sparse_dim:])
    is_stored = dense != 0 if sparse_dim == dense.ndim else (dense != 0).flatten(sparse_dim).any(-1)
    places = is_stored.nonzero().t().contiguous()
    return make(places, rows[is_stored.flatten()], dense.shape, is_coalesced=True)
