"""Memory that processes share. A forked child inherits it, and `multiprocessing` sends any other its descriptor.

It is a file with no name, so it goes when the last process that holds it does, however that one ends.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import threading
import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from gradsmith import _C
from gradsmith._dtypes import dtype
from gradsmith._tensor import Tensor

# Python's own mmap keeps a second descriptor, and a model has enough tensors to run out of them.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)

_MFD_CLOEXEC = 1
_RAISE_THE_LIMIT = "; each shared tensor takes a file descriptor, so raise `ulimit -n`"

_by_address: weakref.WeakValueDictionary[int, _Segment] = weakref.WeakValueDictionary()
_by_file: weakref.WeakValueDictionary[int, _Segment] = weakref.WeakValueDictionary()
_promised: weakref.WeakKeyDictionary[object, list[_Segment]] = weakref.WeakKeyDictionary()
_moving = threading.RLock()  # a queue pickles on a thread of its own


class _Segment:
    """One mapped file. It takes the descriptor over."""

    def __init__(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        self.descriptor, self.size = descriptor, status.st_size
        self.address = _libc.mmap(None, self.size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0)
        if self.address == -1:
            os.close(descriptor)
            raise RuntimeError(f"cannot map {self.size} bytes of shared memory: {os.strerror(ctypes.get_errno())}")
        weakref.finalize(self, _unmap, self.address, self.size, descriptor).atexit = False
        _by_address[self.address] = _by_file[status.st_ino] = self

    def values(self, kind: dtype) -> Tensor:
        return _C.wrap_memory(self, self.address, kind, [self.size // kind.itemsize], [1], False)

    def __reduce__(self) -> tuple[Any, ...]:
        # A new process is handed its descriptors only after the pickling, which a temporary tensor would not outlive.
        if (starting := get_spawning_popen()) is not None:
            _promised.setdefault(starting, []).append(self)
        return _receive_segment, (DupFd(self.descriptor),)


def _unmap(address: int, size: int, descriptor: int) -> None:
    _libc.munmap(address, size)
    os.close(descriptor)


def _receive_segment(sent: Any) -> _Segment:
    try:
        descriptor = sent.detach()
    except (FileNotFoundError, ConnectionError, EOFError) as error:
        error.add_note("A tensor's sender has ended too soon: it must stay alive until the tensor is received.")
        raise
    except RuntimeError as error:  # the message came without its descriptor
        raise RuntimeError(f"cannot receive a shared tensor: {error}{_RAISE_THE_LIMIT}") from error
    os.set_inheritable(descriptor, False)
    if (known := _by_file.get(os.fstat(descriptor).st_ino)) is None:
        return _Segment(descriptor)
    os.close(descriptor)
    return known


def new_file() -> int:
    """The descriptor of an empty file in memory. Some builds of Python, conda's among them, lack `os.memfd_create`."""
    descriptor: int = _libc.memfd_create(b"gradsmith", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor


def _new_segment(size: int) -> _Segment:
    descriptor = -1
    try:
        descriptor = new_file()
        os.posix_fallocate(descriptor, 0, size)  # so that a lack of memory is an error here, not SIGBUS later
    except OSError as error:
        if descriptor >= 0:
            os.close(descriptor)
        hint = _RAISE_THE_LIMIT if error.errno == errno.EMFILE else ""
        raise RuntimeError(f"cannot get {size} bytes of shared memory: {error.strerror}{hint}") from error
    return _Segment(descriptor)


def _segment_of(tensor: Tensor) -> _Segment | None:
    return _by_address.get(tensor._whole_storage().data_ptr()) if tensor.is_cpu else None


def is_shared(tensor: Tensor) -> bool:
    return _segment_of(tensor) is not None


def share(tensor: Tensor) -> None:
    """Every view and alias moves too, so `parameter.data.share_memory_()` shares the parameter."""
    if not tensor.is_cpu:
        raise NotImplementedError(f"gradsmith shares only CPU memory between processes, and this is on {tensor.device}")
    with _moving:
        if not is_shared(tensor) and (size := tensor._whole_storage().nbytes):
            _C.move_storage(tensor, _new_segment(size).values(tensor.dtype), _tensors_to_move(tensor))


def _tensors_to_move(tensor: Tensor) -> tuple[Tensor, ...]:
    """An array's address cannot change, so the tensor that keeps its memory alive stays behind."""
    return tuple(each for each in _C.aliases_of(tensor) if not hasattr(each, "_backs_an_array"))


def _with_subclasses(kind: type[Tensor]) -> list[type]:
    return [kind, *(each for subclass in kind.__subclasses__() for each in _with_subclasses(subclass))]


def send_shared(kind: type[Tensor]) -> None:
    """From now on, `multiprocessing` sends tensors of this class and its subclasses as shared memory."""
    for each in _with_subclasses(kind):
        ForkingPickler.register(each, _reduce)


def _reduce(tensor: Tensor) -> Any:
    if tensor.requires_grad and not tensor.is_leaf:
        raise RuntimeError("a graph cannot cross to another process; detach() the tensor before sending it")
    if tensor.is_cpu:
        share(tensor)
    if (segment := _segment_of(tensor)) is None:
        return tensor.__reduce_ex__(4)
    layout = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
    return _rebuild, (type(tensor), segment, tensor.dtype, layout, tensor.requires_grad), vars(tensor) or None


def _rebuild(kind: type[Tensor], segment: _Segment, stored: dtype, layout: Any, requires_grad: bool) -> Tensor:
    return Tensor._make_subclass(kind, segment.values(stored).as_strided(*layout), requires_grad)


def _forget_lock() -> None:
    global _moving
    _moving = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock)
send_shared(Tensor)
