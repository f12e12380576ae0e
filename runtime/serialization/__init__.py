"""`save` and `load`, in PyTorch's zip format."""

from __future__ import annotations

import contextlib
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, TypeAlias

import gradsmith
from gradsmith._absences import explain_absences
from gradsmith._files import replacing
from gradsmith._tensor import Tensor
from gradsmith.serialization._archive import Archive, write_archive
from gradsmith.serialization._pickler import pickle_with_storages
from gradsmith.serialization._safe_globals import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from gradsmith.serialization._unpickler import unpickle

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
    if not _use_new_zipfile_serialization:
        raise NotImplementedError("gradsmith writes only the zip format; drop _use_new_zipfile_serialization=False")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise AttributeError(f"save takes a path, or a file with a write method, not {type(f).__name__}")
    pickled, storages = pickle_with_storages(obj, pickle_protocol)
    if isinstance(f, str | os.PathLike):
        with replacing(f) as draft, open(draft, "wb") as file:
            write_archive(file, pickled, storages)
    else:
        write_archive(f, pickled, storages)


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
            lists, and no code from it runs.
        mmap: Map the file instead of reading it. Changes to the tensors do not reach the file.
        pickle_load_args: For the unpickler, such as `encoding`.
    """
    if pickle_module is not None:
        _check_pickle_module(pickle_module)
        if weights_only:
            raise RuntimeError("weights_only=True uses an unpickler of its own, so it cannot take a pickle_module")
    if mmap and not isinstance(f, str | os.PathLike):
        raise ValueError("mmap=True needs a path, not an open file")
    place = _placer(map_location)
    with _opened(f) as file:
        archive = Archive(file, bool(mmap))
        return unpickle(archive, place, weights_only is None or bool(weights_only), pickle_load_args)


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


explain_absences(__name__)
