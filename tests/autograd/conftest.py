import importlib

import numpy as np
import pytest


def _load(name):
    library = importlib.import_module(name)
    importlib.import_module(f"{name}.utils.checkpoint")
    return library


@pytest.fixture(params=["gradsmith", "torch"])
def lib(request):
    """A test that takes this also runs on PyTorch, which shows that what it expects is PyTorch's behaviour."""
    return _load(request.param)


@pytest.fixture
def leaf(lib):
    return lambda *values: lib.tensor(values, dtype=lib.float64, requires_grad=True)


def _assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        _assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, tuple | list):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs))
        for one, other in zip(ours, theirs, strict=True):
            _assert_same(one, other)
    elif hasattr(theirs, "requires_grad"):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), rtol=1e-9, atol=1e-11, strict=True)
    else:
        assert ours == theirs


@pytest.fixture
def agree():
    """Runs a function of a library on both libraries, and compares the nested results."""
    return lambda scenario: _assert_same(scenario(_load("gradsmith")), scenario(_load("torch")))
