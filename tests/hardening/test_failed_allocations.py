"""Each allocation of a training step fails in turn. That gives an exception, no leak, and a usable library."""

import gc
import itertools
import sys

from child_process import isolated

import gradsmith as torch
from gradsmith import _C, nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.see = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(2))
        self.embed, self.norm, self.cell = nn.Embedding(3, 9), nn.LayerNorm(9), nn.LSTMCell(9, 3)

    def forward(self, images, labels):
        x = self.norm(self.see(images) + self.embed(labels)[:, None])
        x = nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).clone()
        x[:, 0] *= 2
        return nn.functional.cross_entropy(self.cell(torch.cat(x.unbind(1))[labels])[0], labels)


class PlainModel(nn.Module):
    """No closure or generator runs in its step. CPython 3.11 itself leaks a frame when it cannot allocate one."""

    def __init__(self):
        super().__init__()
        self.see, self.norm = nn.Linear(8, 3), nn.LayerNorm(3)

    def forward(self, images, labels):
        x = self.norm(self.see(images[:, None, None])).relu() + 1
        x[..., 0] *= 2
        x = torch.cat(x.unbind(-2), 1).max(1).values[labels]
        return nn.functional.cross_entropy(x.flatten(1), labels)


def fail_each(kind, start_failing, stop_failing, may_leak=False):
    """`start_failing(n)` lets n allocations through, and refuses the next."""
    torch.manual_seed(0)
    model, images, labels = kind(), torch.randn(5, 1, 8, 8), torch.tensor([0, 1, 2, 0, 1])
    optimizer = torch.optim.Adam(model.parameters(), lr=0)

    def step():
        model(images, labels).backward()
        optimizer.step()

    def gradients_after_a_step():
        optimizer.zero_grad()
        step()
        return [parameter.grad.tolist() for parameter in model.parameters()]

    def holdings():
        optimizer.zero_grad()
        gc.collect()
        sys._clear_type_cache()
        return _C.allocated_bytes(), sys.getallocatedblocks()

    expected = gradients_after_a_step()
    gc.freeze()
    bytes_before, blocks_before = holdings()
    failures = quiet_run = 0
    for count in itertools.count():
        optimizer.zero_grad()
        try:
            start_failing(count)
            try:
                step()
            finally:
                stop_failing()
        except (MemoryError, RuntimeError) as error:
            assert isinstance(error, MemoryError) or "can't allocate memory" in str(error), (count, error)
            failures, quiet_run = failures + 1, 0
        else:
            assert [parameter.grad.tolist() for parameter in model.parameters()] == expected, count
            quiet_run += 1
        assert gradients_after_a_step() == expected, count
        assert may_leak or holdings()[0] == bytes_before, count
        if quiet_run == 30:
            break
    assert failures > 100
    assert may_leak or holdings()[1] - blocks_before < 50, "Python objects leaked"


@isolated
def test_each_allocation_of_the_core_fails_in_turn():
    fail_each(Model, _C.fail_allocation, lambda: _C.fail_allocation(-1))


@isolated
def test_each_allocation_of_python_fails_in_turn():
    import _testcapi

    hooks = lambda count: _testcapi.set_nomemory(count, count + 1), _testcapi.remove_mem_hooks
    fail_each(PlainModel, *hooks)
    fail_each(Model, *hooks, may_leak=True)
