"""Layers, losses and their functional forms, against PyTorch in float64."""

import inspect

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith
from gradsmith import nn

RNG = np.random.default_rng(0)
INPUT = RNG.normal(size=(4, 3, 5)) * 2
VALUES = RNG.uniform(0.1, 1, size=(4, 3, 5))
CLASSES = RNG.integers(3, size=(4, 5))
SIGNS = np.sign(VALUES - 0.5)
CLASS_WEIGHTS = np.array([0.5, 1.0, 3.0])

LAYERS = [
    ("Identity", (7,)),
    ("Linear", (5, 2)),
    ("Linear", (5, 2, False)),
    ("Flatten", ()),
    ("Flatten", (0, 1)),
    ("LayerNorm", (5,)),
    ("LayerNorm", ([3, 5], 0.1, True, False)),
    ("LayerNorm", (5, 0.1, False)),
    ("RMSNorm", (5,)),
    ("RMSNorm", ((3, 5), 0.1, False)),
    ("ReLU", ()),
    ("ReLU", (True,)),
    ("LeakyReLU", ()),
    ("LeakyReLU", (0.2, True)),
    ("ELU", ()),
    ("ELU", (0.5, True)),
    ("GELU", ()),
    ("GELU", ("tanh",)),
    ("SiLU", ()),
    ("SiLU", (True,)),
    ("Sigmoid", ()),
    ("Tanh", ()),
    ("Softplus", ()),
    ("Softplus", (2.0, 1.0)),
    ("LogSigmoid", ()),
    ("Softmax", (1,)),
    ("LogSoftmax", (-1,)),
    *((name, ()) for name in ("ReLU6", "Hardswish", "Mish", "SELU", "Softsign", "Tanhshrink", "PReLU")),
    *((name, (0.5,)) for name in ("CELU", "Softshrink", "Hardshrink")),
    *((name, (True,)) for name in ("ReLU6", "Hardswish", "Mish", "SELU")),
    ("Hardtanh", (-0.5, 2.0, True)),
    ("Threshold", (0.1, 7.0)),
    ("GLU", (0,)),
    ("Softmin", (1,)),
    ("PReLU", (3, 0.1)),
    ("Unflatten", (0, (2, 2))),
]
FUNCTIONS = [
    ("relu", ()),
    ("relu", (True,)),
    ("leaky_relu", (0.3,)),
    ("leaky_relu", (0.3, True)),
    ("elu", (2.0,)),
    ("elu", (2.0, True)),
    ("silu", ()),
    ("silu", (True,)),
    ("logsigmoid", ()),
    ("softmax", (0,)),
    ("log_softmax", (1,)),
    ("linear", (VALUES[0],)),
    ("l1_loss", (VALUES, None, None, "mean", VALUES)),
    ("mse_loss", (VALUES, None, None, "sum", VALUES)),
    ("mse_loss", (VALUES, None, None, "none", VALUES)),
    ("cross_entropy", (CLASSES, CLASS_WEIGHTS, None, 1, None, "sum", 0.2)),
    ("nll_loss", (CLASSES, CLASS_WEIGHTS, None, 1, None, "none")),
]
LOSSES = [
    ("L1Loss", (), VALUES),
    ("MSELoss", (), VALUES),
    ("CrossEntropyLoss", (), CLASSES),
    ("CrossEntropyLoss", (CLASS_WEIGHTS,), VALUES),
    ("NLLLoss", (CLASS_WEIGHTS, None, 2), CLASSES),
    ("BCEWithLogitsLoss", (), VALUES),
    ("SmoothL1Loss", (), VALUES),
    ("HuberLoss", (), VALUES),
    ("KLDivLoss", (), VALUES),
    ("SoftMarginLoss", (), SIGNS),
    ("HingeEmbeddingLoss", (0.5,), SIGNS),
    ("PoissonNLLLoss", (True, True), VALUES * 4),
]


def tensors(library, arguments):
    return [library.from_numpy(value) if isinstance(value, np.ndarray) else value for value in arguments]


