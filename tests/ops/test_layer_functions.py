"""The functions behind the layers, at sizes and orders of derivative that PyTorch's own samples do not reach."""

import numpy as np
import pytest
import torch
from agreement import assert_agree, difference
from child_process import isolated
from layer_cases import LARGE, SMALL, results_and_gradients

import gradsmith
from gradsmith.autograd import gradcheck, gradgradcheck

F = gradsmith.nn.functional


@pytest.mark.parametrize("name", LARGE)
def test_results_and_gradients_are_pytorchs(name):
    exact = results_and_gradients(torch, LARGE[name])
    assert difference(results_and_gradients(gradsmith, LARGE[name]), exact) is None
    for ours, expected in zip(results_and_gradients(gradsmith, LARGE[name], "float32"), exact, strict=True):
        # A sum's rounding error follows the size of its terms, not of its result.
        scale = max(1, expected.abs().max().item())
        assert difference(ours.double(), expected.double(), (0, 1e-5 * scale)) is None


@pytest.mark.parametrize("name", LARGE)
def test_the_number_of_threads_changes_nothing(name):
    threads, found = gradsmith.get_num_threads(), []
    try:
        for count in (1, 3):
            gradsmith.set_num_threads(count)
            found.append(results_and_gradients(gradsmith, LARGE[name], "float32"))
    finally:
        gradsmith.set_num_threads(threads)
    assert difference(*found, (0, 0)) is None


@pytest.mark.parametrize("name", SMALL)
def test_two_orders_and_forward_mode_follow_finite_differences(name):
    function, *shapes = SMALL[name]
    rng = np.random.default_rng(0)
    inputs = [gradsmith.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]

    def first_result(*args):
        result = function(gradsmith, *args)
        return result[0] if isinstance(result, tuple) else result

    assert gradcheck(first_result, inputs, check_forward_ad=True)
    assert gradgradcheck(first_result, inputs)


@pytest.mark.parametrize("create_graph", [False, True])
def test_attention_drops_the_weights_that_pytorch_drops(create_graph):
    def program(t):
        rng = np.random.default_rng(0)
        inputs = [t.tensor(rng.normal(size=(2, 3, 37, 5)), requires_grad=True) for _ in range(3)]
        t.manual_seed(3)
        result = t.nn.functional.scaled_dot_product_attention(*inputs, dropout_p=0.3, is_causal=True)
        return result, t.autograd.grad(result.square().sum(), inputs, create_graph=create_graph), t.rand(3)

    assert_agree(program)


@isolated
def test_attention_over_a_long_sequence_never_holds_all_its_scores():
    import resource

    length = 8192  # the scores would take 256 MB
    q, k, v = (gradsmith.randn(1, 1, length, 8, requires_grad=True) for _ in range(3))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    F.scaled_dot_product_attention(q, k, v, is_causal=True).sum().backward()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 24 * 1024
    assert v.grad.sum().item() == pytest.approx(length * 8, rel=1e-4)


def test_a_layers_result_is_no_view_so_changing_it_in_place_is_one_node():
    x = gradsmith.randn(2, 4, 6, 6, requires_grad=True)
    results = F.batch_norm(x, None, None, training=True), F.group_norm(x, 2), F.max_pool2d(x, 2), F.linear(x, x[0, 0])
    assert [result.relu_().grad_fn.name() for result in results] == ["ReluBackward0"] * 4


def test_an_evaluation_pass_keeps_the_statistics_that_it_used():
    mean, variance, weight = gradsmith.zeros(2), gradsmith.ones(2), gradsmith.ones(2, requires_grad=True)
    x = gradsmith.tensor([[1.0, 2.0], [3.0, 6.0]])
    result = F.batch_norm(x, mean, variance, weight, eps=0.0)
    F.batch_norm(x, mean, variance, training=True)
    result.sum().backward()
    assert weight.grad.tolist() == [4, 8]


