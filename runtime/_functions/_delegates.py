"""Tensor's methods that hand their work to a module which is itself built on Tensor."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self, cast

from gradsmith import _C, _device, _dtypes, autograd
from gradsmith._memory import layout, sparse_coo, sparse_csc, sparse_csr
from gradsmith._tensor import Tensor, restriding
from gradsmith._tensor.creation import tensor


class Delegates:
    as_strided_, is_set_to, set_ = restriding.as_strided_, restriding.is_set_to, restriding.set_

    def backward(
        self: Any,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds this tensor's gradient with respect to each leaf into that leaf's `.grad`."""
        if gradient is not None and isinstance(gradient, list | tuple):
            autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)
        elif retain_graph is None and create_graph is False and inputs is None:
            _C.run_backward((self,), (gradient,), (), False, False, False)
        else:
            autograd.backward(self, (gradient,), retain_graph, create_graph, inputs=inputs)

    def new_tensor(
        self: Any,
        data: Any,
        *,
        dtype: _dtypes.dtype | None = None,
        device: _device.device | str | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """A copy of `data`, by default of this dtype and on this device."""
        where = self.device if device is None else device
        return tensor(data, dtype=dtype or self.dtype, device=where, requires_grad=requires_grad)

    def share_memory_(self) -> Self:
        """Moves to memory that child processes share, whether they are forked or are sent the tensor."""
        from gradsmith._tensor.shared_memory import share  # which changes how `multiprocessing` sends tensors

        share(cast(Tensor, self))
        return self

    @staticmethod
    def _make_wrapper_subclass(*args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("gradsmith lacks __torch_dispatch__, which a wrapper subclass of Tensor needs")

    def apply_(self: Any, callable: Callable[[Any], Any]) -> Any:
        """Replaces each element by what a Python function makes of it, which is slow."""
        if self.requires_grad:
            raise RuntimeError("apply_ cannot be used on a tensor that requires grad; call detach() first")
        return self.copy_(self.new_tensor(list(map(callable, self.flatten().tolist()))).view(self.shape))

    def to_sparse(
        self: Any,
        sparse_dim: int | None = None,
        *,
        layout: layout | None = None,
        blocksize: None = None,
        dense_dim: int | None = None,
    ) -> Tensor:
        """The nonzero elements, as a sparse tensor. Its layout is COO by default."""
        from gradsmith.sparse._tensor import from_dense

        count = self.ndim - (dense_dim or 0) if sparse_dim is None else sparse_dim
        return from_dense(self, count).to_sparse(layout=layout, blocksize=blocksize)

    def to_sparse_coo(self: Any) -> Any:
        return self.to_sparse(layout=sparse_coo)

    def to_sparse_csr(self: Any, dense_dim: int | None = None) -> Any:
        return self.to_sparse(layout=sparse_csr, dense_dim=dense_dim)

    def to_sparse_csc(self: Any, dense_dim: int | None = None) -> Any:
        return self.to_sparse(layout=sparse_csc, dense_dim=dense_dim)

    def to_dense(self: Any, dtype: _dtypes.dtype | None = None, *, masked_grad: bool | None = None) -> Any:
        return self.to(dtype)

    def sparse_dim(self) -> int:
        return 0

    def dense_dim(self: Any) -> Any:
        return self.ndim

    def sparse_mask(self: Any, mask: Any) -> Any:
        """This tensor's elements at the places that a sparse tensor stores."""
        raise RuntimeError("sparse_mask needs a sparse mask")  # which would have taken the call
