"""Finds out whether CUDA can be used, and opens the process's one card for the core."""

import os
import threading
from typing import Any, NamedTuple

from gradsmith import _C
from gradsmith._cuda.toolkit import OutOfMemoryError


class Card(NamedTuple):
    index: int  # type: ignore[assignment]
    architecture: str
    kernels: Any


_card: Card | None = None
_count = 0
_counted_in: int | None = None
_starting = threading.Lock()


def in_use() -> Card | None:
    return _card


def count() -> int:
    return _count


def compiler() -> Any:
    import pycuda.driver

    from gradsmith._cuda.nvrtc import find_compiler

    return find_compiler(pycuda.driver.get_driver_version())


def what_is_missing() -> list[str]:
    """Each thing that keeps CUDA from working, with how to get it. Only success is remembered."""
    global _count, _counted_in
    if _count:
        return []
    import ctypes
    import importlib.util

    missing = []
    if not importlib.util.find_spec("pycuda"):
        missing.append("pycuda is not installed: install gradsmith with its 'cuda' extra")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        missing.append("the NVIDIA driver (libcuda.so.1) was not found: install it, and pass the card to any container")
    if missing:
        return missing
    no_card = "no CUDA card was found{}: see what nvidia-smi shows, and check CUDA_VISIBLE_DEVICES"
    try:
        import pycuda.driver
    except Exception as error:
        return [f"pycuda did not load ({error}): install it again, with the CUDA toolkit on PATH"]
    if compiler() is None:
        return [
            "NVRTC was not found, of CUDA 12 or later and no later than the driver: install gradsmith with its 'cuda' "
            "extra, or the CUDA toolkit"
        ]
    try:
        pycuda.driver.init()
        _count, _counted_in = pycuda.driver.Device.count(), os.getpid()
    except pycuda.driver.Error as error:
        return [no_card.format(f" ({error})")]
    return [] if _count else [no_card.format("")]


def find(index: int | None) -> Any:
    """pycuda's Device, by default for the card in use."""
    if missing := what_is_missing():
        raise RuntimeError(f"gradsmith cannot use 'cuda', because {'; and '.join(missing)}")
    if _counted_in != os.getpid():
        raise RuntimeError(
            "Cannot re-initialize CUDA in forked subprocess: the driver does not survive fork. To use CUDA with "
            "multiprocessing, use the 'spawn' start method"
        )
    if index is not None and index >= _count:
        raise RuntimeError(f"invalid device ordinal: there is no cuda:{index}, since there are {_count} card(s)")
    import pycuda.driver

    return pycuda.driver.Device(index if index is not None else _card.index if _card else 0)


def start(index: int | None) -> Card:
    global _card
    if _card is None:
        found = find(index)
        with _starting:
            _card = _card or _open(found, index or 0)
    if index is not None and index != _card.index:
        find(index)
        raise RuntimeError(
            f"this process uses cuda:{_card.index}, and gradsmith has one card for each process; "
            f"run another process for cuda:{index}"
        )
    return _card


def _open(found: Any, index: int) -> Card:
    import pycuda.driver

    from gradsmith._cuda.kernels import Kernels

    try:
        major, minor = found.compute_capability()
        multiprocessors = found.get_attribute(pycuda.driver.device_attribute.MULTIPROCESSOR_COUNT)
        context = found.retain_primary_context()
    except pycuda.driver.Error as error:
        raise RuntimeError(f"cuda:{index} could not be opened: {error}") from None
    kernels = Kernels(architecture := f"sm_{major}{minor}", compiler())
    _C.cuda_start(context.handle, index, multiprocessors, major, kernels.find, OutOfMemoryError, context)
    return Card(index, architecture, kernels)
