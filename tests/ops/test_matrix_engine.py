"""Products, convolution, attention and recurrent layers, at seeded sizes round the edges of tiles and blocks.

The reference is PyTorch in float64. An error is measured against the largest element, since a sum's rounding follows
the size of its terms.
"""

import numpy as np
import pytest
import torch

import gradsmith

LIMITS = {"float32": 4e-6, "float64": 1e-13}
EDGES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 31, 33, 48, 63, 64, 65, 100, 129, 200, 385, 800)
over_dtypes = pytest.mark.parametrize("dtype", LIMITS)


def results_and_gradients(library, function, arrays, dtype):
    inputs = [library.from_numpy(array).to(getattr(library, dtype)).requires_grad_() for array in arrays]
    result = function(library, *inputs)
    weights = np.random.default_rng(0).integers(-8, 9, tuple(result.shape)) / 8
    gradients = library.autograd.grad(result, inputs, library.from_numpy(weights).to(result.dtype))
    return [each.detach().numpy() for each in (result, *gradients)]


def check(function, arrays, dtype, case):
    """Also that the number of threads changes no bit."""
    arrays = [array.astype(dtype) for array in arrays]
    expected, threads, runs = results_and_gradients(torch, function, arrays, "float64"), gradsmith.get_num_threads(), []
    try:
        for count in (1, 3):
            gradsmith.set_num_threads(count)
            runs.append(results_and_gradients(gradsmith, function, arrays, dtype))
    finally:
        gradsmith.set_num_threads(threads)
    for index, (one, three, exact) in enumerate(zip(*runs, expected, strict=True)):
        assert np.abs(one - exact).max() <= LIMITS[dtype] * max(np.abs(exact).max(), 4), (case, index)
        assert np.array_equal(one, three), (case, index)


def matrix(rng, *shape):
    """In rows or in columns."""
    return (
        rng.normal(size=shape)
        if rng.random() < 0.5
        else rng.normal(size=(*shape[:-2], shape[-1], shape[-2])).swapaxes(-1, -2)
    )


@over_dtypes
def test_products_with_every_kind_of_added_term(dtype):
    rng = np.random.default_rng(1)
    shapes = [
        *rng.choice(EDGES, (150, 3)),
        (3, 5, 70_000),
        (40, 30, 9000),
        (1, 1100, 600),
        (6, 2100, 300),
        (1100, 1, 600),
    ]
    for m, n, k in shapes:
        added = [rng.normal(size=n), rng.normal(size=(m, 1)), matrix(rng, m, n), rng.normal(size=1)][rng.integers(4)]
        check(lambda lib, c, a, b: lib.addmm(c, a, b), [added, matrix(rng, m, k), matrix(rng, k, n)], dtype, (m, n, k))


@over_dtypes
def test_batches_of_products_of_gapped_and_repeated_matrices(dtype):
    rng = np.random.default_rng(2)
    forms = [
        lambda lib, a, b: a[:, :, ::2] @ b[:, ::2],
        lambda lib, a, b: lib.bmm(a, b[:1].expand_as(b)),
        lambda lib, a, b: lib.bmm(a[:, :1].expand_as(a), b[:, :, :1].expand_as(b)),
    ]
    for case, (m, n, k) in enumerate(rng.choice(EDGES[:-3], (45, 3))):
        batch = rng.choice([2, 3, 40])
        check(forms[case % 3], [matrix(rng, batch, m, k), matrix(rng, batch, k, n)], dtype, (case, m, n, k))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integer_products_wrap_round(dtype):
    rng = np.random.default_rng(3)
    for m, n, k in rng.choice(EDGES[:-2], (40, 3)):
        a, b, c = ((matrix(rng, *shape) * 2**40).astype("int64").astype(dtype) for shape in ((m, k), (k, n), (m, n)))
        found = gradsmith.addmm(*map(gradsmith.from_numpy, (c, a, b)))
        assert np.array_equal(found.numpy(), c + a @ b), (m, n, k)


def convolution(dims, channels_last, **options):
    def call(lib, x, weight, bias):
        if channels_last and dims > 1:
            x = x.contiguous(memory_format=lib.channels_last if dims == 2 else lib.channels_last_3d)
        return getattr(lib.nn.functional, f"conv{dims}d")(x, weight, bias, **options)

    return call