@pytest.mark.parametrize(
    "call",
    [
        lambda t, f: f.conv2d(t.ones(1, 3, 4, 4), t.ones(2, 2, 3, 3)),
        lambda t, f: f.conv2d(t.ones(1, 2, 2, 2), t.ones(2, 2, 3, 3)),
        lambda t, f: f.conv2d(t.ones(1, 2, 4, 4), t.ones(2, 2, 3, 3), stride=0),
        lambda t, f: f.conv2d(t.ones(1, 2, 4, 4), t.ones(2, 2, 3, 3), padding=-1),
        lambda t, f: f.conv2d(t.ones(1, 2, 4, 4), t.ones(2, 2, 3, 3), t.ones(3)),
        lambda t, f: f.conv2d(t.ones(1, 2, 4, 4).double(), t.ones(2, 2, 3, 3)),
        lambda t, f: f.conv2d(t.ones(4, 4), t.ones(2, 2, 3, 3)),
        lambda t, f: f.conv_transpose2d(t.ones(1, 2, 4, 4), t.ones(2, 2, 3, 3), output_padding=1),
        lambda t, f: f.max_pool2d(t.ones(1, 1, 2, 2), 3),
        lambda t, f: f.max_pool2d(t.ones(1, 1, 4, 4), 2, padding=2),
        lambda t, f: f.avg_pool2d(t.ones(1, 1, 4, 4), 0),
        lambda t, f: f.interpolate(t.ones(1, 1, 4, 4)),
        lambda t, f: f.interpolate(t.ones(1, 1, 4, 4), 2, mode="linear"),
        lambda t, f: f.pad(t.ones(1, 1, 2), (2, 0), "reflect"),
        lambda t, f: f.pad(t.ones(2), (1, 1, 1)),
        lambda t, f: f.batch_norm(t.ones(1, 2), None, None, training=True),
        lambda t, f: f.batch_norm(t.ones(3, 2), t.ones(3), t.ones(3)),
        lambda t, f: f.group_norm(t.ones(2, 3, 4), 2),
        lambda t, f: f.embedding(t.tensor([-1]), t.ones(3, 2)),
        lambda t, f: f.embedding(t.tensor([0.0]), t.ones(3, 2)),
        lambda t, f: f.one_hot(t.tensor([3]), 3),
        lambda t, f: f.dropout(t.ones(2), 1.5),
        lambda t, f: f.binary_cross_entropy(t.tensor([1.5]), t.ones(1)),
        lambda t, f: f.binary_cross_entropy(t.ones(2, 1), t.ones(2)),
        lambda t, f: f.scaled_dot_product_attention(t.ones(1, 2, 3), t.ones(1, 2, 4), t.ones(1, 2, 4)),
        lambda t, f: f.scaled_dot_product_attention(*[t.ones(1, 2, 3)] * 3, t.ones(3, 3)),
    ],
)
def test_a_bad_call_raises_what_pytorch_raises(call):
    with pytest.raises(Exception) as theirs:
        call(torch, torch.nn.functional)
    with pytest.raises(theirs.type):
        call(gradsmith, F)


@isolated
def test_sizes_that_overflow_raise():
    image, kernel, huge = gradsmith.ones(1, 1, 4, 4), gradsmith.ones(1, 1, 3, 3), 2**31 - 1
    for attempt in (
        lambda: F.conv2d(image, kernel, padding=huge),
        lambda: F.conv_transpose2d(image, kernel, stride=huge),
        lambda: F.max_pool2d(image, huge, 1, huge // 2),
        lambda: F.adaptive_avg_pool2d(image, 2**62),
        lambda: F.interpolate(image, scale_factor=1e30),
        lambda: F.pad(image, (2**62, 2**62)),
        lambda: image.repeat(2**40, 2**40, 1, 1),
        lambda: image.repeat_interleave(2**62),
    ):
        with pytest.raises(RuntimeError):
            attempt()


@pytest.mark.parametrize(
    "name", [name for name, case in LARGE.items() if len(case[1]) == 4 and "attention" not in name]
)
def test_an_input_with_its_channels_last_gives_the_same(name):
    function, *shapes = LARGE[name]

    def moved(t, x, *rest):
        return function(t, x.contiguous(memory_format=t.channels_last), *rest)

    assert difference(*(results_and_gradients(gradsmith, (each, *shapes)) for each in (moved, function))) is None
