"""Searches, scans, sorts and sums on the card, at the lengths where the way that they are shared out changes."""

import pytest
from beside_the_cpu import assert_agrees, drawn

import gradsmith as torch
import gradsmith.nn.functional as F

# Each is taken along dimension 1.
SHAPES = [(1, 1, 1), (70, 5, 1), (3, 300, 1), (2, 17000, 1), (2, 9, 37), (1, 2100, 3)]
over_shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)


def with_ties(shape):
    """Also with zeros of both signs, infinities, and NaNs in the last line."""
    x = (drawn(*shape) * 3).round()
    x[0, ::97], x[-1, shape[1] // 2 :: 1000, -1] = -torch.inf, torch.nan
    return x


@over_shapes
def test_extremes_and_records(shape):
    x = with_ties(shape)
    assert_agrees(lambda x: (*x.max(1), *x.min(1), x.argmax(), *x.cummax(1), *x.cummin(1)), x, order=0)
    for narrow in (x.half(), x.nan_to_num(0, 0, 0).to(torch.int16)):
        assert_agrees(lambda x: x.max(1), narrow, order=0)


@over_shapes
def test_sums_and_products(shape):
    factors = 1 + drawn(*shape) / 100
    factors[0, -3:] = 0
    assert_agrees(lambda x, y: (x.cumsum(1), y.cumprod(1)), drawn(*shape), factors)
    assert_agrees(lambda x: x.cumsum(1, dtype=torch.uint8), (drawn(*shape) * 50).long(), order=0)


@pytest.mark.parametrize("backwards", [False, True])
def test_a_recurrence_carries_nothing_over_a_cut(backwards):
    x, joined = drawn(17000), drawn(17000) < 2
    x[5000], joined[4999:5001] = torch.inf, False
    assert_agrees(lambda x, *rest: torch._ops._carry(x, 0, backwards, *rest), x, x.cos().nan_to_num(), joined, order=0)


@pytest.mark.parametrize("shape", [*SHAPES[:3], (2, 4200, 1), *SHAPES[4:]], ids=str)
def test_sorts_are_stable(shape):
    def ordered(x):
        return *x.sort(1), *x.topk(min(3, shape[1]), 1), *x.topk(shape[1] * 2 // 3, 1, largest=False)

    assert_agrees(ordered, with_ties(shape).float(), order=0)


def test_the_largest_whole_number_is_not_taken_for_padding():
    x = torch.tensor([2**63 - 1, -(2**63), 0, 2**63 - 1, -1])
    assert_agrees(lambda x: (*x.sort(), *x.sort(descending=True), x.unique()), x, order=0)


@pytest.mark.parametrize("function", [torch.unique, torch.unique_consecutive])
def test_unique(function):
    rows = drawn(1100, 3).round()
    rows[5:7, 1] = torch.nan
    for x, dim in [(rows, None), (rows, 0), (rows[:4].long(), 1), (rows[:, :0], 0), (rows[:0], None), (rows > 0, None)]:
        assert_agrees(lambda x, dim=dim: function(x, return_inverse=True, return_counts=True, dim=dim), x, order=0)


BROADCASTS = [
    ((300, 5), (5,), (5,)),
    ((3, 700), (3, 1), (700,)),
    ((9, 4, 5, 7), (4, 1, 1), (9, 1, 5, 1)),
    ((2100,), (), (1,)),
    ((2,) * 11, (2, 1) * 5, (1, 2) * 5),
]


@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
def test_broadcast_gradients(shapes):
    x, *others = (drawn(*shape) for shape in shapes)
    backwards = tuple(reversed(range(x.ndim)))
    for laid in (x, x.permute(backwards).contiguous().permute(backwards)):
        assert_agrees(torch.addcmul, laid, *others)
    assert_agrees(torch.mul, x, others[0].float())
    assert_agrees(lambda *given: torch._ops._layer_norm(*given, 1e-5), x, *others)


def test_broadcast_gradients_of_each_sample():
    def of_samples(x, weight):
        def loss(weight, x):
            return (F.layer_norm(x, [6], weight) * weight).sin().sum()

        return torch.func.vmap(torch.func.grad(loss), (None, 0))(weight, x)

    assert_agrees(of_samples, drawn(3, 20, 6), drawn(6), order=0)


@pytest.mark.parametrize("width", [3, 256, 260, 2048, 2051, 4100])
def test_rows_that_are_held_and_rows_that_are_read_again(width):
    def by_rows(x, weight):
        return F.layer_norm(x, [width], weight), x.log_softmax(1), x.sum(1), x.amax()

    for x in (drawn(17 if width < 300 else 2, width), drawn(2, width + 2)[:, 1:-1]):
        assert_agrees(by_rows, x, drawn(width))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128], ids=str)
def test_the_upper_half_of_uint64_stays_positive(dtype):
    x = torch.tensor([2**63, 2**64 - 1, 5], dtype=torch.uint64)
    assert x.cuda().to(dtype).tolist() == x.to(dtype).tolist() == [2.0**63, 2.0**64, 5]
