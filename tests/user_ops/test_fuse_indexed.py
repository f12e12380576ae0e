"""Functions that `gradsmith.fuse` compiles with named indices give what the plain functions give in PyTorch."""

import math

import numpy as np
import pytest
import torch
from derivative_ladder import assert_same_as_pytorch

import gradsmith
from gradsmith._fuse.indexed import calls

pytestmark = pytest.mark.xdist_group("fuse")
both_libraries = pytest.mark.parametrize("lib", [gradsmith, torch], ids=["gradsmith", "pytorch"])


def functions(lib):
    """Each with the shapes of its arguments."""
    F = lib.nn.functional
    ids, picks = lib.tensor([[1, -1], [-4, 1]]), lib.tensor([[2, 0, 2], [1, 1, 3]])

    def shifts(x):
        first, second = x.chunk(2, -1)
        mixed = lib.cat([-second, first], -1) * x.roll(2, 1) + F.pad(x, (1, -1), value=0.5).flip(0)
        return lib.stack([mixed[1:, ::2], x[:-1, 1::2] ** 2], 1), x[-1, ..., None] * x.unbind(1)[2]

    def gathers(x):
        rows = x[ids, 1:].sum((0, 1))[1] * F.embedding(picks, x, padding_idx=1)
        return rows[..., :3].sin(), x.gather(1, picks) * x[:, 1:].index_select(0, picks[0]).T[:2]

    def products(x, w):
        q, k = F.linear(x, w).split(2, -1)
        return (q @ k.mT / math.sqrt(q.size(-1))).softmax(-2)

    def folds(x):
        tied = (x.floor() + (x - x.detach())).amax((0, 2), keepdim=True)
        return tied * x.var(0) + x.logsumexp((0, 1)), x.mean() * x.log_softmax(0).sum(1)

    shapes = {shifts: [(3, 6)], gathers: [(4, 4)], products: [(3, 5), (4, 5)], folds: [(3, 2, 4)]}
    return {function.__name__: (function, each) for function, each in shapes.items()}


@both_libraries
@pytest.mark.parametrize("name", functions(torch))
def test_values_and_two_derivatives_are_those_of_the_plain_function(lib, name):
    (function, shapes), rng = functions(lib)[name], np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    assert_same_as_pytorch(lib, gradsmith.fuse(function), functions(torch)[name][0], arrays, orders=2)


FORMS = {
    "subscripts": lambda lib, x, i: (
        x[:, i, i],
        x[i, :, i],
        x[0, :, i],
        x[i[1], None],
        x[[0, 1], 1],
        x[:, 5:],
        x[1, 2, 3],
    ),
    "reshapes": lambda lib, x, i: (
        x.permute(2, 0, 1).reshape(6, 4) * 2,
        x.view(1, 4, 6).squeeze()[1:],
        x[:, :1].expand(2, -1, 3, -1),
        x.repeat(1, 2, 1).tril(1),
        x.roll(5),
        x.movedim(0, -1).flatten(1),
    ),
    "products": lambda lib, x, i: (
        lib.einsum("abc,dc,ed->ae", x, x[0], x[1, :, :3]),
        lib.einsum("...c,dc", x, x[0]),
        lib.einsum("ii", x[0, :, 1:]),
        x[:1] @ x.mT,
        x @ x[0, 0],
    ),
    "dtypes": lambda lib, x, i: (
        (x > 0).sum(0),
        (x > 0).any(1),
        (i * 2**40 + 1).sum(0),
        i[1:] / 2,
        lib.cat([i, x[0, 0]]),
        x[0].float(),
    ),
    "normalisations": lambda lib, x, i: (
        lib.nn.functional.layer_norm(x, (3, 4), x[0], x[1]),
        lib.nn.functional.normalize(x, dim=0),
        x.std(),
        lib.nn.functional.logsigmoid(x[0]),
        x.max(),
    ),
}


@both_libraries
@pytest.mark.parametrize("name", FORMS)
def test_shapes_dtypes_and_values_are_those_of_the_plain_function(lib, name):
    x, i = np.random.default_rng(0).normal(size=(2, 3, 4)), [1, -2, 0]
    found = gradsmith.fuse(lambda x, i: FORMS[name](lib, x, i))(lib.tensor(x), lib.tensor(i))
    for ours, theirs in zip(found, FORMS[name](torch, torch.tensor(x), torch.tensor(i)), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-12, atol=1e-12, strict=True)


@both_libraries
def test_a_call_sees_the_tensors_that_the_function_reads_now(lib):
    layer, log_scale = lib.nn.Linear(3, 2), lib.zeros(2, requires_grad=True)

    def scaled(x):
        return layer(x) * log_scale.exp()

    def check():
        leaves = [layer.weight, layer.bias, log_scale]
        ours, theirs = ([(y := f(x)), *lib.autograd.grad(y.sum(), leaves)] for f in (fused, scaled))
        for pair in zip(ours, theirs, strict=True):
            lib.testing.assert_close(*pair)

    fused, x = gradsmith.fuse(scaled), lib.randn(4, 3)
    check()
    with lib.no_grad():
        log_scale += 1
        layer.weight *= 2
    check()
    layer.bias = lib.nn.Parameter(lib.ones(2))
    check()
    layer, log_scale = lib.nn.Linear(3, 5), lib.ones(5, requires_grad=True)
    check()