def check_convolution(rng, dtype, batch, inputs, outputs, size, kernel, **options):
    shapes = (batch, inputs, *size), (outputs, inputs // options.get("groups", 1), *kernel), (outputs,)
    for channels_last in (False, True)[: 1 + (len(size) > 1)]:
        function = convolution(len(size), channels_last, **options)
        check(function, [rng.normal(size=shape) for shape in shapes], dtype, (shapes, options, channels_last))


@over_dtypes
def test_convolutions_of_every_form(dtype):
    rng = np.random.default_rng(4)
    for case in range(60):
        dims, groups = 1 + case % 3, int(rng.choice([1, 1, 2, 5]))
        inputs, outputs = groups * rng.choice([1, 3, 17, 70] if groups < 5 else [1, 1, 2], 2)
        kernel, stride, dilation = rng.integers(1, 4, (3, dims)).tolist()
        size = [
            (k - 1) * d + int(rng.integers(1, (700, 24, 7)[dims - 1])) for k, d in zip(kernel, dilation, strict=True)
        ]
        options = {
            "stride": stride,
            "dilation": dilation,
            "padding": rng.integers(0, 3, dims).tolist(),
            "groups": groups,
        }
        check_convolution(rng, dtype, rng.choice([1, 2, 5]), inputs, outputs, size, kernel, **options)


@over_dtypes
@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "size", "padding"),
    [
        (8, 130, 70, (4, 4), 1),
        (3, 17, 200, (7, 9), 1),
        (2, 16, 33, (5, 140), 0),
        (9, 50, 16, (29, 27), 1),
        (40, 20, 70, (6, 6), 2),
        (2, 33, 18, (40, 13), 3),
        (5, 64, 64, (16, 16), 0),
    ],
)
def test_winograd_and_plain_products(dtype, kernel, batch, inputs, outputs, size, padding):
    padding *= kernel > 1
    check_convolution(np.random.default_rng(5), dtype, batch, inputs, outputs, size, (kernel, kernel), padding=padding)


@pytest.mark.parametrize("weight_is_last", [False, True])
@pytest.mark.parametrize("input_is_last", [False, True])
@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
def test_a_convolution_keeps_its_channels_where_pytorchs_does(name, input_is_last, weight_is_last):
    def strides(lib):
        x, weight = (
            lib.ones(shape).contiguous(memory_format=lib.channels_last if is_last else lib.contiguous_format)
            for shape, is_last in (((2, 4, 6, 5), input_is_last), ((4, 4, 3, 3), weight_is_last))
        )
        return getattr(lib.nn.functional, name)(x, weight, lib.ones(4)).stride()

    assert strides(gradsmith) == strides(torch)


@over_dtypes
def test_attention_with_shared_heads_and_few_or_many_queries(dtype):
    rng = np.random.default_rng(6)
    for case in range(48):
        queries, keys = rng.choice([1, 1, 2, 4, 8, 9, 33, 65, 300]), rng.choice([1, 7, 64, 130, 2500])
        (width, value_width), (key_heads, group) = rng.choice([3, 16, 40, 80], 2), rng.choice([1, 2, 5], 2)
        hidden = rng.random((2, 1, queries, keys)) < (0.3, 0.999)[case % 2]
        hidden[..., -1] = False

        def attend(lib, q, k, v, form=case % 3, hidden=hidden):
            mask = lib.from_numpy(~hidden) if form == 1 else None
            return lib.nn.functional.scaled_dot_product_attention(q, k, v, mask, is_causal=form == 2, enable_gqa=True)

        shapes = (2, key_heads * group, queries, width), (2, key_heads, keys, width), (2, key_heads, keys, value_width)
        check(attend, [rng.normal(size=shape) for shape in shapes], dtype, (case, shapes))


def test_one_query_that_sees_nothing_gives_zeros_and_a_nan_is_not_hidden():
    q, k = gradsmith.ones(1, 2, 1, 8), gradsmith.ones(1, 2, 3000, 8)
    mask = gradsmith.zeros(1, 3000, dtype=gradsmith.bool)
    assert not gradsmith.nn.functional.scaled_dot_product_attention(q, k, k, mask).any()
    poisoned = k.clone()
    poisoned[0, 1, 2000, 0] = float("nan")
    assert gradsmith.nn.functional.scaled_dot_product_attention(q, poisoned, k).isnan().all(-1).flatten().tolist() == [
        False,
        True,
    ]


@over_dtypes
@pytest.mark.parametrize(
    ("kind", "options"), [("LSTM", {}), ("GRU", {}), ("RNN", {}), ("RNN", {"nonlinearity": "relu"})]
)
@pytest.mark.parametrize(("steps", "batch", "width"), [(3, 1, 5), (9, 13, 33), (4, 6, 200), (3, 20, 390)])
def test_recurrent_layers(dtype, kind, options, steps, batch, width):
    rng = np.random.default_rng(7)
    template = getattr(torch.nn, kind)(7, width, bidirectional=True, **options)
    names = [name for name, _ in template.named_parameters()]

    def run(lib, x, hidden, *weights):
        layer = getattr(lib.nn, kind)(7, width, bidirectional=True, dtype=x.dtype, **options)
        state = (hidden, hidden.sin()) if kind == "LSTM" else hidden
        output, final = lib.func.functional_call(layer, dict(zip(names, weights, strict=True)), (x, state))
        return lib.cat([each.flatten() for each in (output, *(final if kind == "LSTM" else [final]))])

    weights = [rng.normal(size=each.shape) / width**0.5 for each in template.parameters()]
    check(run, [rng.normal(size=(steps, batch, 7)), rng.normal(size=(2, batch, width)), *weights], dtype, kind)
