"""These tests need a device. `make test` runs them through with_device.py, which provides one."""

import os

import pytest

import gradsmith


@pytest.fixture(autouse=True)
def device_at_rest():
    if not gradsmith.cuda.is_available():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no CUDA device: run `make test-cuda`")
    yield
    gradsmith.cuda.synchronize()
