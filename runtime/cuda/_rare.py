"""What few programs ask of `cuda`, so that it loads on first use."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace

import gradsmith
from gradsmith._device import DeviceName
from gradsmith._tensor.legacy_types import LEGACY_TYPES, legacy_type

globals().update({name.removeprefix("torch."): legacy_type(dtype, True) for dtype, name in LEGACY_TYPES.items()})


@contextlib.contextmanager
def device(device: DeviceName) -> Iterator[None]:
    """A process uses one card, so this only checks that it names that one. None and a negative index name none."""
    if device is not None:
        gradsmith.cuda.set_device(device)
    yield


def get_device_properties(device: DeviceName = None) -> SimpleNamespace:
    major, minor = gradsmith.cuda.get_device_capability(device)
    name, total = gradsmith.cuda.get_device_name(device), gradsmith.cuda.mem_get_info(device)[1]
    return SimpleNamespace(name=name, major=major, minor=minor, total_memory=total)
