"""How a reply gets from a worker to the main process: large tensors in a file in memory, and the rest by the pipe.

The receiver copies them out and closes the file, so a batch is ordinary memory, and keeping many takes no descriptors.
"""

from __future__ import annotations

import dataclasses
import io
import pickle
from multiprocessing.reduction import recv_handle, send_handle
from typing import TYPE_CHECKING, Any, BinaryIO

import gradsmith
from gradsmith._tensor import Tensor, shared_memory

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_LARGE_BYTES = 1 << 16


@dataclasses.dataclass
class Parcel:
    """`send` and `open` use it up."""

    pickled: bytes
    file: BinaryIO | None = None

    @classmethod
    def of(cls, value: Any) -> Parcel:
        packer = _Packer(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        try:
            packer.dump(value)
        except BaseException:
            if packer.file:
                packer.file.close()
            raise
        return cls(stream.getvalue(), packer.file)

    def send(self, connection: Connection) -> None:
        connection.send_bytes(self.pickled + bytes([self.file is not None]))  # pickle stops before the last byte
        if self.file:
            with self.file:
                send_handle(connection, self.file.fileno(), 0)

    @classmethod
    def receive(cls, connection: Connection) -> Parcel:
        pickled = connection.recv_bytes()
        return cls(pickled, open(recv_handle(connection), "rb") if pickled[-1] else None)

    def open(self) -> Any:
        try:
            return _Unpacker(self).load()
        finally:
            self.discard()

    def discard(self) -> None:
        if self.file:
            self.file.close()


class _Packer(pickle.Pickler):
    file: BinaryIO | None = None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not Tensor or value.nbytes < _LARGE_BYTES or not value.is_cpu or not value.is_contiguous():
            return NotImplemented
        self.file = self.file or open(shared_memory.new_file(), "wb")  # noqa: SIM115
        offset = self.file.tell()
        self.file.write(value.detach().numpy().data)
        self.file.flush()
        return (
            _Unpacker.read_tensor,
            (offset, value.dtype, tuple(value.shape), value.requires_grad),
            vars(value) or None,
        )


class _Unpacker(pickle.Unpickler):
    def __init__(self, parcel: Parcel) -> None:
        super().__init__(io.BytesIO(parcel.pickled))
        self._file: Any = parcel.file

    def find_class(self, module: str, name: str) -> Any:
        return self.read_tensor if module == __name__ else super().find_class(module, name)

    def read_tensor(self, offset: int, dtype: gradsmith.dtype, shape: tuple[int, ...], requires_grad: bool) -> Tensor:
        tensor = gradsmith.empty(shape, dtype=dtype, device="cpu")
        self._file.seek(offset)
        self._file.readinto(tensor.numpy().data)
        return tensor.requires_grad_(requires_grad)
