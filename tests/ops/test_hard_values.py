"""Values and gradients that tensor libraries tend to get wrong, against answers in closed form."""

import itertools
import math

import numpy as np
import pytest
from child_process import isolated

import gradsmith as torch
import gradsmith.nn.functional as F

INF = math.inf


def leaf(values, dtype=None):
    return torch.tensor(values, dtype=dtype or torch.float64, requires_grad=True)


def check(tensor, expected, rtol=1e-9, atol=1e-12):
    """Compare shape and values; NaN matches only NaN, and an infinity only itself."""
    expected = np.asarray(expected, dtype=np.float64)
    assert tuple(tensor.shape) == expected.shape, f"shape {tuple(tensor.shape)}, expected {expected.shape}"
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=rtol, atol=atol)


def test_repeated_indices_add_up_their_gradients():
    x = leaf([10.0, 20.0, 30.0])
    x[torch.tensor([2, 0, 2, -1])].backward(torch.tensor([1.0, 2.0, 4.0, 8.0], dtype=torch.float64))
    check(x.grad, [2, 0, 13])

    grid = leaf(np.zeros((2, 2)))
    grid[torch.tensor([1, 1, 0]), torch.tensor([0, 0, 1])].sum().backward()
    check(grid.grad, [[0, 1], [2, 0]])


def test_polynomial_built_from_pow_has_the_right_slope_at_zero():
    x = leaf([0.0, 2.0])
    (5 * x**0 + 3 * x**1 + x**2).sum().backward()
    check(x.grad, [3, 7])

    base, exponent = leaf([0.0, 0.0, 0.0]), leaf([0.0, 1.0, 2.0])
    (base**exponent).sum().backward()
    check(base.grad, [0, 1, 0])
    check(exponent.grad[1:], [0, 0])


def test_tied_maxima_share_one_unit_of_gradient():
    x = leaf([4.0, 1.0, 4.0, 4.0])
    x.max().backward()
    check(x.grad, [1 / 3, 0, 1 / 3, 1 / 3])

    rows = leaf([[7.0, 7.0, 0.0], [1.0, 2.0, 2.0]])
    values, indices = rows.max(dim=1)
    values.sum().backward()
    assert indices.tolist() == [0, 1]
    check(rows.grad, [[1, 0, 0], [0, 1, 0]])

    same = leaf([1.0])
    torch.maximum(same, same).sum().backward()
    check(same.grad, [1])


def test_float32_mean_over_a_long_outer_axis_stays_accurate():
    rows = 4_000_000
    x = torch.from_numpy(np.tile(np.float32([0.1, 0.7, 1.3]), (rows, 1)))
    check(x.mean(dim=0), [0.1, 0.7, 1.3], rtol=1e-4)
    check(x.sum(), 2.1 * rows, rtol=1e-4)


def test_variance_survives_a_large_common_offset():
    spread = np.array([-3.0, -1.0, 0.0, 4.0] * 8)
    x = torch.tensor(30_000 + spread[None], dtype=torch.float32)
    check(x.var(dim=1), [spread.var(ddof=1)], rtol=1e-3)
    check(torch.nn.functional.layer_norm(x, (32,))[0], spread / math.sqrt(spread.var() + 1e-5), atol=5e-3)


def test_softmax_gives_masked_positions_no_weight_and_no_gradient():
    for width in (3, 17, 300):
        scores = np.full(width, -INF)
        scores[-2:] = 1000.0, 1000.0 + math.log(3)
        x = leaf(scores)
        weights = torch.softmax(x, dim=0)
        weights[-1].backward()
        masked = [0.0] * (width - 2)
        check(weights, [*masked, 1 / 4, 3 / 4])
        check(x.grad, [*masked, -3 / 16, 3 / 16])
        check(torch.log_softmax(x, dim=0), [-INF] * (width - 2) + [math.log(1 / 4), math.log(3 / 4)])


