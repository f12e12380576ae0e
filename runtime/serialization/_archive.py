"""The zip file: one folder, with the pickle in `data.pkl` and each storage's bytes in `data/KEY`."""

from __future__ import annotations

import contextlib
import io
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.raw_bytes import bytes_of, from_bytes
from gradsmith.serialization._unpickler import Reading
from gradsmith.serialization._vocabulary import Storage, StorageType, are_counts

_ALIGNMENT = 64
_CHUNK_BYTES = 1 << 22
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_ZIP64_EXTRA_BYTES = 20


class Stream:
    """Counts from the archive's start, wherever that is in the file, and needs no file that can seek."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._written = 0

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        size = len(rest)
        while rest:
            count: int | None = self._file.write(rest)  # an unbuffered file may take only a part
            rest = rest[len(rest) if count is None else count :]
        self._written += size
        return size

    def tell(self) -> int:
        return self._written

    def flush(self) -> None:
        getattr(self._file, "flush", lambda: None)()


def write_archive(stream: Any, pickled: bytes, storages: Sequence[Tensor]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:

        def add(name: str, data: bytes | memoryview) -> None:
            entry = zipfile.ZipInfo(f"archive/{name}")
            is_large = len(data) > zipfile.ZIP64_LIMIT
            # Padding in the header aligns the data, for those who map the file.
            header = _LOCAL_HEADER.size + len(entry.filename) + 4 + _ZIP64_EXTRA_BYTES * is_large
            padding = -(stream.tell() + header) % _ALIGNMENT
            entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with archive.open(entry, "w", force_zip64=is_large) as member:
                member.write(data)

        add("data.pkl", pickled)
        add("byteorder", b"little")
        for key, storage in enumerate(storages):
            add(f"data/{key}", bytes_of(storage))
        add("version", b"3\n")


def is_zip(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04")


def read_archive(file: IO[bytes], reading: Reading, mapped: bool) -> Any:
    archive = _Archive(file, reading, mapped)
    storages: dict[tuple[object, ...], Storage] = {}

    def persistent_load(pid: Any) -> Storage:
        match pid:
            case ("storage", StorageType() as kind, str(key), str(location), count) if are_counts([count]):
                if (identity := (key, kind, count)) not in storages:
                    storages[identity] = Storage(reading.place(archive.storage(key, kind.dtype, count), location))
                return storages[identity]
        raise reading.damaged("its pickle describes a storage wrongly")

    return reading.unpickle(io.BytesIO(archive.read("data.pkl")), persistent_load)


class _Archive:
    """An open checkpoint. Whatever is wrong with the file becomes a RuntimeError that names it."""

    def __init__(self, file: IO[bytes], reading: Reading, mapped: bool) -> None:
        self.name, self.damaged = reading.name, reading.damaged
        start = file.tell()
        self._size = file.seek(0, 2)
        file.seek(start)
        with self._reading():
            self._zip = zipfile.ZipFile(file)
        names = self._zip.namelist()
        folders = [name.removesuffix("data.pkl") for name in names if name.rpartition("/")[2] == "data.pkl"]
        if len(folders) != 1:
            raise RuntimeError(
                f"{self.name} is a zip file, but not a checkpoint: it has {len(folders) or 'no'} data.pkl"
            )
        (self._folder,) = folders
        if min(entry.header_offset for entry in self._zip.infolist()) != start:
            raise self.damaged("its directory is not that of its first record, as when two are saved to one open file")
        if f"{self._folder}constants.pkl" in names:
            raise RuntimeError(f"{self.name} is a TorchScript archive, and gradsmith lacks torch.jit")
        if f"{self._folder}byteorder" in names and self.read("byteorder") != b"little":
            raise RuntimeError(f"{self.name} was not written on a little-endian machine")
        self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError) as error:
            raise self.damaged(str(error) or "it ends too soon") from error

    def _entry(self, name: str) -> zipfile.ZipInfo:
        try:
            entry = self._zip.getinfo(f"{self._folder}{name}")
        except KeyError:
            raise self.damaged(f"it has no record {name}") from None
        is_stored = entry.compress_type == zipfile.ZIP_STORED
        if not 0 <= entry.header_offset <= self._size - (entry.file_size if is_stored else entry.compress_size):
            raise self.damaged(f"the record {name} does not lie inside the file")
        if getattr(entry, "CRC", None) == 0:
            del entry.CRC  # PyTorch can be told to write no checksums, and zipfile checks only an entry that has one
        return entry

    def read(self, name: str) -> bytes:
        with self._reading():
            return self._zip.read(self._entry(name))

    def storage(self, key: str, stored: gradsmith.dtype, count: int) -> Tensor:
        entry, size = self._entry(f"data/{key}"), count * stored.itemsize
        if entry.file_size != size:
            raise self.damaged(f"storage {key} should hold {size} bytes, but the file has {entry.file_size}")
        with self._reading(), self._zip.open(entry) as member:
            if self._mapping is not None and entry.compress_type == zipfile.ZIP_STORED:
                lengths = _LOCAL_HEADER.unpack_from(self._mapping, entry.header_offset)
                start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
                if start + size > self._size:
                    raise EOFError
                return from_bytes(memoryview(self._mapping)[start : start + size], stored)
            values = gradsmith.empty(count, dtype=stored, device="cpu")
            memory = bytes_of(values)
            for start in range(0, size, _CHUNK_BYTES):
                memory[start : start + _CHUNK_BYTES] = member.read(_CHUNK_BYTES)
        return values
