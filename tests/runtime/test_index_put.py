"""`index_put` and `index_put_`, against PyTorch."""

import pytest
import torch

import gradsmith


@pytest.mark.parametrize(
    ("indices", "accumulate"),
    [
        ([[2, 0, 2], [1, 1, 1]], True),
        ([[2, 0, 1], [1, 1, 0]], False),
        ([[[True, False], [True, True], [False, False]]], True),
    ],
)
def test_values_and_gradients_are_pytorchs(indices, accumulate):
    def results(library):
        x, values = library.ones(3, 2, requires_grad=True), library.tensor([2.0, 3.0, 5.0], requires_grad=True)
        put = x.index_put(tuple(map(library.tensor, indices)), values, accumulate)
        (put * put).sum().backward()
        return put.tolist(), x.tolist(), x.grad.tolist(), values.grad.tolist()

    assert results(gradsmith) == results(torch)


def test_a_mask_of_the_wrong_shape_is_refused():
    with pytest.raises(IndexError, match="mask"):
        gradsmith.ones(3).index_put_((gradsmith.tensor([True, False]),), gradsmith.ones(1))