def test_cross_entropy_combines_ignore_index_class_weights_and_smoothing():
    scores = np.array([[0.5, -1.0, 2.0], [9.0, 9.0, -9.0], [1.5, 0.0, -0.5]])
    weight, smoothing = np.array([0.5, 1.0, 3.0]), 0.3
    x = leaf(scores)
    loss = torch.nn.functional.cross_entropy(
        x, torch.tensor([2, -100, 0]), weight=torch.tensor(weight), label_smoothing=smoothing
    )
    loss.backward()

    probability = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    mass = ((1 - smoothing) * np.eye(3)[[2, 0, 0]] + smoothing / 3) * weight / (weight[2] + weight[0])
    mass[1] = 0
    check(loss, -(mass * np.log(probability)).sum())
    check(x.grad, probability * mass.sum(axis=1, keepdims=True) - mass)


def test_floor_division_and_remainder_follow_python_signs():
    pairs = [(a, b) for a in (-11, -8, 0, 8, 11) for b in (-4, 4)]
    for dtype in (torch.int32, torch.int64, torch.float32, torch.float64):
        left, right = (torch.tensor(column, dtype=dtype) for column in zip(*pairs, strict=True))
        assert (left // right).tolist() == [a // b for a, b in pairs]
        assert (left % right).tolist() == [a % b for a, b in pairs]
        assert torch.fmod(left, right).tolist() == [math.fmod(a, b) for a, b in pairs]
        assert torch.div(left, right, rounding_mode="trunc").tolist() == [int(a / b) for a, b in pairs]


@isolated
def test_smallest_integer_divided_by_minus_one_does_not_kill_the_process():
    for dtype, smallest in ((torch.int32, -(2**31)), (torch.int64, -(2**63))):
        x, divisor = torch.tensor([smallest] * 3, dtype=dtype), torch.tensor([-1] * 3, dtype=dtype)
        assert (x % divisor).tolist() == [0] * 3
        assert torch.fmod(x, divisor).tolist() == [0] * 3
        for mode in ("floor", "trunc"):
            try:
                quotient = torch.div(x, divisor, rounding_mode=mode)
            except (RuntimeError, OverflowError):
                continue  # The true quotient does not fit, so an error is as good as wrapping around.
            assert quotient.tolist() == [smallest] * 3


def test_python_floats_keep_full_precision_with_float64_tensors():
    x = leaf([1.0])
    (x * 0.3).sum().backward()
    assert (x * 0.3).item() == 0.3
    assert x.grad.item() == 0.3
    assert (x + 1e-12).item() == 1 + 1e-12
    assert x.clamp(max=0.7).item() == 0.7
    assert torch.where(x < 0, x, 0.9).item() == 0.9
    assert torch.full((1,), 1e300, dtype=torch.float64).item() == 1e300
    assert (x.float() * 0.3).dtype == torch.float32


def test_matmul_reads_expanded_transposed_and_sliced_operands():
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(1, 9, 6)), rng.normal(size=(4, 11, 13))
    a = torch.tensor(left).expand(4, 9, 6)
    b = torch.tensor(right)[:, 1:, 1::2].transpose(1, 2)
    expected = left @ right[:, 1:, 1::2].transpose(0, 2, 1)
    check(a @ b, expected)
    check(b.transpose(1, 2) @ a.transpose(1, 2), expected.transpose(0, 2, 1))


def test_matmul_over_an_empty_inner_dimension_is_zero():
    for dtype in (torch.float32, torch.float64, torch.int64):
        for batch in ((), (2,)):
            torch.full((*batch, 5, 7), 99, dtype=dtype)  # Leave a dirty block for the allocator to hand back.
            product = torch.ones(*batch, 5, 0, dtype=dtype) @ torch.ones(*batch, 0, 7, dtype=dtype)
            check(product, np.zeros((*batch, 5, 7)))

    weight = leaf(np.ones((3, 2)))
    (torch.ones(0, 3, dtype=torch.float64) @ weight).sum().backward()
    check(weight.grad, np.zeros((3, 2)))


