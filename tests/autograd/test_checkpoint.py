import pytest

import gradsmith
from gradsmith.utils.checkpoint import checkpoint

either_kind = pytest.mark.parametrize("reentrant", [True, False])


@either_kind
def test_gradients_and_the_random_stream_are_as_without_a_checkpoint(lib, leaf, reentrant):
    def block(x, number):
        return (x * weight * lib.rand(3)).sin() * number, "text", x.exp()

    results = []
    for run in (block, lambda *args: lib.utils.checkpoint.checkpoint(block, *args, use_reentrant=reentrant)):
        lib.manual_seed(0)
        x, weight = leaf(1, 2, 3), leaf(0.5)
        first, _, second = run(x * 1, 4)
        (first * second * lib.rand(3)).sum().backward()
        results.append((x.grad.tolist(), weight.grad.item(), lib.rand(1).item()))
    assert results[0] == results[1]


@either_kind
def test_a_checkpoint_keeps_only_its_input(reentrant):
    def block(x):
        for _ in range(10):
            x = x.tanh()
        return x

    x = gradsmith.ones(100_000, requires_grad=True)
    before = gradsmith._C.allocated_bytes()
    loss = checkpoint(block, x, use_reentrant=reentrant).sum()
    assert gradsmith._C.allocated_bytes() - before < 4 * x.numel()
    loss.backward()
    assert gradsmith._C.allocated_bytes() - before < 2 * 4 * x.numel()


@either_kind
def test_sequential_runs_all_but_the_last_segment_twice(agree, reentrant):
    def scenario(lib):
        calls, x = [], lib.tensor([0.5, 1.0], dtype=lib.float64, requires_grad=True)
        steps = [lambda y, i=i: calls.append(i) or y.sin() for i in range(7)]
        lib.utils.checkpoint.checkpoint_sequential(steps, 3, x, use_reentrant=reentrant).sum().backward()
        return calls, x.grad

    agree(scenario)


def test_nested_checkpoints_with_keywords_and_containers_give_higher_derivatives(agree):
    def scenario(lib):
        def run(function, *args, **kwargs):
            return lib.utils.checkpoint.checkpoint(function, *args, use_reentrant=False, **kwargs)

        def outer(parts, *, scale):
            y = run(lambda y: y.sin() * x, parts["a"].exp())
            y[0].mul_(scale[1])
            return y.tanh()

        x = lib.tensor([0.5, 1.0], dtype=lib.float64, requires_grad=True)
        y = run(outer, {"a": x * 2}, scale=x * x)
        results = [lib.autograd.grad(y.sum(), x, retain_graph=True)]
        for _ in range(3):
            (y,) = lib.autograd.grad(y.sum(), x, create_graph=True)
            results.append(y)
        return results

    agree(scenario)


@either_kind
def test_changing_an_input_before_backward_raises(lib, leaf, reentrant):
    x = leaf(1) * 1
    y = lib.utils.checkpoint.checkpoint(lambda x: (x + 1).sin(), x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_changing_a_saved_weight_or_intermediate_raises():
    x, weight = gradsmith.ones(1, requires_grad=True), gradsmith.ones(1, requires_grad=True)
    stepped = checkpoint(lambda x: x * weight, x, use_reentrant=False)
    with gradsmith.no_grad():
        weight.add_(1)
    for y in (stepped, checkpoint(lambda x: x.exp().add_(1).sin(), x, use_reentrant=False)):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()


@pytest.mark.parametrize("second_run", [lambda x: x + 1, lambda x: x[:1].sin()])
def test_a_second_run_that_differs_raises(lib, leaf, second_run):
    runs = iter([lib.sin, second_run])
    y = lib.utils.checkpoint.checkpoint(lambda x: next(runs)(x), leaf(1, 2), use_reentrant=False)
    with pytest.raises(lib.utils.checkpoint.CheckpointError):
        y.sum().backward()


def test_the_limits_of_the_reentrant_kind(lib, leaf):
    x, run = leaf(1), lib.utils.checkpoint.checkpoint
    with pytest.raises(RuntimeError, match="use_reentrant"):
        lib.autograd.grad(run(lib.sin, x, use_reentrant=True), x)
    with pytest.raises(ValueError):
        run(lib.sin, input=x, use_reentrant=True)
    with pytest.warns(UserWarning, match="None of the inputs"):
        run(lib.sin, x.detach(), use_reentrant=True)
    with pytest.warns(UserWarning, match="use_reentrant"):
        run(lib.sin, x)
