"""The two formats from before PyTorch 1.6: a run of pickles followed by the storages, and the first one, a tar file."""

from __future__ import annotations

import pickle
import struct
import tarfile
from collections.abc import Sequence
from typing import IO, Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.raw_bytes import bytes_of, from_bytes
from gradsmith.serialization._unpickler import Reading
from gradsmith.serialization._vocabulary import Storage, StorageType, are_counts, rebuild_tensor

_MAGIC, _VERSION = 0x1950A86A20F9469CFC6C, 1001
_SYSTEM = {"protocol_version": _VERSION, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}
_CHUNK_ELEMENTS = 1 << 20


def is_pickle_run(head: bytes) -> bool:
    return _MAGIC.to_bytes(10, "little") in head[:32] or str(_MAGIC).encode() in head[:32]


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


class _Records:
    """Reads pickles, numbers and elements in turn. No length that the file claims can exceed its own."""

    def __init__(self, file: IO[bytes], reading: Reading) -> None:
        self._file, self._reading = file, reading
        start = file.tell()
        self.size = file.seek(0, 2) - start
        file.seek(start)
        self.readline = file.readline

    def read(self, count: int) -> bytes:
        return self._file.read(min(count, self.size))

    def exactly(self, count: int) -> bytes:
        if len(data := self.read(count)) != count:
            raise self._reading.damaged("it ends too soon")
        return data

    def numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}q", self.exactly(8 * count))

    def description(self) -> Any:
        """One of the format's own pickles. It is read under the restrictions, whatever the content is."""
        return self._reading._replace(weights_only=True).unpickle(self)

    def fill(self, values: Tensor, stored: gradsmith.dtype) -> None:
        for part in values.detach().split(_CHUNK_ELEMENTS):
            part.copy_(from_bytes(self.exactly(len(part) * stored.itemsize), stored))


def _new_vector(count: int, stored: gradsmith.dtype) -> Tensor:
    """Zeros, because a `__setstate__` may read it before it is filled, and must not find a freed tensor's values."""
    return from_bytes(b"", stored).new_zeros(count)


def _window(root: Storage, offset: object, count: Any, reading: Reading) -> Storage:
    if not are_counts([offset, count]) or offset + count > len(root.values):
        raise reading.damaged("a part of a storage does not lie inside it")
    return Storage(root.values[offset : offset + count])


def _text(value: object) -> object:
    """Python 2's strings come as bytes under `encoding="bytes"`."""
    return value.decode("latin1") if isinstance(value, bytes) else value


def read_pickle_run(file: IO[bytes], reading: Reading) -> Any:
    """A storage's bytes come after the content, and only the content says how long it is. So it is filled last."""
    records = _Records(file, reading)
    if (records.description(), records.description()) != (_MAGIC, _VERSION):
        raise reading.damaged("its header is not that of a checkpoint")
    records.description()  # the writer's byte order, which the data does not depend on
    storages: dict[str, tuple[Storage, StorageType, int]] = {}
    unclaimed = records.size

    def persistent_load(pid: Any) -> object:
        nonlocal unclaimed
        match tuple(map(_text, pid)) if isinstance(pid, tuple) else pid:
            case ("module", kind, *_):  # a class, with source code that nothing reads
                return kind
            case ("storage", StorageType() as kind, str(key), str(location), int(count), view) if are_counts([count]):
                if key not in storages:
                    unclaimed -= count * kind.dtype.itemsize
                    if unclaimed < 0:
                        raise reading.damaged("its storages need more bytes than it has")
                    storages[key] = Storage(reading.place(_new_vector(count, kind.dtype), location)), kind, count
                if storages[key][1:] == (kind, count):
                    match view:
                        case None:
                            return storages[key][0]
                        case (_, offset, length):
                            return _window(storages[key][0], offset, length, reading)
        raise reading.damaged("its pickle describes a storage wrongly")

    content, keys = reading.unpickle(records, persistent_load), records.description()
    if not isinstance(keys, list):
        raise reading.damaged("it has no list of storages")
    for key in map(_text, keys):
        if not isinstance(key, str) or key not in storages:
            raise reading.damaged("it lists a storage that its pickle does not describe")
        storage, kind, count = storages.pop(key)
        if (found := records.numbers(1)[0]) != count:
            raise reading.damaged(f"storage {key} should hold {count} elements, but the file has {found}")
        records.fill(storage.values, kind.dtype)
    if storages:
        raise reading.damaged(f"it has no bytes for storage {next(iter(storages))}")
    return content


def write_pickle_run(file: Any, pickled: bytes, storages: Sequence[Tensor], protocol: int) -> None:
    file.write(b"".join(pickle.dumps(part, protocol) for part in (_MAGIC, _VERSION, _SYSTEM)) + pickled)
    file.write(pickle.dumps([str(key) for key in range(len(storages))], protocol))
    for storage in storages:
        file.write(struct.pack("<q", len(storage)))
        file.write(bytes_of(storage))


def read_tar(file: IO[bytes], reading: Reading) -> Any:
    """Nothing is extracted to the disk. The members list the storages, then the tensors, and then the content."""
    start = file.tell()
    size = file.seek(0, 2) - start
    file.seek(start)
    objects: dict[Any, Any] = {}
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:

            def member(name: str) -> _Records:
                entry = archive.getmember(name)
                if not entry.isreg() or entry.size > size or (opened := archive.extractfile(entry)) is None:
                    raise reading.damaged(f"the record {name} does not lie inside the file")
                return _Records(opened, reading)

            _read_tar_storages(member("storages"), objects, reading)
            _read_tar_tensors(member("tensors"), objects)
            return reading.unpickle(
                member("pickle"), lambda pid: pid[0] if isinstance(pid, tuple) else objects[int(pid)]
            )
    except (tarfile.TarError, KeyError, ValueError, TypeError, struct.error) as error:
        raise RuntimeError(f"{reading.name} is a tar file, but not a whole checkpoint: {error!r}") from error


def _read_tar_storages(records: _Records, objects: dict[Any, Any], reading: Reading) -> None:
    for _ in range(records.description()):
        (key, location, kind), (count,) = records.description(), records.numbers(1)
        if not isinstance(kind, StorageType) or not 0 <= count * kind.dtype.itemsize <= records.size:
            raise reading.damaged("it describes a storage wrongly")
        records.fill(values := _new_vector(count, kind.dtype), kind.dtype)
        objects[key] = Storage(reading.place(values, str(_text(location))))
    for key, root, offset, count in records.description():
        objects[key] = _window(objects[root], offset, count, reading)


def _read_tar_tensors(records: _Records, objects: dict[Any, Any]) -> None:
    for _ in range(records.description()):
        key, storage, _ = records.description()
        (ndim,) = struct.unpack("<I4x", records.exactly(8))
        sizes, strides, (offset,) = records.numbers(ndim), records.numbers(ndim), records.numbers(1)
        objects[key] = rebuild_tensor(objects[storage], offset, sizes, strides)
