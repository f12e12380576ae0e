"""How many calls, waits and bytes the card is asked for."""

import pytest
from on_device import cost, counter
from whole_steps import costs_of

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn


@pytest.mark.parametrize(
    ("name", "calls", "compiled_calls", "gigabytes_moved", "gigabytes_held"),
    [("ResNet-18", 400, 200, 7.5, 0.7), ("GPT-2", 800, 400, 58, 8.5)],
)
def test_a_training_step(name, calls, compiled_calls, gigabytes_moved, gigabytes_held):
    counter("launches")
    found = costs_of(name)
    assert found.plain.calls < calls and found.compiled.calls < compiled_calls and found.update.calls == 1
    assert found.plain.waits == found.compiled.waits == 0
    assert 0 < found.moved < gigabytes_moved * 1e9
    assert max(found.plain.bytes, found.compiled.bytes) < gigabytes_held * 1e9


def test_attention_with_dropout_holds_no_scores():
    x = torch.randn(1, 1, 256, 4, device="cuda", requires_grad=True)
    query, key, value = (x.detach().requires_grad_() for _ in range(3))
    with cost() as spent:
        F.scaled_dot_product_attention(query, key, value, dropout_p=0.1, is_causal=True).backward(x)
    assert spent.calls == 4 and spent.bytes <= 6 * x.nbytes


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_step_is_one_kernel_each_way_beside_its_product(kind):
    layer, launches = kind(3, 4).cuda(), []
    for steps in (10, 30):
        x, before = torch.ones(steps, 2, 3, device="cuda"), counter("launches")
        layer.zero_grad()
        layer(x)[0].sum().backward()
        launches.append(counter("launches") - before)
    assert launches[1] - launches[0] == 2 * 20


ALONG_LINES = {
    "argmax": (lambda x: x.argmax(), 2, 0.1),
    "argmin_of_columns": (lambda x: x.view(-1, 8).argmin(0), 2, 0.1),
    "max_of_rows": (lambda x: x.view(8, -1).max(1), 1, 0.1),
    "cumsum": (lambda x: x.cumsum(0), 2, 1.1),
    "cumprod_of_rows": (lambda x: x.view(8, -1).cumprod(1), 1, 1),
    "max_pool": (lambda x: F.max_pool2d(x.view(-1, 16, 16), 3, 2, 1), 1, 0.5),
    "max_pool_of_one_plane": (lambda x: F.max_pool2d(x.view(1, 128, 256), 7, 1, 3), 1, 2),
    "max_pool_of_one_volume": (lambda x: F.max_pool3d(x.view(1, 32, 32, 32), 3, 1, 1), 1, 2),
    "argsort_of_rows": (lambda x: x[:4096].view(-1, 64).argsort(), 1, 0.25),
    "topk": (lambda x: x[:4096].topk(5), 5, 0.1),
}


@pytest.mark.parametrize("name", ALONG_LINES)
def test_one_pass_or_two_with_no_large_temporary(name):
    function, calls, share_of_the_input = ALONG_LINES[name]
    x = torch.randn(1 << 15, device="cuda")
    for _ in range(2):  # pooling keeps its table of windows
        with cost() as spent:
            function(x)
    assert spent.calls <= calls and spent.bytes <= share_of_the_input * x.nbytes and not spent.waits


def test_unique_brings_only_its_count_to_the_host():
    x = torch.randint(50, (3000,), device="cuda")
    with cost() as counting:
        x.nonzero()
    with cost() as spent:
        x.unique(return_counts=True)
    assert spent.waits == counting.waits and spent.calls > counting.calls


@pytest.mark.parametrize("function", [torch.mul, lambda x, weight: F.layer_norm(x, [64], weight)], ids=["mul", "norm"])
def test_a_broadcast_gradient_is_never_written_whole(function):
    x, weight = torch.randn(256, 64, device="cuda"), torch.ones(64, device="cuda", requires_grad=True)
    result = function(x, weight)
    with cost() as spent:
        result.backward(x)
    assert spent.calls == 2 and spent.bytes <= x.nbytes / 7


def test_a_gradient_of_few_terms_is_summed_in_its_own_launch():
    x, weight = torch.randn(3, 1024, device="cuda"), torch.ones(1024, device="cuda", requires_grad=True)
    result = x * weight
    with cost() as spent:
        result.backward(x)
    assert spent.calls == 1 and spent.bytes == weight.nbytes and torch.allclose(weight.grad, (x * x).sum(0))


def test_a_norms_two_gradients_share_the_launch_that_adds_them_up():
    x, norm = torch.randn(2048, 16, device="cuda"), nn.LayerNorm(16).cuda()
    result = norm(x)
    with cost() as spent:
        result.backward(x)
    assert spent.calls == 2 and torch.allclose(norm.bias.grad, x.sum(0), atol=1e-3)


def test_a_gather_is_one_launch_with_no_temporary():
    x, index = torch.randn(64, 64, device="cuda"), torch.randint(64, (64, 64), device="cuda")
    with cost() as spent:
        x.gather(1, index)
    assert spent.calls == 1 and spent.bytes == x.nbytes
