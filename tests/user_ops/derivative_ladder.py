"""Runs a function under gradsmith or PyTorch, and returns its values and derivatives as arrays."""

import numpy as np
import torch
from numpy.testing import assert_allclose


def ladder(library, function, arrays, orders=3, dtype="float64"):
    """The results; the gradients by an ordinary backward pass; and then each order of derivative with a graph."""
    rng = np.random.default_rng(1)
    inputs = [library.tensor(np.asarray(array, dtype), requires_grad=True) for array in arrays]
    results = function(*inputs)
    values = list(results) if isinstance(results, tuple | list) else [results]
    found = {f"result {i}": value for i, value in enumerate(values)}

    def gradients(weighted, graph):
        live = [(value, weight) for value, weight in weighted if value.requires_grad]
        if not live:
            return [library.zeros_like(x) for x in inputs]
        outputs, weights = zip(*live, strict=True)
        return library.autograd.grad(outputs, inputs, weights, True, graph, materialize_grads=True)

    for order in range(1, orders + 1):
        weighted = [(value, library.tensor(np.asarray(rng.normal(size=tuple(value.shape)), dtype))) for value in values]
        found |= {f"order {order}, input {i}": value for i, value in enumerate(gradients(weighted, False))}
        values = gradients(weighted, True)
        found |= {f"order {order} with a graph, input {i}": value for i, value in enumerate(values)}
    return {name: value.detach().numpy() for name, value in found.items()}


def assert_same_as_pytorch(library, function, reference, arrays, orders=3, dtype="float64", note=""):
    """Wherever PyTorch's value is finite."""
    ours, theirs = ladder(library, function, arrays, orders, dtype), ladder(torch, reference, arrays, orders, dtype)
    assert list(ours) == list(theirs)
    tolerance = 1e-8 if dtype == "float64" else 1e-4
    for name, expected in theirs.items():
        assert (ours[name].shape, ours[name].dtype) == (expected.shape, expected.dtype), f"{name} {note}"
        finite = np.isfinite(expected) | name.startswith("result")
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
        assert_allclose(
            ours[name][finite], expected[finite], rtol=tolerance, atol=tolerance * scale / 10, err_msg=f"{name} {note}"
        )
