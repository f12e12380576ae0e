"""Every dtype in promotion, files, other libraries' arrays and print; 16-bit floats in products and under autocast."""

import io
import itertools
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from agreement import assert_agree, difference, dtype_name

import gradsmith

REAL = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
COMPUTED = (*REAL, "complex64", "complex128")
EVERY = (*COMPUTED, "uint16", "uint32", "uint64")


def sample(library, name):
    values = library.tensor([[0.0, 1.5, 2.0], [3.25, 100.0, 7.0]])
    return (values * (1 - 2j) if "complex" in name else values).to(getattr(library, name))


def test_promotion_is_pytorchs():
    for first, second in itertools.product(COMPUTED, COMPUTED):
        assert_agree(lambda T, a=first, b=second: sample(T, a) * sample(T, b), (1e-2, 0))
        if (first, second[:7]) != ("float16", "complex"):  # PyTorch gives complex32
            assert_agree(lambda T, a=first, b=second: (sample(T, a) * sample(T, b)[0, 1]).dtype)


@pytest.mark.parametrize("name", EVERY)
def test_it_travels_through_files_pickles_and_dlpack(name):
    ours, theirs = sample(gradsmith, name).t(), sample(torch, name).t()
    for writer, reader, value in ((gradsmith, torch, ours), (torch, gradsmith, theirs), (gradsmith, gradsmith, ours)):
        writer.save(value, file := io.BytesIO())
        assert difference(reader.load(io.BytesIO(file.getvalue())), value, (0, 0)) is None
        assert difference(reader.from_dlpack(value), value, (0, 0)) is None
        assert reader.from_dlpack(value).data_ptr() == value.data_ptr()
    assert difference(pickle.loads(pickle.dumps(ours)), theirs, (0, 0)) is None
    assert repr(ours) == repr(theirs)
    assert ours.type() == theirs.type()
    if name != "complex128":
        data = gradsmith.safetensors.save({"a": ours.contiguous()})
        assert data == safetensors.torch.save({"a": theirs.contiguous()})
        assert difference(gradsmith.safetensors.load(data)["a"], theirs, (0, 0)) is None


def test_numpy_shares_all_but_bfloat16():
    for name in set(EVERY) - {"bfloat16"}:
        array = np.ones(3, name)
        assert np.shares_memory(gradsmith.from_numpy(array).numpy(), array)
    with pytest.raises(TypeError, match="bfloat16"):
        sample(gradsmith, "bfloat16").numpy()


def test_a_view_in_another_dtype_has_the_same_bytes():
    for first, second in itertools.product(("int16", "bfloat16", "float32", "complex64"), ("uint8", "int16", "int64")):
        assert_agree(lambda T, a=first, b=second: sample(T, a).repeat(1, 4).view(getattr(T, b)))


def test_uint64_keeps_its_upper_half_and_refuses_arithmetic():
    x = gradsmith.tensor([2**64 - 1, 2**63], dtype=gradsmith.uint64)
    assert x.tolist() == [2**64 - 1, 2**63]
    assert x.double().tolist() == [2.0**64, 2.0**63]
    with pytest.raises(NotImplementedError, match="uint64"):
        x < x


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_16_bit_products_round_the_exact_result_once(name):
    rng, dtype = np.random.default_rng(0), getattr(gradsmith, name)
    for rows, depth, columns in ((1, 515, 131), (3, 64, 70), (67, 129, 95), (130, 600, 257), (40, 1, 40)):
        for turned in itertools.product((False, True), repeat=2):
            a, b = (
                gradsmith.tensor(rng.integers(-4, 5, shape)).to(dtype) for shape in ((rows, depth), (depth, columns))
            )
            a, b = (x.t().contiguous().t() if turns else x for x, turns in zip((a, b), turned, strict=True))
            exact = a.double().numpy() @ b.double().numpy() + b.double().numpy()[0]
            assert gradsmith.addmm(b[0], a, b).equal(gradsmith.tensor(exact).to(dtype))


@pytest.mark.parametrize("name", ["bfloat16", "float16", "complex64"])
def test_random_numbers_are_pytorchs(name):
    def draw(T):
        T.manual_seed(0)
        return [make(count, dtype=getattr(T, name)) for make in (T.rand, T.randn) for count in (3, 32, 1001)]

    assert_agree(draw, (1e-2, 1e-5))


