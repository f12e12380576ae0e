"""What a tensor says about its memory."""

from __future__ import annotations

import operator
import os
from typing import TYPE_CHECKING, Any, Self, final

from gradsmith import _C, _dtypes, _ops

if TYPE_CHECKING:
    from ._device import DeviceName, device
    from ._tensor import Tensor


@final
class layout:
    """How elements are arranged: `strided`, or as one kind of sparse tensor."""

    def __init__(self, name: str = "strided") -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


strided, sparse_coo, sparse_csr, sparse_csc = LAYOUTS = tuple(
    map(layout, ("strided", "sparse_coo", "sparse_csr", "sparse_csc"))
)


def read_as(values: Tensor, dtype: _dtypes.dtype) -> Tensor:
    """As much of a vector's memory as makes whole elements of a dtype."""
    if values.dtype is dtype:
        return values
    raw = _ops._reinterpret(values, _dtypes.uint8)
    return _ops._reinterpret(raw[: len(raw) - len(raw) % dtype.itemsize], dtype)


class Storage:
    """The memory under a tensor and its views, as a sequence of one dtype."""

    dtype = _dtypes.uint8

    def __init__(self, source: Any = 0, /, *, device: DeviceName = None) -> None:
        """Of a length, of a sequence of numbers, or the one under a tensor."""
        if isinstance(source, _C.TensorBase):
            self._memory = source._whole_storage()
        elif hasattr(source, "__index__"):
            self._memory = _ops.empty(operator.index(source), dtype=self.dtype, device="cpu").to(device)
        else:
            self._memory = _C.tensor_from_data(list(source), self.dtype).to(device)

    def _on(self, memory: Tensor) -> Self:
        made = object.__new__(type(self))
        vars(made).update(vars(self), _memory=memory)
        return made

    @property
    def _values(self) -> Tensor:
        return read_as(self._memory, self.dtype)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> Self:
        """Maps the start of a file. With `shared`, writes reach the file, which is made long enough."""
        import numpy

        if shared:
            with open(filename, "ab") as file:
                file.truncate(max(nbytes, file.tell()))
        if (length := os.path.getsize(filename)) < nbytes:
            raise RuntimeError(f"{os.fspath(filename)} has {length} bytes, and {nbytes} were asked for")
        if not nbytes:
            return cls()
        mapped = numpy.memmap(filename, "uint8", "r+" if shared else "c", shape=nbytes)
        return cls(_C.wrap_memory(mapped, mapped.ctypes.data, _dtypes.uint8, (nbytes,), (1,), False))

    @classmethod
    def from_buffer(cls, buffer: Any, byte_order: str | None = None, *, dtype: _dtypes.dtype | None = None) -> Self:
        """A copy of some bytes. Elements of several bytes need a `byte_order`: "native", "little" or "big"."""
        raw, width = _C.tensor_from_data(list(bytes(buffer)), _dtypes.uint8), (dtype or cls.dtype).itemsize
        if len(raw) % width or (width > 1 and byte_order not in ("native", "little", "big")):
            raise ValueError(f"{len(raw)} bytes in the order {byte_order!r} are no elements of {width} bytes")
        return cls(raw.view(-1, width).flip(1).flatten() if byte_order == "big" else raw)

    @classmethod
    def _new_shared(cls, size: int, *, device: DeviceName = "cpu") -> Self:
        return cls(size, device=device).share_memory_()

    @property
    def device(self) -> device:
        return self._memory.device

    @property
    def is_cuda(self) -> bool:
        return self._memory.is_cuda

    def data_ptr(self) -> int:
        return self._memory.data_ptr()

    def nbytes(self) -> int:
        return self._memory.nbytes

    def element_size(self) -> int:
        return self.dtype.itemsize

    def size(self) -> int:
        return self.nbytes() // self.dtype.itemsize

    __len__ = size

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes()

    def __getitem__(self, index: int | slice) -> Any:
        """A slice is a storage of its own, on the same memory."""
        part = self._values[index]
        if not isinstance(index, slice):
            return part.item()
        if not part.is_contiguous():
            raise RuntimeError("a slice of a storage must have a step of 1")
        if part.is_meta or not len(part):
            return self._on(part.clone())
        return self._on(_C.wrap_memory(part, part.data_ptr(), part.dtype, part.shape, (1,), False, part.is_cuda))

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._values[index] = value

    def tolist(self) -> Any:
        return self._values.tolist()

    def fill_(self, value: float) -> Self:
        self[:] = value
        return self

    def copy_(self, source: Storage, non_blocking: bool = False) -> Self:
        if len(source) != len(self):
            raise RuntimeError(f"a storage of {len(source)} elements cannot be copied into one of {len(self)}")
        self._values.copy_(source._values)
        return self

    def clone(self) -> Self:
        return self._on(self._memory.clone())

    def cpu(self) -> Self:
        return self._on(self._memory.cpu())

    def untyped(self) -> UntypedStorage:
        return UntypedStorage(self._memory)

    def share_memory_(self) -> Self:
        self._memory.share_memory_()
        return self

    def is_shared(self) -> bool:
        return self._memory.is_shared()


class UntypedStorage(Storage):
    """A storage of bytes."""


class TypedStorage(Storage):
    """The older kind of storage, which has its tensor's dtype."""

    def __init__(self, source: Any = 0, /, *, dtype: _dtypes.dtype | None = None, device: DeviceName = None) -> None:
        self.dtype = dtype or (_C.get_default_dtype() if type(self) is TypedStorage else self.dtype)
        super().__init__(source, device=device)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, size: int = 0) -> Self:
        """`size` counts elements."""
        return super().from_file(filename, shared, size * cls.dtype.itemsize)

    def _new_shared(self, size: int, *, device: DeviceName = None) -> Self:  # type: ignore[override]
        return self._on(self._values.new_empty(size).to(device)).share_memory_()

    _untyped_storage = property(Storage.untyped)
