"""The choice among PyTorch's attention kernels. gradsmith's one kernel takes every call, so it stands for each."""

import contextlib
import enum
from collections.abc import Iterator

from gradsmith._compat.absences import explain_absences

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """Checks its arguments, and changes nothing: the kernel already has every derivative that `MATH` is chosen for."""
    if not all(isinstance(each, SDPBackend) for each in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError(f"sdpa_kernel takes an SDPBackend or a list of them, not {backends!r}")
    yield


explain_absences(__name__)
