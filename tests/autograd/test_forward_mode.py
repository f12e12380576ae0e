"""Forward mode with views, in-place changes, nesting, reverse mode and Functions, against PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith
from gradsmith.autograd import forward_ad


def cube_function(lib):
    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(x):
            return x**3

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs, output)
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            x, result = ctx.saved_tensors
            return 3 * grad * result / x

        @staticmethod
        def jvp(ctx, tangent):
            return 3 * tangent * ctx.saved_tensors[0] ** 2

    return Cube.apply


def in_place_on_views(lib, x):
    y = x * 2
    row, column = y[0], y[:, 1]
    column.mul_(x[:, 0]).sin_()
    y[1, 2] = 5
    return y * row


def into_a_plain_buffer(lib, x):
    buffer = lib.zeros(3, 3, dtype=x.dtype)
    seen = buffer[1:]
    buffer[1] = x[0].exp()
    buffer[lib.tensor([2, 0])] += x * x
    return seen * x


def mixed(lib, x):
    scores = x.tanh() @ x.t() @ x
    if lib is torch:  # the reference takes a third derivative, which PyTorch's own layer_norm gets wrong
        scores = (scores - scores.mean(1, keepdim=True)) / (scores.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
    else:
        scores = lib.nn.functional.layer_norm(scores, (3,))
    return lib.cat([scores.softmax(1), x.detach() * x.sigmoid()]).reshape(-1)[2:9].exp()


PROGRAMS = [in_place_on_views, into_a_plain_buffer, mixed]
TRANSFORMS = {
    "jvp": lambda lib, f, x, v: lib.func.jvp(f, (x,), (v,))[1],
    "jvp of grad": lambda lib, f, x, v: lib.func.jvp(lib.func.grad(lambda x: f(x).square().sum()), (x,), (v,))[1],
    "grad of jvp": lambda lib, f, x, v: lib.func.grad(lambda x: lib.func.jvp(f, (x,), (v * x,))[1].square().sum())(x),
    "jvp of jvp": lambda lib, f, x, v: lib.func.jvp(lambda x: lib.func.jvp(f, (x,), (x * v,))[1], (x,), (v,))[1],
}


def by_reverse_mode(lib):
    """PyTorch's own jvp, by two backward passes, which works through any in-place change."""

    class Reference:
        func = type("func", (), {})
        func.grad = staticmethod(lambda f: lambda x: torch.autograd.functional.vjp(f, x, create_graph=True)[1])
        func.jvp = staticmethod(lambda f, x, v: torch.autograd.functional.jvp(f, x, v, create_graph=True))

    return Reference if lib is torch else lib


def run(lib, transform, function):
    x, v = (lib.tensor(array) for array in np.random.default_rng(0).normal(size=(2, 2, 3)))
    return TRANSFORMS[transform](by_reverse_mode(lib), function, x, v).detach().numpy()


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_transforms_give_pytorchs_numbers(program, transform):
    ours, theirs = (run(lib, transform, lambda x, lib=lib: program(lib, x)) for lib in (gradsmith, torch))
    assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_function_uses_its_jvp_and_its_saved_tensors_keep_their_tangents(transform):
    assert_allclose(run(gradsmith, transform, cube_function(gradsmith)), run(torch, transform, lambda x: x**3))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tangents_pass_through_a_checkpoint(transform):
    def checkpointed(x):
        return gradsmith.utils.checkpoint.checkpoint(mixed, gradsmith, x, use_reentrant=False)

    assert_allclose(run(gradsmith, transform, checkpointed), run(torch, transform, lambda x: mixed(torch, x)))


def test_nested_levels_do_not_confuse_their_tangents():
    one = gradsmith.ones(())

    def outer(x):
        return x * gradsmith.func.jvp(lambda y: x + y, (one,), (one,))[1]

    assert gradsmith.func.jvp(outer, (one,), (one,))[1].item() == 1


def test_a_backward_pass_inside_a_level_leaves_a_dual_gradient():
    x = gradsmith.tensor([1.0, 2.0], requires_grad=True)
    with forward_ad.dual_level():
        (forward_ad.make_dual(x, gradsmith.ones(2)) ** 3).sum().backward()
        assert forward_ad.unpack_dual(x.grad).tangent.tolist() == [6, 12]


def test_tangents_ignore_the_grad_mode_stop_at_detach_and_end_with_their_level():
    with forward_ad.dual_level(), gradsmith.no_grad():
        dual = forward_ad.make_dual(gradsmith.ones(2), gradsmith.ones(2))
        doubled = dual * 2
        assert forward_ad.unpack_dual(doubled).tangent.tolist() == [2, 2]
        assert forward_ad.unpack_dual(dual.detach()).tangent is None
        assert forward_ad.unpack_dual(dual > 0).tangent is None
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(doubled * 2).tangent is None


def test_mistakes_raise():
    class NoJvp(gradsmith.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)

    x = gradsmith.ones(2)
    with pytest.raises(RuntimeError, match="dual_level"):
        forward_ad.make_dual(x, x)
    with forward_ad.dual_level():
        with pytest.raises(RuntimeError, match="size"):
            forward_ad.make_dual(x, gradsmith.ones(3))
        with pytest.raises(ValueError, match="floating point"):
            forward_ad.make_dual(x.long(), x)
        with pytest.raises(NotImplementedError, match="jvp"):
            NoJvp.apply(forward_ad.make_dual(x, x))
        with pytest.raises(TypeError, match="alpha"):
            x.add(x, alpha=forward_ad.make_dual(x[0], x[0]))
        assert forward_ad.unpack_dual(forward_ad.make_dual(x, x) * 3).tangent.tolist() == [3, 3]
