"""Host memory that the card reaches by itself, so that a copy can go on while Python does.

Pinning is slow, so a freed block is kept for the next tensor of about its size. The core holds a tensor's memory until
a queued copy has happened, so a free block is never in use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gradsmith import _C, _ops
from gradsmith._device import open_device

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

_spares: dict[int, list[int]] = {}


class _Block:
    def __init__(self, size: int) -> None:
        self._spares = _spares.setdefault(size, [])
        self.address = self._spares.pop() if self._spares else _C.cuda_allocate_pinned(size)

    def __del__(self) -> None:
        if hasattr(self, "address"):
            self._spares.append(self.address)


def empty_like(model: Tensor, dtype: Any = None) -> Tensor:
    open_device("cuda")
    form = _ops.empty_like(model, dtype=dtype, device="meta")
    block = _Block(1 << max(form.nbytes - 1, 1).bit_length())
    return _C.wrap_memory(block, block.address, form.dtype, form.shape, form.stride(), False)


def free_spares() -> None:
    for addresses in list(_spares.values()):
        while addresses:
            _C.cuda_free_pinned(addresses.pop())