@both_libraries
def test_a_method_can_index_its_modules_table(lib):
    class Table(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = lib.nn.Parameter(lib.tensor([1.0, 2.0, 3.0]))

        @gradsmith.fuse
        def forward(self, ids, x):
            return self.rows[ids] * x

    table = Table()
    result = table(lib.tensor([-1, 0, 0]), lib.full((3,), 2.0))
    result.sum().backward()
    assert (result.tolist(), table.rows.grad.tolist()) == ([6, 2, 2], [4, 0, 2])


def differences(x, scale=1.5):
    return (x[:, 1:] - x[:, : x.shape[1] - 1]).sum(0) * scale / len(x)


def test_new_sizes_and_numbers_compile_no_new_entry(monkeypatch):
    texts, compiled = [], calls.compiled
    monkeypatch.setattr(calls, "compiled", lambda text, *rest: texts.append(text) or compiled(text, *rest))
    fused = gradsmith.fuse(differences)
    for batch, length, scale in [(3, 4, 1.5), (7, 7, 0.25), (5, 20, 3.0)]:
        x = gradsmith.randn(batch, length)
        gradsmith.testing.assert_close(fused(x, scale), differences(x, scale))
    assert len(texts) == 1


def test_torch_compile_and_vmap_take_it():
    fused, x = gradsmith.fuse(differences), torch.randn(2, 3, 4)
    torch.testing.assert_close(torch.vmap(fused)(x), torch.vmap(differences)(x))
    torch.testing.assert_close(torch.compile(fused, fullgraph=True, backend="eager")(x[0]), differences(x[0]))


@both_libraries
def test_only_what_a_gradient_reaches_requires_one(lib):
    x, y = lib.ones(3, requires_grad=True), lib.ones(3, requires_grad=True)
    found = gradsmith.fuse(lambda x, y: {"live": x[1:] * y.detach()[1:], "fixed": x.detach()[0]})(x, y)
    assert (found["live"].requires_grad, found["fixed"].requires_grad) == (True, False)
    found["live"].sum().backward()
    assert (x.grad.tolist(), y.grad) == ([0, 1, 1], None)


@both_libraries
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[3],
        lambda x, i: x[::-1],
        lambda x, i: x[0][:2][i],
        lambda x, i: x[0].gather(0, i),
        lambda x, i: x[0].index_select(0, i),
        lambda x, i: x @ x,
        lambda x, i: x.T @ x.double(),
        lambda x, i: x.T.view(-1),
        lambda x, i: x + x.sum(1),
        lambda x, i: x.sum(2),
        lambda x, i: x[:0].amax(0),
        lambda x, i: x[0] & i,
    ],
)
def test_an_error_is_that_of_the_plain_function(lib, function):
    x, i = lib.ones(2, 3), lib.tensor([0, -1, 2])
    with pytest.raises((IndexError, RuntimeError, TypeError, ValueError)) as plain:
        function(x, i)
    with pytest.raises(plain.type) as fused:
        gradsmith.fuse(function)(x, i)
    assert str(fused.value) == str(plain.value)


@both_libraries
def test_a_change_to_a_tensor_after_it_is_read_is_refused(lib):
    count = lib.ones(3)

    def counted(x):
        result = x * count
        count.add_(1)
        return result

    with pytest.raises(NotImplementedError, match="already read"):
        gradsmith.fuse(counted)(lib.ones(3))


def test_pytorchs_16_bit_floats_are_rounded_once():
    x = torch.randn(5, 7).bfloat16()
    torch.testing.assert_close(gradsmith.fuse(differences)(x), differences(x.float()).bfloat16())
    with pytest.raises(NotImplementedError, match="'to' with a result of dtype float32"):
        gradsmith.fuse(lambda x: x[0].float())(x)


@both_libraries
def test_a_tensor_from_elsewhere_may_be_subscripted_and_lead_a_list(lib):
    table = lib.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], requires_grad=True)
    result = gradsmith.fuse(lambda x, ids: lib.cat([table, table[ids + 1] * x]))(lib.tensor(2.0), lib.tensor([1]))
    assert result.tolist() == [[1, 2], [3, 4], [5, 6], [10, 12]]
    assert lib.autograd.grad(result.sum(), table)[0].tolist() == [[1, 1], [1, 1], [3, 3]]


@both_libraries
@pytest.mark.parametrize(
    "holds",
    [lambda x, s: x.shape == (x * s).shape, lambda x, s: not x.is_cuda, lambda x, s: isinstance(s, float)],
    ids=["shape", "property", "type"],
)
def test_python_takes_the_branch_that_it_would_unfused(lib, holds):
    assert gradsmith.fuse(lambda x, s: x * s if holds(x, s) else x + s)(lib.ones(2), 3.0).tolist() == [3, 3]
