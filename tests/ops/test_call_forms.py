"""`out=`, memory formats, the old scale-first overloads, and methods that reshape in place."""

import numpy as np
import pytest
from agreement import assert_agree

import gradsmith
from gradsmith.autograd import forward_ad


def numbers(t, *shape, requires_grad=False):
    return t.tensor(np.random.default_rng(0).normal(size=shape), requires_grad=requires_grad)


def into(t, function, *args, out, **keywords):
    result = function(*args, out=out, **keywords)
    return out, (result is out if isinstance(out, t.Tensor) else [a is b for a, b in zip(result, out, strict=True)])


def strides(tensor):
    return tensor, tensor.stride()


def squeezed_and_used(t):
    x = numbers(t, 3, 1, 2, requires_grad=True)
    y = x * 2
    row = y[1]
    assert y.squeeze_(1).t_().unsqueeze_(0) is y
    y.mul_(numbers(t, 1, 2, 3))
    (y.sin().sum() + row.sum()).backward()
    return y, x.grad


def reshaped_after_it_was_saved(t):
    y = numbers(t, 2, 2, requires_grad=True) * 2
    z = y.sin()
    y.t_()
    z.sum().backward()


PROGRAMS = {
    "out": lambda t: into(t, t.add, numbers(t, 3), 2, alpha=3, out=t.empty(3).double()),
    "out is an input": lambda t: into(t, t.mul, x := numbers(t, 2, 2), x, out=x),
    "out grows": lambda t: into(t, t.cat, [numbers(t, 2), numbers(t, 3)], out=t.empty(0).double()),
    "out converts": lambda t: into(t, t.mul, t.arange(3), 2, out=t.empty(3)),
    "out cannot hold it": lambda t: t.exp(numbers(t, 3), out=t.zeros(3).long()),
    "out of several": lambda t: into(t, t.max, numbers(t, 2, 3), 1, out=(t.empty(0).double(), t.empty(0).long())),
    "out of a factory": lambda t: into(t, t.arange, 4, out=t.empty(0).double()),
    "out of a plain function": lambda t: into(t, t.kron, numbers(t, 2), numbers(t, 3), out=t.empty(6).double()),
    "out and grad": lambda t: t.sin(numbers(t, 2, requires_grad=True), out=t.empty(2).double()),
    "out of a method": lambda t: numbers(t, 2).sin(out=t.empty(2)),
    "out is None": lambda t: t.sin(numbers(t, 2), out=None),
    "alpha first": lambda t: numbers(t, 3).add_(-0.5, numbers(t, 3).exp()),
    "value first": lambda t: numbers(t, 3).addcmul_(0.1, x := numbers(t, 3), x).addcdiv_(-2, x, x.exp()),
    "products in place": lambda t: (
        (x := numbers(t, 3, 3)).clone().addr_(x[0], x[1], beta=2)[0].addmv_(x, x[2], alpha=3)
    ),
    "batched product in place": lambda t: (x := numbers(t, 2, 3, 3)).clone().baddbmm_(x, x, beta=0),
    "layout": lambda t: t.zeros(2, layout=t.strided),
    "preserved": lambda t: strides(t.zeros_like(numbers(t, 2, 3).t(), memory_format=t.preserve_format)),
    "made contiguous": lambda t: strides(numbers(t, 2, 3).t().clone(memory_format=t.contiguous_format)),
    "channels last": lambda t: strides(numbers(t, 2, 3, 4, 5).contiguous(memory_format=t.channels_last)),
    "channels last of a matrix": lambda t: numbers(t, 2, 3).to(memory_format=t.channels_last),
    "as_tuple": lambda t: [
        (x := numbers(t, 3, 2) > 0).nonzero(as_tuple=True),
        t.nonzero(x, as_tuple=False),
        t.where(x),
    ],
    "numpy's spellings": lambda t: t.nansum(numbers(t, 3, 2), axis=0, keepdims=True),
    "resize": lambda t: numbers(t, 4, 3).resize_(2, 2),
    "resize to grow": lambda t: numbers(t, 4).resize_(3, 3).flatten()[:4],
    "resize as": lambda t: numbers(t, 2).new().resize_as_(numbers(t, 3, 2)).zero_(),
    "resize with grad": lambda t: numbers(t, 4, requires_grad=True).resize_(2),
    "reshape a leaf": lambda t: numbers(t, 4, requires_grad=True).unsqueeze_(0),
    "reshape in the graph": squeezed_and_used,
    "reshape what was saved": reshaped_after_it_was_saved,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_in_pytorch(name):
    assert_agree(PROGRAMS[name])


def test_a_tangent_follows_a_change_of_shape():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(gradsmith.ones(2, 3), gradsmith.arange(6.0).view(2, 3)) * 2
        assert forward_ad.unpack_dual(dual.t_()).tangent.tolist() == [[0, 6], [2, 8], [4, 10]]


def test_out_keeps_the_tangent():
    with forward_ad.dual_level():
        out = gradsmith.mul(forward_ad.make_dual(gradsmith.ones(2), gradsmith.ones(2)), 3, out=gradsmith.empty(2))
        assert forward_ad.unpack_dual(out).tangent.tolist() == [3, 3]
