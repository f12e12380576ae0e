"""Entries with named indices on the card, against the CPU."""

from pathlib import Path

import pytest

import gradsmith

# Large enough for kernels of their own, with extents that fill no tile or warp exactly.
SHAPES = {
    "gaussian_product": [(70, 3), (90, 3), (90, 2)],
    "chamfer": [(2, 70, 3), (2, 45, 3)],
    "capped_attention": [(37, 19), (37, 19), (37, 21)],
    "linear_cross_entropy": [(35, 17), (70, 17), (70, (35,))],
    "causal_convolution": [(2, 19, 150), (19, 3)],
    "graph_attention": [(40, 17), (300,), (40, (300,)), (40, (300,))],
    "selective_scan": [(2, 30, 19), (2, 30, 19), (19, 16), (2, 30, 16), (2, 30, 16), (19, 16)],
    "soft_alignment": [(3, 5, 6)],
}


def derivatives(name, device):
    op = getattr(gradsmith.load_ops(Path(__file__).parents[1] / "indexed" / "indexed.yaml"), name)
    gradsmith.manual_seed(0)
    inputs = [
        gradsmith.randint(*shape).to(device)
        if isinstance(shape[-1], tuple)
        else gradsmith.rand(shape, dtype=gradsmith.float64).to(device).requires_grad_()
        for shape in SHAPES[name]
    ]
    result = op(*inputs)
    found = [result, *gradsmith.autograd.grad(result.sin().sum(), [x for x in inputs if x.requires_grad])]
    assert all(each.device.type == device for each in found)
    return [each.cpu() for each in found]


@pytest.mark.parametrize("name", SHAPES)
def test_it_agrees_with_the_cpu(name):
    gradsmith.testing.assert_close(derivatives(name, "cuda"), derivatives(name, "cpu"))


def test_a_scatter_is_repeatable_when_that_is_asked():
    gradsmith.use_deterministic_algorithms(True)
    try:
        gradsmith.testing.assert_close(derivatives("graph_attention", "cuda"), derivatives("graph_attention", "cpu"))
    finally:
        gradsmith.use_deterministic_algorithms(False)


def test_a_subscript_out_of_range_raises(op_file):
    take = gradsmith.load_ops(op_file("- name: take(Tensor x, Tensor at) -> Tensor\n  forward[n]: x[at[n]]\n")).take
    with pytest.raises(IndexError, match="is 3, which is out of bounds"):
        take(gradsmith.ones(3, device="cuda"), gradsmith.tensor([0, 3], device="cuda"))
