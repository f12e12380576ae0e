"""Plain calls inside PyTorch go round its dispatcher, and must still behave as PyTorch's own ops do."""

import threading

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import gradsmith

pytestmark = pytest.mark.xdist_group("direct calls")


def plain(x, y, scale=2.0):
    return (x * y).sin() * scale


@pytest.fixture(scope="module")
def op(op_file):
    text = "- name: f(Tensor x, Tensor y, float scale=2.0) -> Tensor\n  forward: sin(x * y) * scale\n"
    return gradsmith.load_torch_ops(op_file(text)).f


def saved_elsewhere(f, x, y):
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.tolist(), torch.tensor):
        return f(x, y)


USES = {
    "plain": lambda f, x, y: f(x, y),
    "keywords": lambda f, x, y: f(y=y, x=x, scale=3),
    "a number for a tensor": lambda f, x, y: f(x, 1.5) + f(2, y),
    "whole numbers": lambda f, x, y: f(x, torch.arange(3)) + f(torch.arange(3), y),
    "two dtypes": lambda f, x, y: f(x, y.double()),
    "strided": lambda f, x, y: f(x.T, y[:, None].expand(3, 2))[::2],
    "lazily negated": lambda f, x, y: f(torch._neg_view(x), y),
    "a slice of a lazy zero": lambda f, x, y: torch.cat([x, f(x, y)]).sgn() + f(x, y).sum(),
    "empty": lambda f, x, y: f(x[:0], y),
    "changed in place": lambda f, x, y: f(x, y).mul_(y),
    "checkpointed": lambda f, x, y: checkpoint(f, x, y, use_reentrant=False),
    "saved elsewhere": saved_elsewhere,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_values_and_gradients(op, use):
    torch.manual_seed(0)
    inputs = [torch.nn.Parameter(torch.randn(2, 3)), torch.randn(3, requires_grad=True)]
    found = [[y, *torch.autograd.grad(y.sum(), inputs)] for y in (use(op, *inputs), use(plain, *inputs))]
    torch.testing.assert_close(*found)


def test_a_tensor_for_a_float_is_refused(op):
    with pytest.raises(TypeError, match="'scale' must be float"):
        op(torch.ones(2), torch.ones(2), torch.tensor(2.0, requires_grad=True))


def test_a_result_may_be_dropped_on_another_thread(op):
    results = [op(torch.ones(2), torch.zeros(2)) for _ in range(3)]
    kept = results[0][1:]
    (thread := threading.Thread(target=results.clear)).start()
    thread.join()
    op(torch.ones(2), torch.ones(2))
    assert kept.tolist() == [0]
