"""These tests need a device. `make test-cuda` runs them through with_device.py, which provides one."""

import ctypes
import os

import pytest
from on_device import is_stand_in

import gradsmith


@pytest.fixture(autouse=True)
def device_at_rest():
    if not gradsmith.cuda.is_available():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no CUDA device: run `make test-cuda`")
    gradsmith.manual_seed(0)
    if is_stand_in():
        ctypes.CDLL("libcuda.so.1").stand_in_restart_shuffling()
    # The tests compare with the CPU at float32's own precision.
    with gradsmith.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    gradsmith.cuda.synchronize()
