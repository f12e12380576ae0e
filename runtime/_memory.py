"""What a tensor says about its memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, final

if TYPE_CHECKING:
    from ._device import device
    from ._tensor import Tensor


@final
class layout:
    """How elements are arranged. Every tensor is `strided`."""

    def __repr__(self) -> str:
        return "torch.strided"

    def __reduce__(self) -> str:
        return "strided"


strided = layout()


class UntypedStorage:
    """The address and the size of the memory under a tensor and its views."""

    def __init__(self, tensor: Tensor) -> None:
        if not hasattr(tensor, "_whole_storage"):
            raise NotImplementedError("gradsmith makes a storage only through Tensor.untyped_storage()")
        self._values = tensor._whole_storage()

    @property
    def device(self) -> device:
        return self._values.device

    def data_ptr(self) -> int:
        return self._values.data_ptr()

    def nbytes(self) -> int:
        return self._values.nbytes

    size = __len__ = nbytes

    def share_memory_(self) -> UntypedStorage:
        self._values.share_memory_()
        return self

    def is_shared(self) -> bool:
        return self._values.is_shared()
