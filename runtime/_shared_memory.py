"""Memory that processes share. A forked child inherits it, and `multiprocessing` sends any other its descriptor."""

from __future__ import annotations

import mmap
import os
import weakref
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from ._bytes import from_bytes
from ._dtypes import dtype
from ._tensor import Tensor


class _Segment(mmap.mmap):
    descriptor: int


_segments: weakref.WeakValueDictionary[int, _Segment] = weakref.WeakValueDictionary()


def _map(descriptor: int, kind: dtype) -> Tensor:
    """All of a memory file, as a vector. It takes the descriptor over."""
    try:
        segment = _Segment(descriptor, 0)
    except BaseException:
        os.close(descriptor)
        raise
    segment.descriptor = descriptor
    weakref.finalize(segment, os.close, descriptor)
    values = from_bytes(segment, kind)
    _segments[values.data_ptr()] = segment
    return values


def is_shared(tensor: Tensor) -> bool:
    return tensor.is_cuda or tensor._whole_storage().data_ptr() in _segments


def share(tensor: Tensor) -> None:
    ForkingPickler.register(type(tensor), _reduce)
    old = tensor._whole_storage()
    if is_shared(tensor) or not len(old):
        return
    descriptor = os.memfd_create("gradsmith")
    try:
        os.posix_fallocate(descriptor, 0, old.nbytes)  # so that a lack of memory is an error here, not SIGBUS later
    except OSError:
        os.close(descriptor)
        raise
    new = _map(descriptor, tensor.dtype).copy_(old)
    for moved in (tensor._base, tensor):
        if moved is not None:
            moved.data = new.as_strided(moved.shape, moved.stride(), moved.storage_offset())


def _reduce(tensor: Tensor) -> Any:
    segment = _segments.get(tensor._whole_storage().data_ptr()) if tensor.is_cpu else None
    if segment is None:
        return tensor.__reduce_ex__(4)
    layout = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
    arguments = (type(tensor), DupFd(segment.descriptor), tensor.dtype, layout, tensor.requires_grad)
    return _rebuild, arguments, vars(tensor) or None


def _rebuild(kind: type[Tensor], descriptor: Any, stored: dtype, layout: Any, requires_grad: bool) -> Tensor:
    ForkingPickler.register(kind, _reduce)
    return Tensor._make_subclass(kind, _map(descriptor.detach(), stored).as_strided(*layout), requires_grad)


ForkingPickler.register(Tensor, _reduce)
