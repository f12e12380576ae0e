"""What the tests of reported faults share."""

import importlib

import numpy as np

import gradsmith as torch


def submodule(name):
    return importlib.import_module(f"{torch.__name__}.{name}")


def data(*shape):
    return torch.tensor(np.random.RandomState(0).randn(*shape).astype("float32"))


def assert_values(tensor, expected, atol=1e-5):
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=1e-5, atol=atol)


def filled(value):
    return torch.full((2,), float(value))