def layers(T):
    nn = T.nn
    return [
        (
            nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.GroupNorm(2, 4), nn.MaxPool2d(2)),
            (2, 3, 8, 8),
        ),
        (nn.Sequential(nn.ConvTranspose1d(3, 4, 3), nn.PReLU(), nn.LayerNorm(10), nn.Softmax(-1)), (2, 3, 8)),
        (nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), (2, 5, 8)),
    ]


@pytest.mark.parametrize("at", range(3))
def test_autocast_gives_pytorchs_dtypes_and_nearly_its_numbers(at):
    def step(T):
        T.manual_seed(0)
        layer, shape = layers(T)[at]
        with T.autocast("cpu"):
            y = layer(T.randn(shape))
            loss = T.nn.functional.mse_loss(y, T.randn(y.shape))
        loss.backward()
        return y, loss, next(layer.parameters()).grad

    assert_agree(step, (0.05, 0.03))


def test_recurrent_layers_run_under_autocast():
    for kind in (gradsmith.nn.LSTM, gradsmith.nn.GRU, gradsmith.nn.LSTMCell, gradsmith.nn.GRUCell):
        layer, x = kind(4, 5), gradsmith.randn(3, 4)
        with gradsmith.autocast("cpu"):
            narrow = layer(x)[0]
        assert narrow.float().allclose(layer(x)[0], atol=0.03)


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_runs_again_under_the_autocast_that_it_had(reentrant):
    from gradsmith.utils.checkpoint import checkpoint

    layer, x = gradsmith.nn.Linear(4, 4), gradsmith.randn(3, 4, requires_grad=True)
    with gradsmith.autocast("cpu"):
        plain, again = layer(x).tanh(), checkpoint(lambda x: layer(x).tanh(), x, use_reentrant=reentrant)
    again.sum().backward()
    assert x.grad.equal(gradsmith.autograd.grad(plain.sum(), x)[0])


def test_regions_nest_and_a_function_can_leave_them():
    seen = []

    class Wide(gradsmith.autograd.Function):
        @staticmethod
        @gradsmith.amp.custom_fwd(device_type="cpu", cast_inputs=gradsmith.float32)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @gradsmith.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(gradsmith.is_autocast_enabled("cpu"))
            return grad

    x = gradsmith.ones(2, 2, requires_grad=True)
    with gradsmith.autocast("cpu", gradsmith.float16):
        with gradsmith.autocast("cpu", enabled=False):
            seen.append(dtype_name((x @ x).dtype))
        seen += [dtype_name((x @ x).dtype), dtype_name(Wide.apply(x @ x).dtype)]
        Wide.apply(x).sum().backward()
    assert [*seen, dtype_name((x @ x).dtype)] == ["float32", "float16", "float32", False, "float32"]


@pytest.mark.parametrize("length", [1, 20])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_takes_the_output_of_a_product_under_autocast(kind, length):
    gradsmith.manual_seed(0)
    first, layer = gradsmith.nn.Linear(3, 4), getattr(gradsmith.nn, kind)(4, 5, 2, bidirectional=True)
    x, found = gradsmith.randn(length, 2, 3), []
    for enabled in (False, True):
        with gradsmith.autocast("cpu", enabled=enabled):
            y = layer(first(x))[0].float()
        found.append((y, *gradsmith.autograd.grad(y.mean(), (first.weight, layer.weight_hh_l0))))
    gradsmith.testing.assert_close(found[1], found[0], rtol=0.03, atol=0.03)


def test_autocast_widens_for_transforms_solving_and_alignment():
    def program(T):
        x = T.tensor([[2.0, 1.0], [0.5, 3.0]], dtype=T.bfloat16)
        with T.autocast("cpu"):
            aligned = T.nn.functional.ctc_loss(-x[:, None], T.tensor([[1]]), [2], [1])
            return T.fft.rfft(x), T.polar(x, x), T.linalg.solve(x, T.eye(2)), aligned

    assert_agree(program)


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
@pytest.mark.parametrize(("op", "batch"), [("addmm", ()), ("baddbmm", (2,))])
def test_a_scaled_product_is_rounded_once(op, batch, name):
    gradsmith.manual_seed(0)
    operands = gradsmith.randn(3, *batch, 6, 6).to(getattr(gradsmith, name))
    exact = getattr(gradsmith, op)(*operands.double(), beta=3.4445, alpha=-4.775)
    assert gradsmith.equal(getattr(gradsmith, op)(*operands, beta=3.4445, alpha=-4.775), exact.to(operands.dtype))
