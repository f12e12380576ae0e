"""Runs a test under both loaders, on the op file that its module gives as `path`."""

import pytest
import torch

import gradsmith


@pytest.fixture(scope="module", params=[gradsmith, torch], ids=["gradsmith", "pytorch"])
def library(request):
    return request.param


@pytest.fixture(scope="module")
def ops(library, path):
    return (gradsmith.load_ops if library is gradsmith else gradsmith.load_torch_ops)(path)
