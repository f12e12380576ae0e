"""`compile` on the card gives what the plain call does, in fewer launches."""

import sys
from pathlib import Path

import pytest
from beside_the_cpu import drawn
from on_device import counter
from whole_steps import MODELS, parts_of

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


FOLDS = {
    "everything": ((70_001,), lambda x: [(x * x).sum(), (x * 2).amax(), (x + 1).mean()]),
    "columns": ((2_000, 37), lambda x: [y := x.tanh(), y.sum(0), (y * x).amin(0)]),
    "few_columns": ((9_000, 5), lambda x: [x.exp().mean(0)]),
    "many_columns": ((6, 700), lambda x: [x.sin().prod(0)]),
    "long_rows": ((3, 20_000), lambda x: [y := x.cos(), y.sum(1), y.square().sum(1)]),
    "short_rows": ((301, 7), lambda x: [(x - 1).abs().amax(1)]),
    "truths": ((9_000, 7), lambda x: [(x > 3.8).any(0), (x < 3.8).all(0)]),
    "channels": ((40, 3, 250), lambda x: [y := x.relu(), y.sum((0, 2)), (y * x).sum((0, 2))]),
    "a_join": ((600, 40), lambda x: [y := torch.cat([x[:, 8:] * 2, x[:, :1], x], 1), y.sum(0)]),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, torch.float32) for name in FOLDS), ("columns", torch.float64), ("channels", torch.float64)],
)
def test_folds_are_one_launch_with_their_neighbours_and_repeat_to_the_bit(name, dtype):
    shape, function = FOLDS[name]
    x = drawn(*shape, dtype=dtype)
    first, *later = (torch.explain(function, x.cuda()) for _ in range(3))
    assert len(first.kernels) == 1 and all(all(map(torch.equal, first.result, each.result)) for each in later)
    error = 100 * torch.finfo(dtype).eps
    for found, expected in zip(first.result, function(x.double()), strict=True):
        assert torch.allclose(found.cpu().double(), expected.double(), error, error)


def test_a_join_takes_in_what_makes_its_pieces():
    def rotated(x, angle):
        return x * angle.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angle.sin()

    x, angle = drawn(5, 6, 8), drawn(5, 6, 8) * 2
    explanation = torch.explain(rotated, x.cuda(), angle.cuda())
    assert len(explanation.kernels) == 1 and torch.allclose(explanation.result.cpu(), rotated(x, angle))


@pytest.mark.parametrize("order", [1, -1])
def test_a_long_join_takes_a_piece_with_a_long_stride(order):
    def joined(table, line):
        return torch.cat([line * 2, table[:, 0]][::order]) + 1

    table, line = drawn(4, 1 << 16), drawn(70_000)
    assert torch.equal(torch.explain(joined, table.cuda(), line.cuda()).result.cpu(), joined(table, line))


def test_folds_along_different_dimensions_get_a_kernel_each():
    def sums(x):
        y = x.sin()
        return y.sum(0), y.sum(1)

    x = drawn(50, 60)
    explanation = torch.explain(sums, x.cuda())
    assert len(explanation.kernels) == 2
    assert all(torch.allclose(a.cpu(), b) for a, b in zip(explanation.result, sums(x), strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_a_compiled_model_trains_as_the_plain_one_does(name):
    def trained(wrap):
        torch.manual_seed(0)
        model, _, passes = parts_of(name, is_small=True)
        run = wrap(passes)
        for _ in range(2):
            run()
        return [*(parameter.grad for parameter in model.parameters()), *model.buffers()]

    torch.set_default_dtype(torch.float64)
    try:
        plain, compiled = trained(lambda passes: passes), trained(torch.compile)
    finally:
        torch.set_default_dtype(torch.float32)
    assert all(torch.allclose(a, b, 1e-8, 1e-9) for a, b in zip(plain, compiled, strict=True))


def test_deferred_work_reaches_its_stream_before_an_event_does():
    @torch.compile
    def hand_over(x):
        y, side = x * 2 + 1, torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with side:
            return (y * y).sum().item()

    assert [hand_over(torch.full((10,), float(n), device="cuda")) for n in range(4)] == [10, 90, 250, 490]
