"""`save` and `load`, in PyTorch's formats."""

from __future__ import annotations

import contextlib
import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, TypeAlias

import gradsmith
from gradsmith._compat.absences import explain_absences
from gradsmith._disk.files import replacing
from gradsmith._tensor import Tensor
from gradsmith.serialization._archive import Stream, is_zip, read_archive, write_archive
from gradsmith.serialization._old_formats import is_pickle_run, is_tar, read_pickle_run, read_tar, write_pickle_run
from gradsmith.serialization._pickler import pickle_with_storages
from gradsmith.serialization._safe_globals import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from gradsmith.serialization._unpickler import Reading
from gradsmith.serialization._vocabulary import layout_named

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]

_File: TypeAlias = str | os.PathLike[str] | IO[bytes]
_MapLocation: TypeAlias = Callable[[Tensor, str], Tensor | None] | gradsmith.device | str | Mapping[str, str] | None


def save(
    obj: object,
    f: _File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write anything that can be pickled. Tensors keep their strides, and those that share memory go on sharing it.

    A path is replaced only once the new file is whole, so a failure or a kill leaves the old one as it was.
    """
    _check_pickle_module(pickle_module)
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise AttributeError(f"save takes a path, or a file with a write method, not {type(f).__name__}")
    pickled, storages = pickle_with_storages(obj, pickle_protocol, _use_new_zipfile_serialization)
    with contextlib.ExitStack() as stack:
        if isinstance(f, str | os.PathLike):
            f = stack.enter_context(open(stack.enter_context(replacing(f)), "wb"))
        if _use_new_zipfile_serialization:
            write_archive(Stream(f), pickled, storages)
        else:
            write_pickle_run(stream := Stream(f), pickled, storages, pickle_protocol)
            stream.flush()


def load(
    f: _File,
    map_location: _MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` wrote, here or in PyTorch. 16-bit floats become float32.

    Args:
        f: A path, or an open binary file that can seek.
        map_location: Where tensors go: a device, a dict from saved locations to new ones, or a function of a storage
            and its saved location. By default they go where they were.
        pickle_module: Only `pickle` is supported.
        weights_only: Unless it is False, the file may hold only tensors, plain containers and what `safe_globals`
            lists, and no code from it runs. Left out, it is False only with a `pickle_module`, or if
            TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD is set. TORCH_FORCE_WEIGHTS_ONLY_LOAD overrules False.
        mmap: Map the file instead of reading it. Changes to the tensors do not reach the file.
        pickle_load_args: For the unpickler, such as `encoding`.
    """
    weights_only = _is_restricted(weights_only, pickle_module)
    if pickle_module is not None:
        _check_pickle_module(pickle_module)
        if weights_only:
            raise RuntimeError("weights_only=True uses an unpickler of its own, so it cannot take a pickle_module")
    if mmap and not isinstance(f, str | os.PathLike):
        raise ValueError("mmap=True needs a path, not an open file")
    place = _placer(map_location)
    with _opened(f) as file:
        reading = Reading(str(getattr(file, "name", "the file")), place, weights_only, pickle_load_args)
        head = _first_bytes(file, reading.name)
        if is_zip(head):
            return read_archive(file, reading, bool(mmap))
        if not is_pickle_run(head) and not is_tar(head):
            raise RuntimeError(f"{reading.name} is not a checkpoint in any of PyTorch's formats; {_guess(head)}")
        if mmap:
            raise RuntimeError(f"mmap=True needs the zip format, and {reading.name} is from before PyTorch 1.6")
        return read_pickle_run(file, reading) if is_pickle_run(head) else read_tar(file, reading)


def _is_restricted(weights_only: bool | None, pickle_module: object) -> bool:
    names = ("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    always, never = (os.environ.get(name) in ("1", "y", "yes", "true") for name in names)
    if always and never:
        raise RuntimeError(f"{' and '.join(names)} are both set; unset one")
    if never and weights_only is None:
        warnings.warn(f"{names[1]} is set, so this file may run any code as it loads", stacklevel=3)
        return False
    return always or (pickle_module is None if weights_only is None else bool(weights_only))


def _first_bytes(file: IO[bytes], name: str) -> bytes:
    start = file.tell()
    head = file.read(512)
    file.seek(start)
    if not isinstance(head, bytes):
        raise TypeError(f"{name} must be opened in binary mode")
    if not head:
        raise EOFError(f"{name} is empty")
    return head


def _guess(head: bytes) -> str:
    if head[8:9] == b"{":
        return "it looks like a safetensors file, which gradsmith.safetensors.load_file reads"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, so fetch the real file"
    return f"it starts with {head[:8]!r}"


def _check_pickle_module(module: object) -> None:
    if module is not pickle:
        raise NotImplementedError("gradsmith supports only pickle_module=pickle")


@contextlib.contextmanager
def _opened(f: _File) -> Iterator[IO[bytes]]:
    if isinstance(f, str | os.PathLike):
        with open(f, "rb") as file:
            yield file
    elif hasattr(f, "seek") and getattr(f, "seekable", lambda: True)():
        yield f
    else:
        raise AttributeError(f"load takes a path or a file that can seek, not {type(f).__name__}; use io.BytesIO")


def _placer(map_location: _MapLocation) -> Callable[[Tensor, str], Tensor]:
    if not (callable(map_location) or isinstance(map_location, gradsmith.device | str | Mapping | None)):
        raise TypeError(f"map_location must be a device, a dict or a function, not {type(map_location).__name__}")

    def place(storage: Tensor, location: str) -> Tensor:
        if callable(map_location):
            if (placed := map_location(storage, location)) is not None:
                return placed
        elif isinstance(map_location, Mapping):
            location = str(map_location.get(location, location))
        elif map_location is not None:
            location = str(map_location)
        if location.startswith("cuda") and not gradsmith.cuda.is_available():
            raise RuntimeError(f"a tensor is to go to {location}, and there is no CUDA device; pass map_location='cpu'")
        return storage.to(location)

    return place


MAP_LOCATION = _MapLocation
_get_layout = layout_named  # PyTorch's plain pickles name it

explain_absences(__name__)
