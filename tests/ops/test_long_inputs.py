"""Ops whose algorithm changes with the size, or that touch a few elements of many, on inputs with many ties."""

import math

import numpy as np
import pytest
import torch
from agreement import difference

import gradsmith


def tied(t, *shape, kinds=40, dtype="float64", seed=0):
    return t.tensor(np.random.default_rng(seed).integers(-kinds // 2, kinds // 2, shape).astype(dtype))


def distinct(t, *shape, dtype="float64", seed=0):
    return t.tensor(np.random.default_rng(seed).normal(size=shape).astype(dtype))


def places(t, count, below, seed=0):
    return t.tensor(np.random.default_rng(seed).integers(0, below, count))


def with_gradients(t, function, *inputs):
    result = function(*(x.requires_grad_() for x in inputs))
    return result, t.autograd.grad(result, inputs, distinct(t, *result.shape, seed=9))


def with_nans(x):
    x.view(-1)[5::97] = math.nan
    return x


def bags(t, mode, **options):
    indices, offsets = places(t, 900, 50), t.tensor([0, 0, 1, 300, 301, 700, 900])
    function = t.nn.functional.embedding_bag
    return with_gradients(t, lambda w: function(indices, w, offsets, mode=mode, **options), distinct(t, 50, 19))


def weighted_bags(t):
    def total(table, weights):
        return t.nn.functional.embedding_bag(
            places(t, 900, 50).view(30, 30), table, None, mode="sum", per_sample_weights=weights
        )

    return with_gradients(t, total, distinct(t, 50, 19), distinct(t, 30, 30))


def reduced_in_place(t, how, include_self):
    def change(x, source):
        return x.clone().scatter_reduce_(0, places(t, 600, 90).view(200, 3), source, how, include_self=include_self)

    source = distinct(t, 200, 3, seed=1)
    source[::23] = 0
    return with_gradients(t, change, distinct(t, 100, 3), source)


def shared_triangle(t):
    left = distinct(t, 2, 1, 6, 6) + 5 * t.eye(6)
    return with_gradients(
        t, lambda a, b: t.linalg.solve_triangular(a, b, upper=False), left, distinct(t, 3, 1, 4, 6, 2)
    )


CASES = {
    **{
        f"topk {k} of {dtype}, {largest=}": lambda t, k=k, dtype=dtype, largest=largest: tuple(
            (distinct(t, 3, 5000).argsort() - 2500).to(getattr(t, dtype)).topk(k, largest=largest)
        )
        for k in (1, 33, 700, 5000)
        for dtype in ("float32", "float64")
        for largest in (True, False)
    },
    "topk of ties": lambda t: with_nans(tied(t, 4, 3000)).topk(900).values,
    **{
        f"stable sort of {dtype}": lambda t, dtype=dtype: tuple(
            tied(t, 2, 9000, kinds=5000, dtype=dtype).sort(stable=True, descending=True)
        )
        for dtype in ("uint8", "int32", "int64", "float32", "float64")
    },
    "unique": lambda t: tied(t, 70, 90).unique(return_inverse=True, return_counts=True),
    "unique labels": lambda t: [
        tied(t, 900, kinds=kinds, dtype="int64").unique(return_inverse=True, return_counts=True)
        for kinds in (2, 880, 2**62)
    ],
    "quotients by powers of two": lambda t: [
        (x // (1 << abs(x) % bits), x % 8, x >> abs(x) % (2 * bits))
        for dtype, bits in (("int32", 31), ("int64", 63))
        for x in [tied(t, 999, kinds=2**bits, dtype=dtype)]
    ],
    "equal": lambda t: (
        [(x := tied(t, 200, 100)).equal(x.clone().index_fill_(0, t.tensor(row), 99)) for row in ([0], [199])]
        + [x.equal(x.clone())]
    ),
    "unique rows": lambda t: (
        tied(t, 500, 5, kinds=2).repeat(1, 60).unique(dim=0, return_inverse=True, return_counts=True)
    ),
    "unique columns": lambda t: tied(t, 2, 700, 2, kinds=4).unique(dim=1, return_inverse=True, return_counts=True),
    "runs": lambda t: tied(t, 9000, kinds=2).unique_consecutive(return_inverse=True, return_counts=True),
    "runs of rows": lambda t: tied(t, 900, 2, kinds=2).unique_consecutive(
        dim=0, return_inverse=True, return_counts=True
    ),
    "mode": lambda t: tied(t, 7, 2000).mode(1).values,
    "isin of few": lambda t: t.isin(tied(t, 5000, kinds=400), tied(t, 3, kinds=400, seed=1)),
    "isin of many": lambda t: t.isin(with_nans(tied(t, 5000, kinds=4000)), with_nans(tied(t, 900, kinds=4000, seed=1))),
    **{
        f"search, {right=}": lambda t, right=right: [
            t.bucketize(with_nans(tied(t, 70, 1000, kinds=900)), tied(t, 257, kinds=700).sort().values, right=right),
            t.searchsorted(tied(t, 9, 300).sort().values, tied(t, 9, 41, seed=1), right=right, out_int32=True),
            t.searchsorted(x := tied(t, 3000), 3, right=right, sorter=x.argsort()),
        ]
        for right in (False, True)
    },
    "search among NaNs": lambda t: [
        t.searchsorted(with_nans(tied(t, 300)).sort().values[-length:], tied(t, 50, kinds=44), right=right)
        for length in (5, 7, 300)
        for right in (False, True)
    ],
    "a singular matrix with nothing to solve": lambda t: t.linalg.solve_ex(t.zeros(2, 2), t.ones(0, 2, 1)).info,
    "empty arrays": lambda t: t.tensor([np.zeros(0, "int64")] * 2),
    "cummax": lambda t: [tuple(with_nans(tied(t, 40, 300, kinds=900)).cummax(dim)) for dim in (0, 1)],
    "cummin": lambda t: with_gradients(t, lambda x: x.cummin(1).values, tied(t, 3, 4000, kinds=900)),
    "cumprod": lambda t: with_gradients(t, lambda x: x.cumprod(0), 1 + distinct(t, 3000, 3) / 50),
    "cumprod of zeros": lambda t: with_gradients(t, lambda x: x.cumprod(1), tied(t, 30, 60, kinds=30) / 8),
    "flip": lambda t: [tied(t, 33, 5, 257, dtype=dtype).flip(0, 2) for dtype in ("uint8", "float32", "int64")],
    **{f"bags by {mode}": lambda t, mode=mode: bags(t, mode) for mode in ("sum", "mean", "max")},
    **{f"padded bags by {mode}": lambda t, mode=mode: bags(t, mode, padding_idx=7) for mode in ("sum", "mean", "max")},
    "weighted bags": weighted_bags,
    **{
        f"scatter by {how}, {own=}": lambda t, how=how, own=own: reduced_in_place(t, how, own)
        for how in ("sum", "prod", "mean", "amax", "amin")
        for own in (False, True)
    },
    "put_": lambda t: with_gradients(
        t, lambda x, v: x.clone().t().put_(places(t, 50, 600), v, True), distinct(t, 20, 30), distinct(t, 50)
    ),
    "index_fill_": lambda t: with_gradients(
        t, lambda x: x.clone().index_fill_(1, places(t, 9, 30), 2), distinct(t, 20, 30)
    ),
    **{
        f"distances by {p}": lambda t, p=p: [
            with_gradients(t, lambda x, y: t.cdist(x, y, p), distinct(t, 2, 21, 37), distinct(t, 19, 37, seed=1)),
            with_gradients(t, lambda x: t.nn.functional.pdist(x, p), distinct(t, 45, 37)),
        ]
        for p in (0.5, 1, 2, 3, math.inf)
    },
    "one triangle for a batch": shared_triangle,
    "numpy scalars": lambda t: [
        t.tensor([kind(i % 2) for i in range(300)]) for kind in (np.float32, np.float64, np.int32, np.uint8, np.bool_)
    ],
    "mixed numpy scalars": lambda t: t.tensor([[np.int32(1), 2.5], [np.float64(3), True]]),
    "a list of arrays": lambda t: t.tensor([np.arange(12.0).reshape(3, 4)[::-1, ::2], np.ones((3, 2), "float32")]),
}


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_are_pytorchs(name):
    assert difference(CASES[name](gradsmith), CASES[name](torch)) is None


@pytest.mark.parametrize("scalar", [np.timedelta64(5, "s"), np.datetime64(5, "s")])
def test_a_date_is_not_read_as_its_bytes(scalar):
    with pytest.raises(TypeError):
        gradsmith.tensor([[1] * 8, scalar])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("columns", [15, 255, 256, 513, 2048 + 100, 5000])
def test_long_16_bit_rows_are_computed_in_float32_and_rounded_once(columns, dtype):
    generator = torch.Generator().manual_seed(columns)
    x = torch.randint(-(2**15), 2**15, (3, columns + 2), dtype=torch.int16, generator=generator)
    x = x.view(getattr(torch, dtype))[:, 1:-1]  # any bits, so also subnormal numbers, infinities and NaN
    row, column = (torch.randn(shape, generator=generator).to(x.dtype) for shape in [(columns,), (3, 1)])
    wide, mask = torch.randn(x.shape, generator=generator), torch.rand(x.shape, generator=generator) < 0.5

    def program(T, prepare):
        a, b, c, d, e = map(prepare, (x, row, column, wide, mask))
        return [a * b, a - c, a * d, T.where(e, a, b), a.clone().mul_(b), a < b]

    expected = program(torch, lambda tensor: tensor.float() if tensor.is_floating_point() else tensor)
    for ours, theirs in zip(program(gradsmith, gradsmith.from_dlpack), expected, strict=True):
        found = torch.from_dlpack(ours)
        torch.testing.assert_close(found, theirs.to(found.dtype), rtol=0, atol=0, equal_nan=True)