def test_adam_counts_steps_separately_for_each_parameter():
    # Under a constant gradient every bias-corrected step has length lr.
    busy, rare = leaf([0.0]), leaf([0.0])
    optimizer = torch.optim.Adam([busy, rare], lr=0.1)
    for step in range(6):
        optimizer.zero_grad()
        loss = 2 * busy + 5 * rare if step in (2, 4) else 2 * busy
        loss.sum().backward()
        optimizer.step()
    check(busy, [-0.6], rtol=1e-6)
    check(rare, [-0.2], rtol=1e-6)


def test_constant_data_has_no_deviation_and_no_gradient():
    for dtype in (torch.float32, torch.float64):
        for count in (3, 7, 1000):
            x = leaf([0.1] * count, dtype)
            x.std().backward()
            assert x.std().item() == 0
            assert not x.grad.any()


def test_strided_convolution_gives_no_gradient_to_the_unused_border():
    rng = np.random.default_rng(1)
    image, kernel, upstream = rng.normal(size=(8, 7)), rng.normal(size=(3, 2)), rng.normal(size=(3, 2))
    x, w = leaf(image[None, None]), leaf(kernel[None, None])
    torch.nn.functional.conv2d(x, w, stride=(2, 3), dilation=(1, 2)).backward(torch.tensor(upstream[None, None]))

    image_grad, kernel_grad = np.zeros_like(image), np.zeros_like(kernel)
    for (row, column), g in np.ndenumerate(upstream):
        window = np.s_[2 * row : 2 * row + 3, 3 * column : 3 * column + 3 : 2]
        image_grad[window] += g * kernel
        kernel_grad += g * image[window]
    check(x.grad[0, 0], image_grad)
    check(w.grad[0, 0], kernel_grad)


def test_where_pytorchs_kernels_disagree_the_maths_decides():
    for dtype in (torch.float32, torch.float64):
        check(torch.nn.functional.gelu(torch.full((40,), INF, dtype=dtype)), [INF] * 40)
        x = leaf([0.0, -0.0, 1.0] * 20, dtype)
        x.logit().sum().backward()
        check(x.grad, [INF] * 60)
    single = leaf([[0.005, -3.0, 0.02]], torch.float32)
    torch.nn.functional.normalize(single, 0.5, 0).backward(torch.tensor([[1.3, 0.7, 1.1]]))
    check(single.grad, [[0, 0, 0]], atol=1e-12)


NORMS = {
    "layer": (lambda x: F.layer_norm(x, x.shape[1:], eps=1e-12), (1, 2)),
    "group": (lambda x: F.group_norm(x, 1, eps=1e-12), (1, 2)),
    "instance": (lambda x: F.instance_norm(x, eps=1e-12), (2,)),
    "batch": (lambda x: F.batch_norm(x, None, None, training=True, eps=1e-12), (0, 2)),
}


@pytest.mark.parametrize("shape", [(3, 1, 768), (5, 7, 331), (97, 251, 3), (2, 3, 40_001)])
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_not_misled_by_a_large_mean(name, shape):
    norm, dims = NORMS[name]
    for dtype, value in itertools.product((torch.float32, torch.float64), (3.3, -1234.567, 1e9 / 7, 1e30)):
        check(norm(torch.full(shape, value, dtype=dtype)), np.zeros(shape))
    values = (1000 + np.random.default_rng(0).normal(size=shape)).astype("float32")
    wide = values.astype("float64")
    expected = (wide - wide.mean(dims, keepdims=True)) / wide.std(dims, keepdims=True)
    # The mean itself is a float32, so it may be off by half of 1000's last place.
    check(norm(torch.tensor(values)), expected, atol=2**-14 / wide.std(dims).min())
