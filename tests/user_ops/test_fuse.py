"""`gradsmith.fuse` gives what the plain function gives, from one Node, or refuses by name."""

import math

import numpy as np
import pytest
import torch
from derivative_ladder import assert_same_as_pytorch

import gradsmith

pytestmark = pytest.mark.xdist_group("fuse")


def functions(lib):
    F = lib.nn.functional

    def gated(x, y, scale=0.5):
        hidden = F.gelu(x, approximate="tanh") * lib.sigmoid(y) + scale * F.leaky_relu(y, 0.2)
        hidden += 1 / (2 + x.clamp(min=-1).abs()) - 2**y
        return lib.where((x > 0) & ~(y > 1), hidden, math.pi - x.detach() * y)

    def normalised(x, y):
        centred = x - x.mean(dim=-1, keepdim=True)
        return centred / (x.std(-1).unsqueeze(-1) + 1e-3) * y * x.shape[-1] ** -0.5

    def rows(x, y):
        return (F.softmax(x, dim=1) * y).sum(-1), lib.logsumexp(x * y, -1, keepdim=True)

    return {function.__name__: function for function in (gated, normalised, rows)}


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "pytorch"])
@pytest.mark.parametrize("name", functions(torch))
def test_values_and_derivatives_are_those_of_the_plain_function(library, name):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(4, 9)), rng.normal(size=9)]
    assert_same_as_pytorch(library, gradsmith.fuse(functions(library)[name]), functions(torch)[name], arrays)


def test_it_records_one_node_named_for_the_function():
    x, y = gradsmith.ones(3, requires_grad=True), gradsmith.ones(3, requires_grad=True)
    node = gradsmith.fuse(functions(gradsmith)["gated"])(x, y).grad_fn
    assert node.name() == "GatedBackward0"
    assert [edge.variable for edge, _ in node.next_functions] == [x, y]


def test_numbers_stay_arguments_unless_python_branches_on_them():
    traces = []

    @gradsmith.fuse
    def power(x, exponent, shift=None, *, gain=1.0):
        """The doc."""
        traces.append(exponent)
        result = x * x if exponent == 2 else x**exponent
        return (result if shift is None else result + shift) * gain

    x = gradsmith.tensor([3.0])
    assert [power(x, 2, gain=gain).item() for gain in (1.0, 2.0, 3.0)] == [9, 18, 27]
    assert len(traces) == 2
    assert (power(x, 3, gain=1.0).item(), power(x, 2, x).item()) == (27, 12)
    assert (power.__name__, power.__doc__) == ("power", "The doc.")


def test_a_fused_function_can_call_another():
    inner = gradsmith.fuse(lambda x: x * 2)
    assert gradsmith.fuse(lambda x: inner(x) + 1)(gradsmith.ones(1)).tolist() == [3]


def add_in_place(x):
    x += 1
    return x


def add_to_another(x):
    total = gradsmith.zeros(3, 3)
    total += x
    return total


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: x.max(0), "'max' along a dimension"),
        (lambda x: x.cumsum(0), "cumsum"),
        (lambda x: gradsmith.sort(x), "sort"),
        (lambda x: x[x > 0], "indexing"),
        (lambda x: x.norm(3), "norm"),
        (lambda x: x.to("meta"), "'to' with another device"),
        (lambda x: x.__setitem__(0, 1), "setitem"),
        (lambda x: gradsmith.nn.functional.embedding(x.long(), x, scale_grad_by_freq=True), "embedding"),
        (lambda x: (x * 2)[0].mul_(2), "mul_"),
        (lambda x: x.long() ** 2 + x[0], "'pow' of integers"),
        (lambda x: x.grad, "grad"),
        (lambda x: x if x > 0 else -x, "control flow"),
        (lambda x: x * x.item(), "item"),
        (lambda x: math.exp(x), "float"),
        (lambda x: gradsmith.ones(3).add_(x), "add_"),
        (lambda x: x + gradsmith.rand_like(x), "rand_like"),
        (lambda x: x.relu_(), "relu_"),
        (lambda x: x.double().float() * x, "narrower"),
        (lambda x: (+x).relu_(), "relu_"),
        (add_in_place, r"\+="),
        (add_to_another, "in-place 'add'"),
        (lambda x: 3, "result"),
    ],
)
def test_what_cannot_be_fused_is_refused_by_name(function, named):
    with pytest.raises(NotImplementedError, match=named):
        gradsmith.fuse(function)(gradsmith.ones(3, 3))


def test_a_broadcast_that_would_change_the_meaning_of_a_rowwise_entry_is_not_made():
    fused = gradsmith.fuse(lambda x, w: x * w.sum(-1, keepdim=True))
    assert fused(gradsmith.ones(2, 3), gradsmith.ones(2, 3)).tolist() == [[3] * 3] * 2
    assert fused(gradsmith.ones(2, 3), gradsmith.ones(2, 1)).tolist() == [[1] * 3] * 2


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "pytorch"])
def test_no_grad_inside_is_refused_where_it_would_change_a_gradient(library):
    @gradsmith.fuse
    def scaled(x):
        with library.no_grad():
            scale = x.abs()
        return x * scale

    with library.no_grad():
        assert scaled(library.ones(1)).tolist() == [1]
    with pytest.raises(NotImplementedError, match="'abs' under no_grad"):
        scaled(library.ones(1, requires_grad=True))


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "pytorch"])
def test_the_gradient_of_an_autograd_function_is_never_skipped(library):
    class Reverse(library.autograd.Function):
        forward, backward = staticmethod(lambda ctx, x: x), staticmethod(lambda ctx, grad: -grad)

    with pytest.raises(NotImplementedError, match=r"autograd\.Function"):
        gradsmith.fuse(lambda x: Reverse.apply(x) * 2)(library.ones(1, requires_grad=True))


@pytest.mark.parametrize("library", [gradsmith, torch], ids=["gradsmith", "pytorch"])
def test_masks_are_booleans_as_in_the_plain_function(library):
    def masked(x, keep):
        either = (x > 0) + (x > 1)
        weights = x.double().masked_fill(~keep, -math.inf).softmax(-1, dtype=x.dtype).type_as(x)
        return weights * either * (keep & (x < 1)).to(x.dtype), either * keep

    fused, x = gradsmith.fuse(masked), np.linspace(-1, 2, 12).reshape(2, 6)
    keep = np.arange(6) != 4
    assert_same_as_pytorch(
        library, lambda x: fused(x, library.tensor(keep)), lambda x: masked(x, torch.tensor(keep)), [x]
    )


def test_torch_compile_can_make_the_first_call():
    @gradsmith.fuse
    def power(x, exponent):
        return x * x if exponent == 2 else x**exponent

    compiled = torch.compile(lambda x: power(x, 2) + power(x, 3), fullgraph=True, backend="aot_eager")
    assert compiled(torch.tensor([2.0])).tolist() == [12]


@pytest.mark.parametrize("name", ["var", "std"])
def test_a_fused_variance_is_not_swamped_by_the_mean(name):
    def spread(x):
        return getattr(x, name)(-1)

    fused = gradsmith.fuse(spread)
    constant = gradsmith.full((2, 768), 1234.567, requires_grad=True)
    fused(constant).sum().backward()
    assert not fused(constant).any() and not constant.grad.any()
    rows = np.random.default_rng(0).normal(1e4, 0.1, (3, 771)).astype("float32")
    np.testing.assert_allclose(fused(gradsmith.tensor(rows)).numpy(), spread(torch.tensor(rows).double()), rtol=1e-6)
