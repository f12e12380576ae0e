"""`compile` on the card gives what the plain call does, in fewer launches."""

import sys
from pathlib import Path

import pytest
from on_device import counter

import gradsmith as torch

sys.path.append(str(Path(__file__).parents[1] / "compiling"))
from random_programs import check


@pytest.fixture(autouse=True)
def fresh_plans():
    torch.compiler.reset()


def test_random_programs_give_the_same_when_compiled():
    with torch.device("cuda"):
        kernels = [kernel for seed in range(8) for kernel in check(seed).kernels]
    assert sum(kernel.is_fused for kernel in kernels) >= 16


def test_a_chain_is_one_launch_with_no_temporaries():
    def chain(x, rate):
        return torch.cat([(x[1:] - x[:-1]).tanh() * rate, x[:1]]).clamp_min(-0.1).square() + 1

    compiled, x = torch.compile(chain), torch.randn(10_000, device="cuda")
    for rate in (0.1, 0.2, 0.3):
        torch.cuda.reset_peak_memory_stats()
        launches, held = counter("launches"), torch.cuda.memory_allocated()
        result = compiled(x, rate)
    assert counter("launches") == launches + 1 and torch.cuda.max_memory_allocated() < held + 1.1 * x.nbytes
    assert torch.equal(result, chain(x, 0.3))


def test_deferred_work_reaches_its_stream_before_an_event_does():
    @torch.compile
    def hand_over(x):
        y, side = x * 2 + 1, torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with side:
            return (y * y).sum().item()

    assert [hand_over(torch.full((10,), float(n), device="cuda")) for n in range(4)] == [10, 90, 250, 490]