def assert_same_behaviour(build, *arguments):
    """Compare the output, what became of the input, and every gradient."""

    def results(library):
        library.manual_seed(0)
        function = build(library)
        leaf = library.from_numpy(INPUT).requires_grad_()
        given = leaf.clone()
        output = function(given, *tensors(library, arguments))
        (output * output).sum().backward()
        parameters = function.parameters() if isinstance(function, library.nn.Module) else ()
        return [tensor.detach().numpy() for tensor in (output, given, leaf.grad, *(p.grad for p in parameters))]

    for ours, theirs in zip(results(gradsmith), results(torch), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize(("name", "settings"), LAYERS, ids=str)
def test_a_layer_computes_and_prints_as_in_pytorch(name, settings):
    def build(library):
        layer = getattr(library.nn, name)(*settings).double()
        if name == "Linear":  # the last bit of PyTorch's random weights depends on the kernel that it picks
            weights = {"weight": VALUES[0, :2], "bias": VALUES[1, 0, :2]}
            layer.load_state_dict({key: library.from_numpy(weights[key]) for key in layer.state_dict()})
        return layer

    assert_same_behaviour(build)
    assert repr(getattr(nn, name)(*settings)) == repr(getattr(torch.nn, name)(*settings))


@pytest.mark.parametrize(("name", "arguments"), FUNCTIONS, ids=[name for name, _ in FUNCTIONS])
def test_a_function_computes_as_in_pytorch(name, arguments):
    assert_same_behaviour(lambda library: getattr(library.nn.functional, name), *arguments)


@pytest.mark.filterwarnings("ignore:.*batchmean")
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("name", "settings", "target"), LOSSES, ids=[name for name, *_ in LOSSES])
def test_a_loss_computes_as_in_pytorch(name, settings, target, reduction):
    def build(library):
        return getattr(library.nn, name)(*tensors(library, settings), reduction=reduction)

    assert_same_behaviour(build, target)
    assert list(build(gradsmith).state_dict()) == list(build(torch).state_dict())


def test_constructors_have_pytorchs_signatures():
    def signature(cls):
        parameters = inspect.signature(cls.__init__).parameters.values()
        return [(p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in parameters]

    for name in nn.modules.__all__:
        # PyTorch's recurrent layers take *args, and pass them on.
        if getattr(nn, name).__init__ is not nn.Module.__init__ and name not in ("RNN", "LSTM", "GRU"):
            assert signature(getattr(nn, name)) == signature(getattr(torch.nn, name)), name


def uniform_rounded_once(tensor, low, high, generator=None):
    """PyTorch's own draws, scaled exactly. Its kernels without fused multiply-add round twice."""
    low, high = np.float32(low), np.float32(high)
    exact = torch.rand(tensor.shape).double() * float(high - low) + float(low)
    return tensor.detach().copy_(exact)


def test_the_same_seed_gives_pytorchs_weights(monkeypatch):
    def weights(library):
        library.manual_seed(3)
        model = library.nn.Sequential(library.nn.Linear(7, 30), library.nn.LayerNorm(30), library.nn.Linear(30, 2))
        return [parameter.detach().numpy() for parameter in model.parameters()]

    rounded_either_way = weights(torch)
    monkeypatch.setattr(torch.Tensor, "uniform_", uniform_rounded_once)
    for ours, exact, theirs in zip(weights(gradsmith), weights(torch), rounded_either_way, strict=True):
        assert_array_equal(ours, exact, strict=True)
        assert np.abs(exact - theirs).max() <= np.spacing(np.float32(0.5))  # so they are the same draws


@pytest.mark.parametrize("loss", [nn.L1Loss, nn.MSELoss])
def test_a_broadcast_target_draws_a_warning(loss):
    with pytest.warns(UserWarning, match=r"\[3\].*\[3, 1\]"):
        assert loss()(gradsmith.zeros(3, 1), gradsmith.ones(3)).item() == 1


@pytest.mark.parametrize(
    ("flags", "reduction"), [((True, None), "mean"), ((False, None), "sum"), ((None, False), "none")]
)
def test_deprecated_flags_choose_the_reduction(flags, reduction):
    x, y = gradsmith.zeros(3), gradsmith.ones(3)
    with pytest.warns(UserWarning, match=reduction):
        assert nn.MSELoss(*flags).reduction == reduction
    with pytest.warns(UserWarning, match=reduction):
        assert nn.functional.l1_loss(x, y, *flags).tolist() == nn.L1Loss(reduction=reduction)(x, y).tolist()


def test_bad_loss_arguments_are_refused():
    x = gradsmith.zeros(3)
    for options in ({"reduction": "max"}, {"reduction": "max", "weight": x}, {"weight": gradsmith.ones(1)}):
        with pytest.raises(ValueError):
            nn.functional.mse_loss(x, x, **options)


@pytest.mark.parametrize("shape", [(60,), (4, 15), (4, 3, 5), (2, 2, 3, 5)])
def test_softmax_without_dim_warns_and_picks_pytorchs(shape):
    def softmax(library):
        with pytest.warns(UserWarning, match="dim"):
            return library.nn.Softmax()(library.from_numpy(INPUT.reshape(shape))).numpy()

    assert_allclose(softmax(gradsmith), softmax(torch), rtol=1e-9)


def test_hardsigmoid_is_a_clamped_line():
    # PyTorch's own slope is 1/6 rounded to float32, even in float64.
    assert_same_behaviour(lambda t: nn.Hardsigmoid() if t is gradsmith else lambda x: (x / 6 + 0.5).clamp(0, 1))
