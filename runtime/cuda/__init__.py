"""The CUDA device. Nothing here loads pycuda or the driver until a program asks about the card."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gradsmith import _C
from gradsmith._cuda import card as _card
from gradsmith._cuda.toolkit import OutOfMemoryError
from gradsmith._device import DeviceName, open_device
from gradsmith._device import device as _device
from gradsmith._tensor import Tensor
from gradsmith._tensor import pinned as _pinned
from gradsmith.random import _cuda_generator

if TYPE_CHECKING:
    from gradsmith.cuda import amp as amp

__all__ = [
    "OutOfMemoryError",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]


def _index_of(device: DeviceName) -> int | None:
    if device is None:
        return None
    if (named := _device(device)).type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {named}")
    return named.index


def _open(device: DeviceName) -> None:
    open_device(_device("cuda", _index_of(device)))


def is_available() -> bool:
    """Whether pycuda, the driver, NVRTC and a card are all there. `gradsmith info` says which is not."""
    return device_count() > 0


def device_count() -> int:
    return 0 if _card.what_is_missing() else _card.count()


def init() -> None:
    _open(None)


def is_initialized() -> bool:
    return _card.in_use() is not None


def current_device() -> int:
    return _card.start(None).index


def set_device(device: DeviceName) -> None:
    """Chooses the process's one card. It has to come before the first tensor on CUDA."""
    if not (isinstance(device, int) and device < 0):
        _open(device)


def get_device_name(device: DeviceName = None) -> str:
    return str(_card.find(_index_of(device)).name())


def get_device_capability(device: DeviceName = None) -> tuple[int, int]:
    major, minor = _card.find(_index_of(device)).compute_capability()
    return major, minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Any card can store it. Products use it directly from compute capability 8 on."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))


def synchronize(device: DeviceName = None) -> None:
    """Waits for all of the card's work, and raises what a kernel found wrong meanwhile."""
    _open(device)
    _C.cuda_synchronize()


# Memory, in bytes


def _usage(device: DeviceName) -> tuple[int, ...]:
    index, card = _index_of(device), _card.in_use()
    return _C.cuda_usage() if card and index in (None, card.index) else (0, 0, 0, 0)


def memory_allocated(device: DeviceName = None) -> int:
    return _usage(device)[0]


def max_memory_allocated(device: DeviceName = None) -> int:
    return _usage(device)[1]


def memory_reserved(device: DeviceName = None) -> int:
    """What tensors hold, and what the cache keeps for the next ones."""
    return _usage(device)[2]


def max_memory_reserved(device: DeviceName = None) -> int:
    return _usage(device)[3]


def reset_peak_memory_stats(device: DeviceName = None) -> None:
    _open(device)
    _C.cuda_reset_peaks()


def mem_get_info(device: DeviceName = None) -> tuple[int, int]:
    """The card's free and total memory."""
    _open(device)
    return _C.cuda_memory_info()


def empty_cache() -> None:
    """Gives the driver back the memory that no tensor holds."""
    _C.cuda_empty_cache()
    _pinned.free_spares()


# Random numbers. As in PyTorch, seeding is safe where there is no card.


def manual_seed(seed: int) -> None:
    _cuda_generator.manual_seed(int(seed))


def seed() -> None:
    _cuda_generator.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    return _cuda_generator.initial_seed()


def get_rng_state(device: DeviceName = "cuda") -> Tensor:
    _open(device)
    return _cuda_generator.get_state()


def set_rng_state(new_state: Tensor, device: DeviceName = "cuda") -> None:
    _open(device)
    _cuda_generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """A state for each card. Only one card is ever used, so they are all its state."""
    return [_cuda_generator.get_state() for _ in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    for state in new_states:
        _cuda_generator.set_state(state)
