"""Small queries and switches of PyTorch's top level, which few programs use."""

from types import ModuleType
from typing import Any

import gradsmith
from gradsmith import _memory
from gradsmith._device import DeviceName
from gradsmith._tensor import Tensor

torch = gradsmith  # some libraries write torch.torch.Tensor
legacy_contiguous_format = gradsmith.contiguous_format
get_device = Tensor.get_device
_interop_threads = [gradsmith.get_num_threads()]


def typename(obj: Any, /) -> str:
    """A tensor's `type()`, or the full name of a function, a class, or any other object's class."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def is_storage(obj: object, /) -> bool:
    return isinstance(obj, _memory.Storage)


def get_device_module(device: DeviceName = None) -> ModuleType:
    """`cpu` or `cuda`. With no device, that of the accelerator if there is one."""
    named = gradsmith.device(device) if device is not None else gradsmith.accelerator.current_accelerator()
    if not isinstance(module := getattr(gradsmith, named.type if named else "cpu", None), ModuleType):
        raise RuntimeError(f"the device '{named}' has no module")
    return module


def set_default_tensor_type(t: Any, /) -> None:
    """The older way to set the default dtype and device at once, by a type such as `DoubleTensor` or its name."""
    example = gradsmith.empty(0, device="cpu").type(t)
    gradsmith.set_default_dtype(example.dtype)
    gradsmith.set_default_device(None if example.is_cpu else example.device)


def set_flush_denormal(mode: bool, /) -> bool:
    """False, which says that subnormal numbers cannot be switched off."""
    return False


def set_num_interop_threads(count: int, /) -> None:
    """Limits the threads that run separate ops at once. gradsmith starts none."""
    if count < 1:
        raise RuntimeError(f"set_num_interop_threads needs a positive number, not {count}")
    _interop_threads[0] = count


def get_num_interop_threads() -> int:
    return _interop_threads[0]


def get_autocast_cpu_dtype() -> gradsmith.dtype:
    return gradsmith.get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> gradsmith.dtype:
    return gradsmith.get_autocast_dtype("cuda")


def is_autocast_cpu_enabled() -> bool:
    return gradsmith.is_autocast_enabled("cpu")
