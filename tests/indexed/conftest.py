"""Runs a test under both loaders, and with both kinds of kernel."""

import pytest
import torch

import gradsmith
from gradsmith._op_files.indexed import shapes


@pytest.fixture(scope="module", params=[gradsmith, torch], ids=["gradsmith", "pytorch"])
def library(request):
    return request.param


@pytest.fixture(scope="module")
def ops(library, path):
    return (gradsmith.load_ops if library is gradsmith else gradsmith.load_torch_ops)(path)


@pytest.fixture
def as_if_large(monkeypatch):
    """Small tensors take the kernels of large ones, and are cut into many tiles."""
    monkeypatch.setattr(shapes, "_MOST_SHORT", 12)
    monkeypatch.setattr(shapes, "LEAST_SPECIALISED_WORK", 0)
    gradsmith._C.shrink_tiles(True)
    yield
    gradsmith._C.shrink_tiles(False)
