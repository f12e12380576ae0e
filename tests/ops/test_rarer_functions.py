"""Functions and in-place forms that PyTorch's op samples pass over, against PyTorch."""

import pytest
from agreement import assert_agree

import gradsmith
from gradsmith.profiler import profile

CHANGES = {
    "addbmm_": lambda t, x: x.addbmm_(x[None] * 1, x[None] * 2, beta=0.5),
    "conj_physical_": lambda t, x: t.conj_physical_(x * (1 + 2j)).imag,
    "float_power_": lambda t, x: x.float_power_(3),
    "igamma_": lambda t, x: t.full_like(x, 2).igamma_(x.detach()) * x,
    "index_put_": lambda t, x: t.index_put_(x, (t.tensor([0, 0]),), x[1:] * 2, True),
    "index_reduce_": lambda t, x: x.index_reduce_(0, t.tensor([0, 0]), x[1:] * 2, "prod"),
    "ldexp_": lambda t, x: x.ldexp_(t.ones(3).double()),
    "mvlgamma_": lambda t, x: x.mvlgamma_(2),
    "polygamma_": lambda t, x: x.polygamma_(2),
    "swapaxes_": lambda t, x: x.swapaxes_(0, 1)[0],
    "an unsafe piece": lambda t, x: x.unsafe_chunk(2)[0].mul_(3),
    "dropout_": lambda t, x: t.dropout_(x, 0.5, True),
    "alpha_dropout": lambda t, x: t.alpha_dropout(x, 0.5, True) + t.feature_alpha_dropout(x, 0.5, True),
    "feature_dropout": lambda t, x: t.feature_dropout(x[None], 0.5, True) + t.dropout(x, 0.2, True),
    "embedding": lambda t, x: t.embedding(x, t.tensor([2, 0, 2])) + t.embedding(x, t.tensor([1, 0, 1]), 1),
    "group_norm": lambda t, x: t.group_norm(x, 1, x[0], x[1]),
    "instance_norm": lambda t, x: t.instance_norm(x[None], x[0], x[1], None, None, True, 0.1, 1e-5, False),
    "batch_norm": lambda t, x: t.batch_norm(x, x[0], x[1], None, None, True, 0.1, 1e-5, False),
    "segments from an offset": lambda t, x: t.segment_reduce(x, "mean", offsets=t.tensor([1, 1, 3]), initial=2),
    "lanczos": lambda t, x: t.nn.functional.interpolate(x.repeat(1, 1, 4, 2), (5, 9), mode="lanczos", antialias=True),
    "rrelu_": lambda t, x: t.nn.functional.rrelu_(x - 1.5),
    "vander": lambda t, x: (
        t.cat([t.vander(x[0].detach(), n, rises) for n in (0, 1, 4) for rises in (False, True)], 1) * x[0, 0]
    ),
    "range": lambda t, x: t.range(1, 2, 0.5) * x + t.range(3, 0.5, -1),
    "old norms": lambda t, x: t.frobenius_norm(x, [0, 1]) + t.nuclear_norm(x, True) * t.is_signed(x),
    "frames from the window's start": lambda t, x: t.stft(
        x.flatten(), 5, 2, 3, x[0], False, return_complex=True, align_to_window=True
    ).abs(),
}


@pytest.mark.parametrize("name", CHANGES)
def test_values_and_gradients(name):
    def program(t):
        t.manual_seed(5)
        x = (t.rand(3, 3, dtype=t.float64) + 1).requires_grad_()
        result = CHANGES[name](t, x.clone())
        return result, t.autograd.grad(result.square().sum(), x)

    assert_agree(program)


def _resized(x):
    return x.shape, x.stride()


KEYWORDS = {
    "cuts": lambda t, x: [x.tensor_split(sections=2), x.hsplit(indices=[1]), t.vsplit(x, sections=3)],
    "cuts in a tensor": lambda t, x: t.tensor_split(x, tensor_indices_or_sections=t.tensor([1]), dim=1),
    "cuts given twice": lambda t, x: x.tensor_split(sections=2, indices=[1]),
    "split": lambda t, x: t.split(tensor=x, split_size_or_sections=2),
    "NumPy's": lambda t, x: [t.add(x1=x, x2=x), t.sum(a=x), t.exp(x=x)],
    "an input given twice": lambda t, x: t.exp(x, x=x),
    "input": lambda t, x: [t.det(input=x), t.inverse(input=x), t.slogdet(input=x), t.linalg.vector_norm(input=x)],
    "self": lambda t, x: [t.float_power(self=2, exponent=x), t.bucketize(self=0.5, boundaries=x[0].sort()[0])],
    "one element": lambda t, x: [t.isin(element=1, test_elements=x), t.isin(x, test_element=1)],
    "flags": lambda t, x: [x.gather(0, x.argsort(0), sparse_grad=False), x.expand([2, 3, 3], implicit=False)],
    "cuDNN's flag": lambda t, x: t.layer_norm(x, [3], None, None, 1e-5, False),
    "a factory's": lambda t, x: t.tril_indices(3, 4, dtype=t.int32, layout=t.strided, pin_memory=False),
    "resize_": lambda t, x: _resized(x.resize_(size=(1, 2, 2, 2), memory_format=t.channels_last)),
    "resize_as_": lambda t, x: _resized(
        x.resize_as_(t.ones(1, 2, 2, 3).permute(0, 3, 1, 2), memory_format=t.preserve_format)
    ),
    "out": lambda t, x: [t.conj_physical(x, out=t.empty(0)), t.slice_scatter(x, x[:1], end=1, out=t.empty(0))],
}


@pytest.mark.parametrize("name", KEYWORDS)
def test_keywords(name):
    assert_agree(lambda t: KEYWORDS[name](t, t.tensor([[2.0, 0.5, 1], [0, 3, -1], [1, 4, 2]])))


def test_a_sparse_gradient_of_gather_is_refused():
    with pytest.raises(NotImplementedError, match="sparse_grad"):
        gradsmith.ones(2).gather(0, gradsmith.tensor([0]), sparse_grad=True)


REFUSALS = {
    "a result of another shape": lambda t: t.ones(2).heaviside_(t.ones(2, 2)),
    "a result of another dtype": lambda t: t.ones(2).float_power_(2),
    "a fraction for integers": lambda t: t.ones(2).long().polygamma_(1),
    "no finite range": lambda t: t.histogram(t.tensor([1, t.inf]), 3),
    "lengths that fall short": lambda t: t.segment_reduce(t.ones(4), "sum", lengths=t.tensor([1, 2])),
    "a class out of range": lambda t: t.nn.functional.multilabel_margin_loss(t.ones(2), t.tensor([2, 0])),
    "a window of integers": lambda t: t.signal.windows.hann(4, dtype=t.int64),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(name):
    assert_agree(REFUSALS[name])
    with pytest.raises((RuntimeError, ValueError)):
        REFUSALS[name](gradsmith)


def test_a_chunked_linear_loss_never_makes_all_of_the_logits():
    x, weight = gradsmith.randn(256, 4, requires_grad=True), gradsmith.randn(500, 4, requires_grad=True)
    options = gradsmith.nn.LinearCrossEntropyOptions(batch_chunk_size=16)
    saved = []
    with (
        profile() as session,
        gradsmith.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t),
    ):
        gradsmith.nn.functional.linear_cross_entropy(x, weight, gradsmith.arange(256), options=options).backward()
    assert max(each.bytes_written for each in session.events() if each.kind == "launch") == 16 * 500 * 4
    assert max(each.numel() for each in saved) == weight.numel()
