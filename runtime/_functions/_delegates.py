"""Tensor's methods that hand their work to a module which is itself built on Tensor."""

from collections.abc import Sequence
from typing import Any, Self, cast

from gradsmith import _C, _device, _dtypes, autograd
from gradsmith._tensor import Tensor
from gradsmith._tensor.creation import tensor


class Delegates:
    def backward(
        self: Any,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds this tensor's gradient with respect to each leaf into that leaf's `.grad`."""
        if retain_graph is None and create_graph is False and inputs is None:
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
