"""Convolutions run on cuDNN under its switches, and on plain kernels where it cannot serve."""

import pytest
from beside_the_cpu import assert_agrees, drawn
from on_device import counter

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith.backends import cudnn

CASES = {
    "1d": (F.conv1d, (2, 4, 9), (6, 2, 3), {"stride": 2, "padding": 3, "groups": 2}),
    "2d": (F.conv2d, (2, 3, 7, 6), (4, 3, 3, 2), {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}),
    "depthwise": (F.conv2d, (1, 3, 5, 5), (6, 1, 3, 3), {"groups": 3, "padding": "same"}),
    "one_pixel": (F.conv2d, (3, 5, 1, 1), (2, 5, 1, 1), {}),
    "3d": (F.conv3d, (2, 2, 4, 5, 3), (3, 2, 2, 3, 1), {"stride": (1, 2, 3), "padding": (1, 0, 1)}),
    "3d_groups": (F.conv3d, (2, 4, 1, 3, 3), (2, 2, 3, 2, 1), {"groups": 2, "padding": (1, 0, 0)}),
    "transposed": (F.conv_transpose2d, (2, 4, 3, 4), (4, 2, 3, 2), {"stride": 3, "output_padding": 1, "groups": 2}),
    "no_samples": (F.conv2d, (0, 2, 4, 4), (3, 2, 3, 3), {}),
}
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    "unaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
}


def count(name):
    return counter(name, "libcudnn.so.9")


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_values_and_two_orders_of_gradient_are_the_cpus(name, enabled):
    function, images, weight, options = CASES[name]
    for layout in LAYOUTS.values():
        operands = layout(drawn(*images)), layout(drawn(*weight)), drawn(weight[0])
        with cudnn.flags(enabled=enabled):
            assert_agrees(lambda *given: function(*given, **options), *operands, order=2)


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_narrower_dtypes_are_exact_on_small_whole_numbers(dtype, enabled):
    for function, images, weight, options in (CASES["2d"], CASES["3d"]):
        for layout in LAYOUTS.values():
            given = [layout(drawn(*images).round().to(dtype)), drawn(*weight).round(), drawn(weight[0]).round()]
            results = []
            for device, kind in (("cuda", dtype), ("cpu", dtype), ("cpu", torch.float64)):
                inputs = [each.to(device, kind).detach().requires_grad_() for each in given]
                with cudnn.flags(enabled=enabled):
                    result = function(*inputs, **options)
                    results.append([result, *torch.autograd.grad(result, inputs, result.detach().sign())])
            assert [each.tolist() for each in results[0]] == [each.tolist() for each in results[2]]
            assert [each.tolist() for each in results[1]] == [each.tolist() for each in results[2]]
            assert results[0][0].stride() == results[1][0].stride()


def test_each_direction_is_one_call_with_no_memory_but_its_result():
    images, weight = (drawn(*shape, dtype=torch.float16).cuda().requires_grad_() for shape in [(8, 4, 6, 6), (4,) * 4])
    upstream = torch.ones(8, 4, 3, 3, dtype=torch.float16, device="cuda")
    before = count("convolutions"), counter("launches")
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    F.conv2d(images, weight).backward(upstream)
    assert (count("convolutions"), counter("launches")) == (before[0] + 3, before[1])
    assert torch.cuda.max_memory_allocated() - held <= 2 * (images.nbytes + weight.nbytes + upstream.nbytes)


def test_the_switches_choose_the_algorithm():
    """The stand-in's best guesses are one that cannot run, one that wants 8 GB, and 1, which does not repeat."""
    images, weight = torch.ones(1, 2, 11, 3, device="cuda"), torch.ones(2, 2, 2, 2, device="cuda")

    def run(**switches):
        before = count("convolutions"), count("trials")
        with cudnn.flags(**{"enabled": True} | switches):
            assert F.conv2d(images, weight).eq(8).all()
        return count("convolutions") - before[0], count("trials") - before[1], count("last_algorithm")

    assert run() == (1, 0, 1)
    assert run(deterministic=True) == (1, 0, 0)
    assert run(benchmark=True) == (1, 1, 0)
    assert run(benchmark=True) == (1, 0, 0)
    assert run(enabled=False)[:2] == (0, 0)
    torch.use_deterministic_algorithms(True)
    try:
        assert run() == (1, 0, 0)
    finally:
        torch.use_deterministic_algorithms(False)


def test_float32_is_rounded_only_if_tf32_is_allowed():
    images, weight = torch.full((1, 32, 8, 8), 1 + 2**-15, device="cuda"), torch.ones(32, 32, 1, 1, device="cuda")
    assert F.conv2d(images, weight).eq(32 + 2**-10).all()
    count("convolutions")  # a real cuDNN need not take up the offer
    cudnn.allow_tf32 = True
    assert F.conv2d(images, weight).eq(32).all()


def test_it_says_that_it_is_there():
    assert cudnn.is_available() and cudnn.version() // 10000 == 9
