"""Indexed ops under PyTorch's transforms, tracers and dtypes."""

import pytest
import torch
from test_indexed import gaussian_product as plain
from test_indexed import loaded

pytestmark = pytest.mark.xdist_group("indexed transforms")


@pytest.fixture
def op():
    return loaded(torch).gaussian_product


def inputs(dtype=torch.float64, points=4):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in [(points, 3), (5, 3), (5, 2)]]


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x, y, b: torch.vmap(f, (0, None, 1))(torch.stack([x, -x]), y, torch.stack([b, b * b], 1)),
        lambda f: torch.func.jacrev(f, (0, 2)),
        lambda f: torch.func.jacfwd(f, 1),
        lambda f: torch.func.hessian(lambda *given: f(*given).square().sum()),
        lambda f: lambda *given: torch.autograd.functional.jacobian(f, given, vectorize=True),
    ],
    ids=["vmap", "jacrev", "jacfwd", "hessian", "vectorize"],
)
def test_a_transform_gives_what_it_does_of_the_plain_form(op, transform):
    torch.testing.assert_close(transform(op)(*inputs()), transform(plain)(*inputs()))


def test_opcheck(op):
    assert set(torch.library.opcheck(op, tuple(inputs())).values()) == {"SUCCESS"}


def test_torch_compile_takes_it_whole_at_any_size(op):
    compiled = torch.compile(lambda *given: op(*given).sin(), fullgraph=True, dynamic=True, backend="aot_eager")
    for points in 4, 7:
        given = inputs(points=points)
        found = [[y, *torch.autograd.grad(y.sum(), given)] for y in (compiled(*given), plain(*given).sin())]
        torch.testing.assert_close(*found)


def test_16_bit_tensors_are_computed_in_float32(op):
    given = inputs(torch.bfloat16)
    found = [
        [y, *torch.autograd.grad(y.sum(), given)] for y in (op(*given), plain(*(x.float() for x in given)).bfloat16())
    ]
    torch.testing.assert_close(*found)
